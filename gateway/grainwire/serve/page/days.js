// A sensor's table of daily figures.

import { get } from "./api.js";
import { el, refresh } from "./dom.js";
import { whole, zone } from "./format.js";
import { load } from "./load.js";
import { row, table } from "./parts.js";
import { isOf, rounded, statesText } from "./readout.js";
import { DAY } from "./span.js";
import { during, filtersOf, nameOf } from "./traces.js";

const PAGE_MS = 31 * DAY;
const LEAST_MS = 6 * DAY; // so that a short span still has a week of rows
const LONGEST_DAY_MS = 26 * 3600000;
const FRESH_MS = 30000;

const level = (day, value, digits) =>
  value == null || day.increase != null ? "" : rounded(value, digits);
const COLUMNS = [
  ["Channel", (day) => day.channel],
  ["Increase", (day) => (day.increase == null ? "" : rounded(day.increase))],
  ["Lowest", (day) => level(day, day.min)],
  ["Mean", (day) => level(day, day.mean, meanDigits(day))],
  ["Highest", (day) => level(day, day.max)],
  ["Time in each state", (day) => (day.states ? el("span.states", statesText([day.states])) : "")],
  ["Changes", (day) => (day.changes == null ? "" : whole(day.changes))],
  ["Readings", (day) => whole(day.count)],
  ["Out of range", (day) => (day.faults ? whole(day.faults) : "")],
];

const browsers = (used) =>
  used === zone
    ? "this browser's time zone, since the gateway has none"
    : "as the gateway has no time zone and does not know this browser's";

/** Enough to place the mean between the day's extremes, as with 1013.25 hPa. */
function meanDigits({ min, mean, max }) {
  const finer = max > min && mean ? Math.ceil(Math.log10(Math.abs(mean) / (max - min))) : 1;
  return min === max && min != null ? 12 : Math.min(Math.max(3 + finer, 4), 12);
}

function daysTable(sensor, days, span) {
  const columns = COLUMNS.filter(([, cell]) => days.some(cell));
  const line = (day) => {
    const [start, end] = [day.start, day.end].map(Date.parse);
    const onclick = () => span.set(end - start, end);
    const date = el("button.link", { onclick, title: "Show this day" }, day.start.slice(0, 10));
    return row(`${day.start} ${day.channel}`, date, ...columns.map(([, cell]) => cell(day)));
  };
  const title = [nameOf(sensor), sensor.unit].filter(Boolean).join(", in ");
  const scrolled = { tabindex: 0, role: "region", "aria-label": `Daily figures of ${title}` };
  return [
    el("h3", title),
    days.length
      ? el(
          "div.scrolled",
          scrolled,
          table(["Day", ...columns.map(([name]) => name)], days.map(line)),
        )
      : el("p.muted", "No readings on these days."),
  ];
}

/** Whole days, the newest first, until `signal` ends it. */
export function showDays(place, chart, signal) {
  const { span } = chart;
  let page = 0;

  async function draw(turn) {
    const [{ timezone, is_stores_timezone }] = chart.traces;
    const until = span.range[1] - page * PAGE_MS;
    const first = Math.min(span.range[0], span.range[1] - LEAST_MS);
    const since = Math.max(first, until - PAGE_MS);
    const wider = during([since - LONGEST_DAY_MS, until + LONGEST_DAY_MS]);
    const isShown = (day) => Date.parse(day.start) < until && Date.parse(day.end) > since;
    const tables = chart.sensors.map(async (sensor) => {
      const asked = { ...filtersOf(sensor), ...wider, every: "1d", timezone, values: chart.values };
      const { rows } = await get("stats", asked, turn);
      const days = rows.filter((day) => isOf(day, sensor) && isShown(day));
      return daysTable(
        sensor,
        days.sort((a, b) => b.start.localeCompare(a.start)),
        span,
      );
    });
    const turnTo = (text, way, disabled) =>
      el("button", { disabled, onclick: () => ((page += way), loading.again()) }, text);
    const whose = is_stores_timezone ? "the gateway's time zone" : browsers(timezone);
    refresh(
      place,
      await Promise.all(tables),
      el("p.muted", `Days are those of ${timezone}, ${whose}.`),
      (page > 0 || since > first) &&
        el(
          "div.controls",
          turnTo("Earlier days", 1, since === first),
          turnTo("Later days", -1, !page),
        ),
    );
  }

  refresh(place, el("p.muted", "Adding up the days…"));
  const loading = load(place, signal, draw, FRESH_MS);
  span.addEventListener("change", () => ((page = 0), loading.again()), { signal });
  return loading;
}
