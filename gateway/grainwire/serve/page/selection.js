// A span that is selected on a chart, and what can be done with it.

import { canAct, say } from "./actions.js";
import { ask, get, save } from "./api.js";
import { quoted } from "./command.js";
import { calibrate, discard } from "./corrections.js";
import { el, replace } from "./dom.js";
import { moment, plural, whole } from "./format.js";
import { sensorKey } from "./live.js";
import { field, select } from "./parts.js";
import { LAST_MS, PeriodFields } from "./period.js";
import { during, exactly, filtersOf, isRolledUp, nameOf } from "./traces.js";

const MOST_ROWS = 500000; // some 100 MB, which the browser holds until the last has come

/** The answers that make up a span. The server refuses a long one, which is then halved. */
async function* pieces(settings, [since, until], signal) {
  try {
    yield await ask("rows", { ...settings, ...during([since, until]), format: "csv" }, signal);
  } catch (error) {
    if (error.code !== "TOO_MANY_ROWS" || until - since < 2) throw error;
    const half = Math.floor((since + until) / 2);
    yield* pieces(settings, [since, half], signal);
    yield* pieces(settings, [half, until], signal);
  }
}

function tooLong(sensor, range, rows, values) {
  const filters = Object.entries({ ...filtersOf(sensor), ...during(range) }).filter(([, v]) => v);
  const words = filters.map(([name, value]) => `--${name}=${quoted(value)}`);
  const line = ["grainwire export readings.csv", ...words, ...(values === "raw" ? ["--raw"] : [])];
  const limit = `That is ${whole(rows)} rows, and the page downloads at most ${whole(MOST_ROWS)}.`;
  return `${limit} Select less, or run \`${line.join(" ")}\``;
}

/** The file is saved only once all of it has come. Gives what to `say`. */
async function downloadSpan(trace, range, values, progress, signal) {
  const { sensor } = trace;
  const { total } = await get(
    "grains",
    { ...filtersOf(sensor), ...during(range), limit: 1 },
    signal,
  );
  const expected = total * sensor.channels.length;
  if (expected > MOST_ROWS) return [tooLong(sensor, range, expected, values), "problem"];
  const parts = [];
  let [rows, isDamaged] = [0, false];
  for await (const answer of pieces({ ...exactly(sensor), values }, range, signal)) {
    const text = await answer.text();
    parts.push(new Blob([parts.length ? text.slice(text.indexOf("\n") + 1) : text]));
    rows += +answer.headers.get("grainwire-rows");
    isDamaged ||= answer.headers.has("grainwire-skipped");
    progress(`${whole(rows)} of about ${whole(expected)} rows`);
  }
  const lacks = [
    isRolledUp(trace, range) &&
      `Before ${moment(trace.rolled_up[1], 16)} only hourly summaries remain, which it does not have.`,
    isDamaged && "The store is damaged, so some readings are missing: see `grainwire verify`.",
  ].filter(Boolean);
  const name = `${nameOf(sensor)} ${moment(range[0], 10)}`.replace(/[^\p{L}\p{N}]+/gu, "-");
  if (rows) save(`${name}${values === "raw" ? "-raw" : ""}.csv`, new Blob(parts));
  const done = rows
    ? `Downloaded ${plural(rows, "row")}.`
    : "The selection has no readings to download.";
  return [[done, ...lacks].join(" "), rows && !lacks.length ? "good" : "warning"];
}

export class Selection {
  /** Its `range` is null while nothing is selected. */
  constructor(chart, signal) {
    Object.assign(this, { chart, signal, range: null });
    this.fields = new PeriodFields("No end");
    this.element = el("form.selected", { hidden: true, "aria-label": "Selection" });
    this.element.addEventListener("submit", (event) => (event.preventDefault(), this.read()));
    this.element.addEventListener("change", () => this.read());
  }

  open(range) {
    const [since, until] = range.map(Math.round);
    if (!this.range) this.build();
    this.fields.show(since, until);
    this.mark([since, until]);
  }

  close() {
    if (this.element.contains(document.activeElement)) this.chart.area.focus();
    this.mark(null);
  }

  mark(range) {
    this.range = range;
    this.element.hidden = !range;
    this.chart.plot.moveTo();
    this.chart.showTools();
  }

  /** Its ends as they stand in the fields, where an empty one is open; or null. */
  read() {
    const ends = this.fields.read();
    if (ends) this.mark([ends[0] ?? 0, ends[1] ?? LAST_MS]);
    return ends;
  }

  build() {
    const { chart } = this;
    const choices = chart.sensors.map((one) => [sensorKey(one), nameOf(one)]);
    const chosen = select(choices, chart.key, () => {});
    const button = (text, work) => {
      const onclick = (event) => {
        const ends = this.read();
        const sensor = chart.sensors.find((one) => sensorKey(one) === chosen.value);
        if (ends) work(sensor, ends, event.currentTarget);
      };
      return el("button", { type: "button", onclick }, text);
    };
    const closing = (change) => async (sensor, ends) =>
      (await change(sensor, ends)) && this.close();
    const zoom = () => {
      const [since, until] = [
        this.range[0],
        this.range[1] === LAST_MS ? chart.span.range[1] : this.range[1],
      ];
      this.close();
      chart.span.set(until - since, until);
    };
    replace(
      this.element,
      el("p.muted", "Drag across the chart, or type the ends. An empty end is open."),
      el("div.controls", this.fields.elements, choices.length > 1 && field("Of", chosen)),
      el(
        "div.controls",
        button("Zoom to it", zoom),
        button("Download CSV", (sensor, _ends, pressed) => this.download(sensor, pressed)),
        canAct() && [
          button("Calibrate…", closing(calibrate)),
          button("Discard…", closing(discard)),
        ],
        el("button", { type: "button", onclick: () => this.close() }, "Close"),
      ),
    );
  }

  /** A second press stops it. */
  async download(sensor, button) {
    if (this.downloading) return this.downloading.abort();
    const { signal } = (this.downloading = new AbortController());
    this.signal.addEventListener("abort", () => this.downloading.abort(), { signal });
    const [label, { traces, values }] = [button.textContent, this.chart];
    const trace = { ...traces.find((one) => sensorKey(one.sensor) === sensorKey(sensor)), sensor };
    const progress = (text) => replace(button, `Stop (${text})`);
    progress("counting");
    try {
      say(...(await downloadSpan(trace, this.range, values, progress, signal)));
    } catch (error) {
      say(
        `${signal.aborted ? "The download was stopped." : error.message} Nothing was saved.`,
        "problem",
      );
    }
    this.downloading.abort();
    this.downloading = null;
    replace(button, label);
  }
}
