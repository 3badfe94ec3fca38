// Drawing a sensor's series with uPlot: the mean as a line, the extremes as a band, gaps as gaps.

import { moment, number } from "./format.js";

const COLOURS = 6;
const DAY = 86400000;

const style = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const colour = (index) => style(`--series-${index % COLOURS}`);

/** A channel's buckets as columns of time, mean, min and max, with a null in each gap. */
function columns(channel) {
  const gaps = new Set(channel.gaps.map(([, end]) => end));
  const rows = [];
  channel.first_ms.forEach((first, at) => {
    if (gaps.has(first)) rows.push([first - 1, null, null, null]);
    const middle = Math.max((first + channel.last_ms[at]) / 2, (rows.at(-1)?.[0] ?? -1) + 0.01);
    rows.push([middle, channel.mean[at], channel.min[at], channel.max[at]]);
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

function valueRange(_plot, low, high) {
  if (low == null) return [0, 1];
  const isFlat = high - low <= Math.abs(high) * 1e-15;
  const margin = isFlat ? Math.abs(high) * 0.05 || 1 : (high - low) * 0.08;
  return [low - margin, high + margin];
}

function axisWidth(_plot, labels) {
  return 16 + 7.5 * Math.max(4, ...(labels ?? []).map((label) => label.length));
}

/** Readings with a gap on each side, which a line would not show; all of them when they are few. */
function dots(plot, series) {
  const values = plot.data[series];
  const held = values.flatMap((value, at) => (value === undefined ? [] : [at]));
  const across = (at) => plot.valToPos(plot.data[0][at], "x");
  const few = across(held.at(-1)) - across(held[0]) > 12 * held.length;
  const alone = (place) => values[held[place - 1]] == null && values[held[place + 1]] == null;
  return held.filter((at, place) => values[at] !== null && (few || alone(place)));
}

export class Plot {
  /** `onCursor` is given the time under the pointer. */
  constructor(element, onCursor) {
    this.element = element;
    this.onCursor = onCursor;
    this.channels = [];
    this.hidden = new Set();
    this.range = [0, 1];
  }

  show(channels) {
    const names = (list) => JSON.stringify(list.map((channel) => channel.name));
    if (names(channels) !== names(this.channels)) this.destroy();
    this.channels = channels;
    const data = channels.length ? uPlot.join(channels.map(columns)) : [[], []];
    if (this.plot) this.plot.setData(data, false);
    else this.plot = new uPlot(this.options(), data, this.element);
    this.moveTo(this.range);
  }

  moveTo(range) {
    this.range = range;
    this.plot?.setScale("x", { min: range[0], max: range[1] });
  }

  toggle(name) {
    if (!this.hidden.delete(name)) this.hidden.add(name);
    this.rebuild();
  }

  rebuild() {
    if (!this.plot) return;
    this.destroy();
    this.show(this.channels);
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
    const font = `12px ${style("--font")}`;
    const axis = {
      font,
      stroke: style("--muted"),
      grid: { stroke: style("--grid"), width: 1 },
      ticks: { show: false },
    };
    const series = this.channels.flatMap(({ name }, index) => {
      const show = !this.hidden.has(name);
      const extreme = { show, stroke: `${colour(index)}99`, width: 1, points: { show: false } };
      const points = { show: false, filter: dots, size: 5, fill: colour(index) };
      return [{ show, stroke: colour(index), width: 1.5, points }, extreme, { ...extreme }];
    });
    return {
      ...this.size(),
      ms: 1,
      padding: [8, 14, 0, 0],
      legend: { show: false },
      cursor: {
        y: false,
        drag: { x: false, y: false },
        points: { show: false },
        bind: { dblclick: () => null },
      },
      scales: { x: { range: () => this.range }, y: { range: valueRange } },
      axes: [
        {
          ...axis,
          size: 44,
          space: () => (this.range[1] - this.range[0] < 20000 ? 105 : 72),
          values: timeLabels,
        },
        { ...axis, size: axisWidth, values: (_plot, splits) => splits.map(number) },
      ],
      series: [{}, ...(series.length ? series : [{}])],
      bands: this.channels.map((_, index) => ({
        series: [3 * index + 3, 3 * index + 2],
        fill: `${colour(index)}33`,
      })),
      hooks: {
        drawAxes: [(plot) => this.shadeGaps(plot)],
        setCursor: [
          (plot) => plot.cursor.left >= 0 && this.onCursor(plot.posToVal(plot.cursor.left, "x")),
        ],
      },
    };
  }

  shadeGaps(plot) {
    const { ctx, bbox } = plot;
    const across = (ms) =>
      Math.min(Math.max(plot.valToPos(ms, "x", true), bbox.left), bbox.left + bbox.width);
    ctx.save();
    ctx.fillStyle = style("--gap");
    ctx.beginPath();
    for (const [start, end] of this.channels.flatMap((channel) => channel.gaps)) {
      ctx.rect(across(start), bbox.top, across(end) - across(start), bbox.height);
    }
    ctx.fill();
    ctx.restore();
  }
}
