// Drawing traces with uPlot: a level's mean as a line and its extremes as a band, and an angle as
// a line that breaks at the wrap. Each unit has its own axis. `marks.js` draws the rest.

import { moment, number } from "./format.js";
import { drawBands, drawBars, drawSpans, LANE_PX, seriesColour, style } from "./marks.js";
import { DAY } from "./span.js";
import { formOf, fullTurn, middle, scaleOf } from "./traces.js";

const DOT_PX = 5;
const NULL_EXPAND = 2; // uPlot's: a gap takes in the times that only other traces have

/** A trace as columns of time, value, min and max, with a null wherever its line breaks. */
function columns(trace) {
  const gaps = new Set(trace.gaps.map(([, end]) => end));
  const form = formOf(trace);
  const rows = [];
  trace.first_ms.forEach((first, at) => {
    const value = (form === "bars" ? trace.increase : trace.mean)[at];
    const last = rows.at(-1) ?? [-Infinity];
    const wraps = form === "angle" && Math.abs(value - last[1]) > fullTurn(trace) / 2;
    const time = Math.max(middle(trace, at), last[0] + 0.02);
    if (gaps.has(first) || wraps) rows.push([time - 0.01, null, null, null]);
    rows.push([time, value, ...(form === "line" ? [trace.min[at], trace.max[at]] : [null, null])]);
  });
  return [0, 1, 2, 3].map((column) => rows.map((one) => one[column]));
}

/** Labels are as fine as their spacing needs, with the date wherever it changes. */
function timeLabels(_plot, splits, _axis, _space, step) {
  const [from, to] = step < 1000 ? [11, 23] : step < 60000 ? [11, 19] : [11, 16];
  return splits.map((ms, at) => {
    const date = new Date(ms);
    const day = date.toLocaleDateString("en-GB", { day: "numeric", month: "short" });
    const before = at ? new Date(splits[at - 1]) : null;
    if (step >= 365 * DAY) return date.getFullYear();
    if (step < DAY)
      return moment(ms, to).slice(from) + (before?.getDate() === date.getDate() ? "" : `\n${day}`);
    const label = step < 28 * DAY ? day : date.toLocaleDateString("en-GB", { month: "short" });
    return label + (before?.getFullYear() === date.getFullYear() ? "" : `\n${date.getFullYear()}`);
  });
}

function valueRange(trace, low, high) {
  const form = formOf(trace);
  if (form === "angle") {
    const turn = fullTurn(trace);
    return low < 0 ? [Math.min(low, -turn / 2), turn / 2] : [0, turn];
  }
  if (low == null) return [0, 1];
  if (form === "bars") return [Math.min(low, 0) * 1.08, Math.max(high, 0) * 1.08 || +!low];
  const isFlat = high - low <= Math.abs(high) * 1e-15;
  const margin = isFlat ? Math.abs(high) * 0.05 || 1 : (high - low) * 0.08;
  return [low - margin, high + margin];
}

function axisWidth(_plot, labels) {
  return 16 + 7.5 * Math.max(4, ...(labels ?? []).map((label) => label.length));
}

/** Each stretch of the line that is too short to be seen; all its points when they are few. */
function dots(plot, series) {
  const stretches = [[]];
  plot.data[series].forEach((value, at) => {
    if (value === null) stretches.push([]);
    else if (value !== undefined) stretches.at(-1).push(at);
  });
  const across = (at) => plot.valToPos(plot.data[0][at], "x");
  const width = (points) => across(points.at(-1)) - across(points[0]);
  const all = stretches.flat();
  if (width(all) > 12 * all.length) return all;
  const short = stretches.filter((points) => points.length && width(points) < DOT_PX);
  return short.map((points) => points[points.length >> 1]);
}

/** uPlot only hides a line's gaps, which leaves a streak where the gap is narrower than the line. */
function brokenLine(plot, series) {
  const [stroke, { scale }] = [new Path2D(), plot.series[series]];
  let isJoined = false;
  plot.data[series].forEach((value, at) => {
    if (value === undefined) return;
    const point = [plot.valToPos(plot.data[0][at], "x", true), plot.valToPos(value, scale, true)];
    if (value !== null) stroke[isJoined ? "lineTo" : "moveTo"](...point);
    isJoined = value !== null;
  });
  return { stroke };
}

export class Plot {
  /** `onCursor` is given the time under the pointer. `spans` gives what `drawSpans` marks. */
  constructor(element, onCursor, spans) {
    Object.assign(this, { element, onCursor, spans, traces: [], range: [0, 1] });
  }

  show(traces) {
    const layout = (list) => JSON.stringify(list.map((one) => [one.key, one.kind, one.colour]));
    if (layout(traces) !== layout(this.traces)) this.destroy();
    this.traces = traces;
    const tables = this.valued.map(columns);
    const modes = tables.map((table) => table.map(() => NULL_EXPAND));
    const data = tables.length ? uPlot.join(tables, modes) : [[], []];
    if (!data[0].length) data.forEach((column, at) => column.push(at ? null : 0)); // or no axis
    if (this.plot) this.plot.setData(data, false);
    else this.plot = new uPlot(this.options(), data, this.element);
    this.moveTo(this.range);
  }

  get valued() {
    return this.traces.filter((one) => formOf(one) !== "bands");
  }

  /** The first trace of each axis. */
  get scaled() {
    const isFirst = (one, at, all) => all.findIndex((o) => scaleOf(o) === scaleOf(one)) === at;
    return this.valued.filter(isFirst);
  }

  moveTo(range = this.range) {
    this.range = range;
    this.plot?.setScale("x", { min: range[0], max: range[1] });
  }

  /** How many pixels a point of the window lies from a bucket, as it is drawn. */
  distance(trace, at, ms, clientY) {
    const { plot } = this;
    const sideways = plot.valToPos(middle(trace, at), "x") - plot.valToPos(ms, "x");
    const y = clientY - plot.over.getBoundingClientRect().top;
    const below = (column) => plot.valToPos(column[at], scaleOf(trace)) - y;
    return Math.hypot(sideways, Math.max(below(trace.max), -below(trace.min), 0));
  }

  rebuild() {
    if (!this.plot) return;
    this.destroy();
    this.show(this.traces);
  }

  resize() {
    this.plot?.setSize(this.size());
  }

  destroy() {
    this.plot?.destroy();
    this.plot = null;
  }

  size() {
    return { width: this.element.clientWidth, height: this.element.clientHeight };
  }

  options() {
    const { valued, scaled } = this;
    const grid = { stroke: style("--grid"), width: 1 };
    const font = `12px ${style("--font")}`;
    const axis = { font, stroke: style("--muted"), grid, ticks: { show: false } };
    const series = valued.flatMap((trace) => {
      const [scale, colour] = [scaleOf(trace), seriesColour(trace.colour)];
      const extreme = { scale, stroke: `${colour}99`, width: 1, points: { show: false } };
      const points = { show: false, filter: dots, size: DOT_PX, fill: colour };
      const line = { scale, stroke: colour, width: 1.5, points };
      const main = {
        line,
        angle: { ...line, paths: brokenLine },
        bars: { ...extreme, paths: () => null },
      };
      return [main[formOf(trace)], { ...extreme }, { ...extreme }];
    });
    const valueAxis = (trace, at) => ({
      ...axis,
      ...(scaled.length > 1 && { stroke: seriesColour(trace.colour) }),
      ...(formOf(trace) === "angle" && fullTurn(trace) === 360 && { incrs: [45, 90, 180] }),
      ...(at > 0 && { side: 1, grid: { show: false } }),
      scale: scaleOf(trace),
      size: axisWidth,
      values: (_plot, splits) => splits.map(number),
    });
    const scale = (trace) => [
      scaleOf(trace),
      { range: (_, ...ends) => valueRange(trace, ...ends) },
    ];
    // Beside other traces, states get lanes above them.
    const lanes = valued.length ? (this.traces.length - valued.length) * LANE_PX : 0;
    return {
      ...this.size(),
      ms: 1,
      padding: [8 + lanes, scaled.length > 1 ? 0 : 22, 0, scaled.length ? 0 : 22],
      legend: { show: false },
      cursor: {
        y: false,
        drag: { x: false, y: false },
        points: { show: false },
        bind: { dblclick: () => null },
      },
      scales: { x: { range: () => this.range }, ...Object.fromEntries(scaled.map(scale)) },
      axes: [
        {
          ...axis,
          size: 44,
          space: () => (this.range[1] - this.range[0] < 20000 ? 105 : 72),
          values: timeLabels,
        },
        ...(scaled.length ? scaled.map(valueAxis) : [{ show: false }]),
      ],
      series: [{}, ...(series.length ? series : [{}])],
      bands: valued.map((trace, index) => ({
        series: [3 * index + 3, 3 * index + 2],
        fill: `${seriesColour(trace.colour)}33`,
      })),
      hooks: {
        drawAxes: [(plot) => drawBars(plot, this.traces)],
        draw: [(plot) => drawBands(plot, this.traces), (plot) => drawSpans(plot, this.spans())],
        setCursor: [
          (plot) => plot.cursor.left >= 0 && this.onCursor(plot.posToVal(plot.cursor.left, "x")),
        ],
      },
    };
  }
}
