// One sensor's card: its latest value, its plot, and what lies under the pointer.

import { get } from "./api.js";
import { el, refresh, replace } from "./dom.js";
import { ago, clipped, iso, moment, valueText } from "./format.js";
import { addGestures } from "./gestures.js";
import { live, now, sensorKey } from "./live.js";
import { grainLink } from "./parts.js";
import { Plot } from "./plot.js";
import { atTime, overSpan, within } from "./readout.js";

const MARGIN = 0.1; // of the span, read beyond each end so that the line reaches the edges
const MOST_POINTS = 5000;
const TEXTS_SHOWN = 6;

export class Chart {
  constructor(sensor, span) {
    this.key = sensorKey(sensor);
    this.sensor = sensor;
    this.span = span;
    this.source = { device: sensor.device, observer: sensor.observer_id };
    this.visible = false;
    this.stale = true;
    this.due = 0;
    const name = [sensor.device, sensor.observer_id].filter(Boolean).join(" / ");
    const about = [sensor.observer_type, sensor.subject !== sensor.observer_id && sensor.subject];
    this.value = el("div.value");
    this.legend = el("div.legend");
    this.readout = el("p.readout.muted");
    this.message = el("div.message");
    const label = `Chart of ${name}. Arrows move, plus and minus zoom, End follows the present.`;
    this.area = el("div.area", { tabindex: 0, role: "application", "aria-label": label });
    this.plot = new Plot(this.area, (ms) => this.point(ms));
    addGestures(this.area, span, (ms) => this.point(ms));
    const onpointerleave = (event) => event.pointerType === "mouse" && this.point(null);
    this.element = el(
      "article.card.chart",
      { "aria-label": name, onpointerleave },
      el(
        "div.title",
        el("div", el("h2", name), el("p.muted", about.filter(Boolean).join(" · "))),
        this.value,
      ),
      el("div.frame", el("span.unit", sensor.unit), this.area, this.message),
      el("div.below", this.readout, this.legend),
    );
    this.element.classList.toggle("of-text", typeof this.latest?.value === "string");
    this.showValue();
  }

  get latest() {
    return live.sensors.get(this.key)?.latest;
  }

  showValue() {
    const { latest } = this;
    if (!latest) return;
    const value = clipped(valueText(latest.text, latest.unit), 80);
    refresh(
      this.value,
      el("b", grainLink(latest.content_address, value)),
      el("span.muted", ago(latest.time_ms, now())),
    );
  }

  /** Follows the span at once with what it has, and asks again if that is out of date. */
  async update(urgent = false) {
    this.stale ||= urgent;
    if (urgent) Object.assign(this, { due: 0, pointed: null });
    if (!this.visible) return;
    this.plot.moveTo(this.span.range);
    if (!this.stale || this.loading || performance.now() < this.due) return;
    const started = performance.now();
    Object.assign(this, { loading: true, stale: false, due: Infinity });
    this.element.ariaBusy = true;
    try {
      await this.load();
    } catch (error) {
      this.stale = true;
      replace(this.message, el("p", error.message));
    }
    this.loading = false;
    if (this.due === 0) return this.update(); // the span changed meanwhile
    this.element.ariaBusy = false;
    // Live readings never keep the server busy: a long span changes by a pixel only now and then.
    const pause = Math.max(
      4 * (performance.now() - started),
      Math.min(this.span.length / 1000, 30000),
    );
    this.due = performance.now() + Math.max(pause, this.stale ? 2000 : 200);
  }

  async load() {
    const [since, until] = this.span.range;
    const margin = Math.max(this.span.length * MARGIN, 3000 * (this.span.length < 5000));
    const range = { since: iso(since - margin), until: iso(until + margin) };
    const pixels = this.element.clientWidth * (1 + (2 * margin) / this.span.length);
    const points = Math.min(MOST_POINTS, Math.ceil(pixels) || 1);
    const sensor = { ...this.source, device: this.sensor.device ?? "", unit: this.sensor.unit };
    const { channels } = await get("series", { ...sensor, ...range, points });
    const isText = !channels.length && typeof this.latest?.value === "string";
    const asked = {
      ...this.source,
      since: iso(since),
      until: iso(until),
      order: "newest",
      limit: TEXTS_SHOWN,
    };
    const texts = isText ? (await get("readings", asked)).readings : [];
    const renamed =
      channels.map((one) => one.name).join() !== this.plot.channels.map((one) => one.name).join();
    this.element.classList.toggle("of-text", isText);
    this.plot.show(channels);
    if (renamed) this.showLegend();
    this.showMessage(texts);
    this.point(this.pointed);
  }

  showLegend() {
    const key = ({ name }, index) => {
      const onclick = (event) => {
        this.plot.toggle(name);
        event.currentTarget.ariaPressed = !this.plot.hidden.has(name);
      };
      return el(
        `button.key.series-${index % 6}`,
        { onclick, "aria-pressed": `${!this.plot.hidden.has(name)}` },
        name || "value",
      );
    };
    replace(this.legend, this.plot.channels.some((one) => one.name) && this.plot.channels.map(key));
  }

  showMessage(texts) {
    const { latest, span } = this;
    const line = (one) =>
      el("li", el("span.muted", moment(one.time_ms)), grainLink(one.content_address, one.value));
    if (texts.length) return refresh(this.message, el("ul", texts.map(line)));
    if (within(this.plot.channels, span.range).size) return replace(this.message);
    const onclick = () => span.set(span.length, this.latest.time_ms + span.length / 20);
    const button =
      latest && el("button", { onclick }, `Go to the latest, ${moment(latest.time_ms, 16)}`);
    refresh(this.message, el("p.muted", "No readings in this span."), button);
  }

  /** Describes what is at a time; with none, the whole span. */
  point(ms) {
    this.pointed = ms;
    const { channels } = this.plot;
    const isPoint = ms != null && channels.length > 0;
    refresh(
      this.readout,
      isPoint
        ? atTime(this.sensor, channels, ms)
        : overSpan(this.sensor, channels, this.span.range),
    );
  }
}
