// One sensor's card: its latest value, its plot with any other sensors, and the tools below it.

import { canAct, say } from "./actions.js";
import { events, get } from "./api.js";
import { correctionList, corrects, coveredBy, describe } from "./corrections.js";
import { showDays } from "./days.js";
import { el, refresh, replace } from "./dom.js";
import { ago, clipped, duration, moment, valueText } from "./format.js";
import { addGestures, KEYS_HELP } from "./gestures.js";
import { live, now, sensorKey } from "./live.js";
import { load } from "./load.js";
import { COLOURS, stateColours } from "./marks.js";
import { grainLink, select } from "./parts.js";
import { Plot } from "./plot.js";
import { atSpots, extremesOf, inGap, overSpan, ROLLED_UP, timeInStates } from "./readout.js";
import { Selection } from "./selection.js";
import { PRESETS } from "./span.js";
import {
  formOf,
  isRolledUp,
  middle,
  nameOf,
  nearest,
  newestTexts,
  readTraces,
  within,
} from "./traces.js";

const MOST_POINTS = 5000;
const MOST_UNITS = 3; // each has an axis, and a phone has room for no more
const SKEW_MS = 3000; // a reading that has just come may be dated so far ahead of the page
const TEXTS_AT_FIRST = 6;
const TEXTS_MORE = 50;
const MOST_TEXTS = 1000; // the list of grains has the rest
const SNAP_PX = 14;
const SELECTED_A_KEY = 0.02; // of the span
const OLD_AFTER_PAUSES = 5;
const OLD_AFTER_MS = 60000;

export class Chart {
  /** `view` has the `span`, the `values`, the `corrections` and `remember()`. `others` are keys. */
  constructor(sensor, others, view, signal) {
    const { span, values } = view;
    Object.assign(this, {
      own: sensor,
      key: sensorKey(sensor),
      others,
      view,
      span,
      values,
      signal,
    });
    Object.assign(this, { traces: [], hidden: new Set(), stateColours: new Map() });
    Object.assign(this, { visible: false, stale: true, due: 0, textsShown: TEXTS_AT_FIRST });
    for (const name of [
      "value",
      "units",
      "message",
      "legend",
      "texts",
      "tools",
      "days",
      "corrected",
    ])
      this[name] = el(`div.${name}`);
    this.readout = el("p.readout.muted");
    this.unpin = el(
      "button.link",
      { hidden: true, onclick: () => (this.pin(null), this.area.focus()) },
      "Unpin",
    );
    const label = `Chart of ${nameOf(sensor)}. ${KEYS_HELP}`;
    this.area = el("div.area", { tabindex: 0, role: "application", "aria-label": label });
    this.plot = new Plot(
      this.area,
      (ms) => this.point(ms),
      () => this.markedSpans(),
    );
    this.selection = new Selection(this, signal);
    addGestures(this.area, span, this);
    const isOwnSubject = sensor.subject !== sensor.observer_id && !sensor.shares_id;
    const about = [sensor.observer_type, isOwnSubject && sensor.subject].filter(Boolean);
    const onpointerleave = (event) => event.pointerType === "mouse" && this.point(null);
    const frame = el("div.frame", this.units, this.area, this.message);
    this.element = el(
      "article.card.chart",
      { "aria-label": nameOf(sensor), "aria-busy": "true", onpointerleave },
      el(
        "div.title",
        el("div", el("h2", nameOf(sensor)), el("p.muted", about.join(" · "))),
        this.value,
      ),
      frame,
      el("div.below", el("div.said", this.readout, this.unpin), this.legend),
      [this.texts, this.tools, this.selection.element, this.corrected, this.days],
    );
    this.element.classList.toggle("of-states", sensor.kind === "state" || this.isText);
    this.loader = load(frame, signal, (turn) => this.load(turn));
    events.addEventListener("changed", () => this.pin(null), { signal });
    this.showValue();
    this.showTools();
  }

  /** Its own first, and each as it is now. */
  get sensors() {
    const others = this.others.flatMap((key) => live.sensors.get(key) ?? []);
    return [live.sensors.get(this.key) ?? this.own, ...others];
  }

  get latest() {
    return this.sensors[0].latest;
  }

  get isText() {
    return typeof this.latest?.value === "string";
  }

  /** Whether readings have stopped coming at their usual rate. A state may well last. */
  get isOld() {
    const [trace] = this.traces;
    if (!trace || formOf(trace) === "bands" || this.span.end != null) return false;
    const count = trace.count.reduce((sum, one) => sum + one, 0);
    const pause =
      count > 1 ? (trace.last_ms.at(-1) - trace.first_ms[0]) / (count - 1) : this.span.length;
    return now() - this.latest.time_ms > Math.max(OLD_AFTER_MS, OLD_AFTER_PAUSES * pause);
  }

  showValue() {
    const { latest } = this;
    if (!latest) return replace(this.value);
    const value = clipped(valueText(latest.text, latest.unit), 80);
    const isAhead = latest.time_ms - now() > OLD_AFTER_MS;
    const age = isAhead
      ? `dated ${duration(latest.time_ms - now())} ahead`
      : ago(latest.time_ms, now());
    refresh(
      this.value,
      el("b", grainLink(latest.content_address, value)),
      el(isAhead || this.isOld ? "span.muted.flagged" : "span.muted", age),
    );
  }

  /** Follows the span at once with what it has, and asks again if that is out of date. */
  update(urgent = false) {
    if (urgent) Object.assign(this, { stale: true, due: 0, pointed: null });
    const [since, until] = this.span.range;
    if (urgent && !(this.pinned?.ms >= since && this.pinned.ms <= until) && !this.isStepping)
      this.pinned = null;
    if (!this.visible) return;
    this.plot.moveTo([since, until]);
    // The count is exact only while no bucket has begun to slide out.
    this.stale ||= this.traces.some((one) => one.first_ms[within(one, one.range)[0]] < since);
    if (this.stale && !this.turn && performance.now() >= this.due) this.loader.again();
  }

  async load(turn) {
    this.stale = !this.visible;
    if (!this.visible) return;
    const started = performance.now();
    Object.assign(this, { turn, due: Infinity });
    this.element.ariaBusy = true;
    try {
      await this.read(turn);
    } finally {
      if (this.turn === turn) this.rest(performance.now() - started);
    }
  }

  /** Live readings never keep the server busy: a long span changes by a pixel only now and then. */
  rest(tookMs) {
    this.turn = null;
    if (this.due === 0 && this.visible) return this.update(); // the span changed meanwhile
    this.element.ariaBusy = false;
    this.due =
      performance.now() + Math.max(4 * tookMs, Math.min(this.span.length / 1000, 30000), 200);
  }

  async read(turn) {
    const { sensors, span, values } = this;
    const range = [span.range[0], span.range[1] + (span.end == null ? SKEW_MS : 0)];
    const points = Math.min(MOST_POINTS, this.area.clientWidth || 1);
    const each = await Promise.all(
      sensors.map((sensor) => readTraces(sensor, range, { points, values }, turn)),
    );
    const texts = this.isText && (await newestTexts(each[0][0], this.textsShown, values, turn));
    const isFirst = !this.traces.length;
    this.traces = each.flat();
    this.traces.forEach((trace, colour, all) => {
      const label = [sensors.length > 1 && nameOf(trace.sensor), trace.name]
        .filter(Boolean)
        .join(" ");
      const free = all.length > 1 ? all.length : 0; // the first colour that no line has
      if (!this.stateColours.has(free)) this.stateColours.set(free, stateColours(free));
      Object.assign(trace, { label, colour, stateColour: this.stateColours.get(free) });
    });
    this.showTexts(texts);
    this.draw(isFirst);
  }

  draw(isFirst = false) {
    const shown = this.traces.filter((trace) => !this.hidden.has(trace.key));
    this.element.classList.toggle(
      "of-states",
      this.traces.every((one) => formOf(one) === "bands"),
    );
    this.plot.show(shown);
    const unit = (trace) => el("span", formOf(trace) === "bars" && "Increase ", trace.sensor.unit);
    refresh(this.units, this.plot.scaled.map(unit));
    this.showLegend();
    this.showMessage();
    if (isFirst) this.showTools();
    this.point(this.pointed);
  }

  markedSpans() {
    const spans = this.view.corrections.filter((one) => one.action !== "description");
    return {
      gaps: this.plot.traces[0]?.gaps ?? [],
      corrected: spans.filter((one) => this.sensors.some((s) => corrects(one, s))).map(coveredBy),
      selected: this.selection.range,
      pinned: this.pinned?.ms,
    };
  }

  showLegend() {
    const dot = (colour) => (colour == null ? "resting" : `series-${colour % COLOURS}`);
    const entry = (trace) => {
      const { key, label, sensor } = trace;
      const onclick = () => {
        if (!this.hidden.delete(key)) this.hidden.add(key);
        this.draw();
      };
      const pressed = { key, onclick, "aria-pressed": `${!this.hidden.has(key)}` };
      const states = timeInStates(trace.states ?? []).slice(0, COLOURS);
      const isLast = this.traces.findLast((one) => one.sensor === sensor) === trace;
      const without = () =>
        this.compare(this.others.filter((other) => other !== sensorKey(sensor)));
      return [
        this.traces.length > 1 &&
          el(
            `button.key.${formOf(trace) === "bands" ? "lane" : dot(trace.colour)}`,
            pressed,
            label || "value",
          ),
        states
          .sort()
          .map(([state]) => el(`span.key.${dot(trace.stateColour(state))}`, clipped(state, 24))),
        isLast &&
          sensorKey(sensor) !== this.key &&
          el(
            "button.link.remove",
            { onclick: without, "aria-label": `Remove ${nameOf(sensor)}` },
            "×",
          ),
      ];
    };
    refresh(this.legend, this.traces.map(entry));
  }

  showMessage() {
    const { latest, span, traces } = this;
    if (traces.some((trace) => within(trace, span.range).length)) return replace(this.message);
    const button = (text, onclick) => el("button", { onclick }, text);
    const day = PRESETS.get("Day");
    if (span.length < day && traces.some((trace) => isRolledUp(trace, span.range)))
      return refresh(
        this.message,
        el("p.muted", `${ROLLED_UP} here.`),
        button("Show the day", () => span.resize(day)),
      );
    const toLatest = () => span.set(span.length, this.latest.time_ms + span.length / 20);
    refresh(
      this.message,
      el("p.muted", "No readings in this span."),
      latest && button(`Go to the latest, ${moment(latest.time_ms, 16)}`, toLatest),
    );
  }

  showTexts(answer) {
    const line = (one) =>
      el(
        "li",
        { key: one.content_address },
        el("span.muted", moment(one.time_ms)),
        grainLink(one.content_address, valueText(one.text, one.unit) || "(empty)"),
      );
    const onclick = () => {
      this.textsShown += TEXTS_MORE;
      this.update(true);
    };
    const own = answer ? answer.readings.filter((one) => one.device === this.own.device) : [];
    const hasMore = answer?.next_cursor && this.textsShown < MOST_TEXTS;
    refresh(
      this.texts,
      own.length > 0 && el("ul", own.map(line)),
      hasMore && el("button.link", { onclick }, "Show older"),
    );
  }

  showTools() {
    const { selection, sensors } = this;
    const toggle = (text, isOn, onclick) =>
      el("button", { key: text, onclick, "aria-expanded": `${Boolean(isOn)}` }, text);
    const taken = new Set(sensors.map(sensorKey));
    const choices = [...live.sensors].filter(([key]) => !taken.has(key));
    const label = (one) => nameOf(one) + (one.unit && `, ${one.unit}`);
    // A fleet's sensors make a long list, so only the charts that were drawn have it.
    const offered = this.traces.length ? choices.map(([key, one]) => [key, label(one)]) : [];
    const adding = select([["", "Add a sensor…"], ...offered], "", (key) => {
      this.tools.querySelector("select").value = "";
      if (key) this.compare([...this.others, key]);
    });
    adding.ariaLabel = "Add a sensor to this chart";
    refresh(
      this.tools,
      toggle("Select a span", selection.range, () =>
        selection.range ? selection.close() : selection.open(this.span.range),
      ),
      this.traces.length > 0 && toggle("Daily figures", this.table, () => this.toggleDays()),
      canAct() && el("button", { onclick: () => describe(this.sensors[0]) }, "Kind and range…"),
      choices.length > 0 && adding,
    );
    refresh(this.corrected, correctionList(this.view.corrections, sensors));
  }

  toggleDays() {
    this.table?.abort();
    this.table = this.table ? null : new AbortController();
    replace(this.days);
    if (this.table) showDays(this.days, this, this.table.signal);
    this.showTools();
  }

  compare(others) {
    const sensors = [this.own, ...others.flatMap((key) => live.sensors.get(key) ?? [])];
    const units = new Set(sensors.filter((one) => one.kind !== "state").map((one) => one.unit));
    if (sensors.length > COLOURS || units.size > MOST_UNITS)
      return say(
        `A chart takes ${COLOURS} sensors in ${MOST_UNITS} units. Remove one first.`,
        "warning",
      );
    Object.assign(this, { others, pinned: null });
    this.selection.close();
    if (this.table) (this.toggleDays(), this.toggleDays());
    this.showTools();
    this.view.remember();
    this.update(true);
  }

  /** The bucket of each trace that is nearest to a time, with `chosen` first. */
  spotsAt(ms, chosen = null) {
    const spots = this.plot.traces
      .filter((trace) => trace !== chosen?.[0] && !trace.gaps.some(([a, b]) => a < ms && ms < b))
      .map((trace) => [trace, nearest(trace, ms, within(trace, this.span.range))])
      .filter(([, at]) => at != null);
    return chosen ? [chosen, ...spots] : spots;
  }

  /** Describes what is pinned, or else what is at a time, or else the whole span. */
  point(ms) {
    this.pointed = ms;
    const { pinned, plot, span } = this;
    const spots = pinned?.spots ?? (ms == null ? [] : this.spotsAt(ms));
    const gap = ms != null && plot.traces[0]?.gaps.find(([a, b]) => a < ms && ms < b);
    this.unpin.hidden = !pinned;
    this.readout.ariaLive = pinned ? "polite" : "off";
    if (spots.length) refresh(this.readout, atSpots(spots, pinned?.extremes));
    else refresh(this.readout, gap ? inGap(gap) : overSpan(plot.traces, span.range));
  }

  /** The words below the chart then stay with this bucket, wherever the pointer goes. */
  pin(spot) {
    const ms = spot && middle(...spot);
    const pinned = (this.pinned = spot && { ms, spots: this.spotsAt(ms, spot) });
    this.span.place = spot && [ms, 0.5];
    this.plot.moveTo();
    this.point(null);
    if (!spot) return;
    const add = (extremes) =>
      Object.assign(pinned, { extremes }) === this.pinned && this.point(null);
    extremesOf(spot, this.values, this.signal).then(add, () => {}); // its list is still linked
  }

  /** A click beside a spike means the spike. */
  pinNear(ms, clientY) {
    const reach = (SNAP_PX * this.span.length) / this.area.clientWidth;
    const near = this.plot.traces
      .filter((trace) => formOf(trace) === "line")
      .flatMap((trace) => within(trace, [ms - reach, ms + reach]).map((at) => [trace, at]))
      .map((spot) => ({ spot, away: this.plot.distance(...spot, ms, clientY) }))
      .sort((one, other) => one.away - other.away)[0];
    this.pin(near?.away < 2 * SNAP_PX ? near.spot : this.spotsAt(ms)[0]);
  }

  /** Pins the value before or after the pinned one. At the chart's side, the span moves on. */
  step(way) {
    const { pinned, plot, span } = this;
    const trace = plot.traces.find((one) => one.key === pinned?.spots[0][0].key) ?? plot.traces[0];
    if (!trace) return;
    const changes = (at) =>
      `${Object.keys(trace.states[at])}` !== `${Object.keys(trace.states[at - 1] ?? {})}`;
    const places = within(trace, span.range).filter(
      (at) => formOf(trace) !== "bands" || changes(at),
    );
    const isBeyond = (at) => !pinned || (middle(trace, at) - pinned.ms) * way > 0;
    const at = way > 0 ? places.find(isBeyond) : places.findLast(isBeyond);
    if (at != null) return this.pin([trace, at]);
    if (!pinned) return;
    this.isStepping = true;
    span.pan(way / 2);
    this.isStepping = false;
  }

  /** From the pinned value, or else from the side that the key leads away from. */
  widenSelection(way) {
    const { selection, span } = this;
    const [since, until] = span.range;
    if (!selection.range?.includes(this.anchor))
      this.anchor =
        selection.range?.[+(way < 0)] ?? Math.round(this.pinned?.ms ?? (way > 0 ? since : until));
    const moving = selection.range?.find((end) => end !== this.anchor) ?? this.anchor;
    const moved = Math.min(Math.max(moving + way * SELECTED_A_KEY * span.length, since), until);
    selection.open([this.anchor, moved].sort((a, b) => a - b));
  }

  destroy() {
    this.visible = false;
    this.table?.abort();
    this.plot.destroy();
  }
}
