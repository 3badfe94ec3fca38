// The line below a chart, which says in words what is drawn and links to those readings.

import { get } from "./api.js";
import { el } from "./dom.js";
import { duration, moment, number, plural } from "./format.js";
import { grainLink } from "./parts.js";
import { href } from "./route.js";
import { spanText } from "./span.js";
import { during, extentOf, filtersOf, formOf, isRolledUp, within } from "./traces.js";

const STATES_NAMED = 4;
const STEPS = { "1d": "day", "1w": "week", "1mo": "month", "1y": "year", "1h": "hour" };
const ESTIMATES = {
  sample: "a sample, so zoom in for every change",
  summaries: "shares of the readings, from summaries",
};
export const ROLLED_UP = "Only hourly summaries remain";

const sum = (values) => values.reduce((total, value) => total + value, 0);
const spread = (low, high) => (low === high ? number(low) : `${number(low)} to ${number(high)}`);
const joined = (parts) =>
  parts.filter(Boolean).flatMap((part, at) => (at ? [" · ", part] : [part]));

/** A figure that arithmetic made, without its noise. */
export const rounded = (value, digits = 12) => number(+value.toPrecision(digits));

/** States and their seconds, the longest first. */
export function timeInStates(each) {
  const totals = new Map();
  for (const [state, seconds] of each.flatMap(Object.entries))
    totals.set(state, (totals.get(state) ?? 0) + seconds);
  return [...totals].sort((one, other) => other[1] - one[1]);
}

/** Such as 1 h 59 min, since the larger unit alone would lose half of it. */
function lasting(seconds) {
  const ms = Math.round(seconds) * 1000;
  const unit = [86400000, 3600000, 60000].find((size) => ms >= size);
  return duration(ms) + (ms % unit >= unit / 60 ? ` ${duration(ms % unit)}` : "");
}

export function statesText(each) {
  const states = timeInStates(each);
  const named = states.slice(0, STATES_NAMED).map(([state, s]) => `${state} for ${lasting(s)}`);
  return named.join(", ") + (states.length > STATES_NAMED ? ", and more" : "");
}

function listed(sensor, range, text) {
  return el("a", { href: href("grains", { ...filtersOf(sensor), ...during(range) }) }, text);
}

/** What some buckets of a trace hold. */
function figure(trace, places, isPoint) {
  const column = (name) => places.map((at) => trace[name][at]);
  const texts = {
    line: () => spread(Math.min(...column("min")), Math.max(...column("max"))),
    bars: () => rounded(sum(column("increase"))).replace(/^\d/, "+$&"),
    angle: () => isPoint && (column("mean")[0] == null ? "no mean" : rounded(column("mean")[0], 4)),
    bands() {
      const states = timeInStates(column("states"));
      if (isPoint && states.length === 1) return states[0][0];
      return trace.estimate !== "sample" && statesText(column("states"));
    },
  };
  const text = places.length > 0 && texts[formOf(trace)]();
  const unit = formOf(trace) !== "bands" && trace.sensor.unit;
  return text && [trace.label, text, unit].filter(Boolean).join(" ");
}

/** The count is of the chart's own sensor, which comes first. */
export function overSpan(traces, range) {
  const shown = traces.filter((trace) => within(trace, range).length);
  if (!shown.length) return null;
  const [first] = shown;
  const own = shown.filter((trace) => trace.sensor === first.sensor);
  const most = (count) => Math.max(...own.map(count));
  const size = most((trace) => sum(within(trace, range).map((at) => trace.count[at])));
  const gaps = most((one) => one.gaps.filter(([a, b]) => b > range[0] && a < range[1]).length);
  const count = first.estimate === "sample" ? "The readings" : plural(size, "reading");
  const isPruned = isRolledUp(first, range);
  const remain = first.rolled_up?.[1] < range[1] && [first.rolled_up[1], range[1]];
  const bars = shown.find((trace) => formOf(trace) === "bars");
  return joined([
    size &&
      (isPruned && !remain
        ? count
        : listed(first.sensor, remain && isPruned ? remain : range, count)),
    ...shown.map((trace) => figure(trace, within(trace, range), false)),
    bars && `a bar for each ${STEPS[bars.step] ?? bars.step}`,
    gaps > 0 && `${plural(gaps, "gap")}, shaded`,
    ESTIMATES[shown.find((trace) => trace.estimate)?.estimate],
    isPruned && ROLLED_UP + (remain ? ` before ${moment(remain[0], 16)}` : ""),
  ]);
}

/** `spots` are pairs of a trace and a bucket's place. The first is the one that was chosen. */
export function atSpots(spots, extremes) {
  const [[trace, at]] = spots;
  const count = trace.count[at];
  const readings = [trace.first_ms[at], trace.last_ms[at] + 1];
  const [start, end] = extentOf(trace, at);
  const isStep = ["bars", "bands"].includes(formOf(trace));
  const values = spots.map(([one, place]) => figure(one, [place], true));
  const words = count === 1 ? "Inspect" : plural(count, "reading");
  return joined([
    isStep ? spanText([start, end]) : moment(start, count === 1 ? 23 : 19),
    el("b", values.filter(Boolean).join(" · ")),
    isRolledUp(trace, [start, start]) ? ROLLED_UP : count && listed(trace.sensor, readings, words),
    ...(extremes ?? []),
  ]);
}

export const inGap = ([since, until]) => `No readings from ${moment(since)} to ${moment(until)}`;

/** Links to the readings that are a bucket's highest and lowest, such as a spike. */
export async function extremesOf([trace, at], values, signal) {
  const range = [trace.first_ms[at], trace.last_ms[at] + 1];
  if (formOf(trace) !== "line" || trace.min[at] === trace.max[at] || isRolledUp(trace, range))
    return [];
  const { rows } = await get(
    "stats",
    { ...filtersOf(trace.sensor), ...during(range), values },
    signal,
  );
  const row = rows.find((one) => one.channel === trace.name && isOf(one, trace.sensor));
  return [
    row?.max_address && grainLink(row.max_address, "Inspect the highest"),
    row?.min_address && grainLink(row.min_address, "the lowest"),
  ];
}

/** Of a row of statistics, which are not asked for by unit. */
export const isOf = (row, sensor) => row.device === sensor.device && row.unit === sensor.unit;
