// What is drawn straight onto a plot's canvas: bars, bands of states, and marked spans of time.

import { formOf, scaleOf } from "./traces.js";

export const COLOURS = 6;
export const LANE_PX = 20;
const LEAST_PX = 3; // so that a door's brief opening shows in a year
const STRIP_PX = 3;
const AT_REST = /^(0|off|closed|shut|false|no|clear|dry|idle)$/i;

export const style = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(name).trim();

export const seriesColour = (index) =>
  style(index == null ? "--line" : `--series-${index % COLOURS}`);

/** Gives each state a colour, which it keeps. One at rest, such as "off", has none and is grey. */
export function stateColours(first) {
  const given = new Map();
  return (state) => {
    if (AT_REST.test(state)) return null;
    if (!given.has(state)) given.set(state, first + given.size);
    return given.get(state);
  };
}

/** The left side and the width of a span, in the canvas's pixels. */
function sides(plot, since, until) {
  const { left, width } = plot.bbox;
  const across = (ms) => Math.round(plot.valToPos(ms, "x", true));
  const [from, to] = [Math.max(across(since), left), Math.min(across(until), left + width)];
  return to < from ? [0, 0] : [from, Math.max(to - from, 1)];
}

function fill(plot, colour, [left, width], top, height) {
  plot.ctx.fillStyle = colour;
  plot.ctx.fillRect(left, top, width, height);
}

export function drawBars(plot, traces) {
  const barred = traces.filter((one) => formOf(one) === "bars");
  plot.ctx.save();
  barred.forEach((trace, place) => {
    const colour = seriesColour(trace.colour) + (traces.length > barred.length ? "55" : "");
    const up = (value) => Math.round(plot.valToPos(value, scaleOf(trace), true));
    trace.increase?.forEach((increase, at) => {
      const [left, width] = sides(plot, trace.start_ms[at], trace.end_ms[at]);
      const each = (width - (width > 2)) / barred.length;
      fill(plot, colour, [left + place * each, each], up(0), up(increase) - up(0) || -1);
    });
  });
  plot.ctx.restore();
}

/** A step in which there were several states is shared among them, from the top down. */
export function drawBands(plot, traces) {
  const banded = traces.filter((one) => formOf(one) === "bands");
  const { bbox } = plot;
  const isAlone = banded.length === traces.length;
  const lane = isAlone ? bbox.height / banded.length : LANE_PX * devicePixelRatio;
  const height = lane - 4 * devicePixelRatio;
  const palette = [...Array(COLOURS).keys()].map(seriesColour);
  const grey = seriesColour(null);
  plot.ctx.save();
  banded.forEach((trace, place) => {
    trace.states?.forEach((states, at) => {
      const across = sides(plot, trace.start_ms[at], trace.end_ms[at]);
      const parts = Object.entries(states);
      const seconds = parts.reduce((sum, [, own]) => sum + own, 0);
      const least = Math.min(LEAST_PX * devicePixelRatio, height / parts.length);
      let top = bbox.top + lane * (isAlone ? place : place - banded.length);
      const bottom = top + height;
      for (const [state, own] of parts.reverse()) {
        const share = least + (height - least * parts.length) * (own / seconds || 0);
        const index = trace.stateColour(state);
        fill(plot, index == null ? grey : palette[index % COLOURS], across, top, bottom - top);
        top += share;
      }
    });
  });
  plot.ctx.restore();
}

export function drawSpans(plot, { gaps, corrected, selected, pinned }) {
  const { top, height } = plot.bbox;
  const mark = (spans, colour, from = top, tall = height) =>
    spans.forEach((span) => span && fill(plot, colour, sides(plot, ...span), from, tall));
  const strip = STRIP_PX * devicePixelRatio;
  plot.ctx.save();
  mark(gaps, style("--gap"));
  mark(corrected, style("--warning"), top + height, strip);
  mark([selected], `${style("--accent")}38`);
  mark([pinned && [pinned, pinned]], style("--text"));
  plot.ctx.restore();
}
