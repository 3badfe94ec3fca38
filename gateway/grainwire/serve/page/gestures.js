// Moving through time on a chart, pinning a value and selecting: by mouse, finger, wheel or keys.

import { el } from "./dom.js";

export const KEYS_HELP =
  "Arrows move, plus and minus zoom, and End follows the present. Enter pins a value, which the " +
  "arrows then step and Escape lets go. Shift and an arrow select.";

const sideways = (way) => (chart, span, event) => {
  if (event.shiftKey) chart.widenSelection(way);
  else if (chart.pinned) chart.step(way);
  else span.pan(way / 4);
};
const KEYS = new Map([
  ["ArrowLeft", sideways(-1)],
  ["ArrowRight", sideways(1)],
  ["+", (_chart, span) => span.zoom(0.5)],
  ["=", (_chart, span) => span.zoom(0.5)],
  ["-", (_chart, span) => span.zoom(2)],
  ["End", (_chart, span) => span.set(span.length)],
  ["Enter", (chart) => chart.pinned || chart.step(-1)],
  ["Escape", (chart) => (chart.pinned ? chart.pin(null) : chart.selection.close())],
]);
const DRAG_PX = 8;
const ONE_TURN_MS = 500; // of the wheel, which is one step back in the browser's history

/** A drag zooms. With Shift, or while the chart has a selection, it selects. */
export function addGestures(element, span, chart) {
  const selection = el("div.dragged", { hidden: true });
  element.append(selection);
  let from = null;
  let wheeled = -Infinity;

  function share(clientX) {
    const { left, width } = (element.querySelector(".u-over") ?? element).getBoundingClientRect();
    return Math.min(Math.max((clientX - left) / width, 0), 1);
  }
  const timeAt = (clientX) => span.range[0] + share(clientX) * (span.range[1] - span.range[0]);

  const listeners = {
    pointerdown(event) {
      from = event.button === 0 && event.isPrimary ? event.clientX : null;
    },
    pointermove(event) {
      if (from === null || Math.abs(event.clientX - from) < DRAG_PX) return;
      element.setPointerCapture(event.pointerId);
      selection.hidden = false;
      selection.style.left = `${Math.min(from, event.clientX) - element.getBoundingClientRect().left}px`;
      selection.style.width = `${Math.abs(event.clientX - from)}px`;
    },
    pointerup(event) {
      if (from === null) return;
      const [since, until] = [timeAt(from), timeAt(event.clientX)].sort((a, b) => a - b);
      if (selection.hidden) chart.pinNear(until, event.clientY);
      else if (event.shiftKey || chart.selection.range) chart.selection.open([since, until]);
      else span.set(until - since, until);
      listeners.pointercancel();
    },
    pointercancel() {
      from = null;
      selection.hidden = true;
    },
    dblclick(event) {
      chart.pin(null);
      span.zoom(4, share(event.clientX));
    },
    wheel(event) {
      if (!(event.ctrlKey || event.metaKey)) return; // a plain wheel scrolls the page
      event.preventDefault();
      span.isSliding = event.timeStamp - wheeled < ONE_TURN_MS;
      wheeled = event.timeStamp;
      span.zoom(Math.exp(Math.max(-50, Math.min(50, event.deltaY)) / 100), share(event.clientX));
      span.isSliding = false;
    },
    keydown(event) {
      if (!KEYS.has(event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      span.isSliding = event.repeat;
      KEYS.get(event.key)(chart, span, event);
      span.isSliding = false;
    },
  };
  for (const [name, listener] of Object.entries(listeners))
    element.addEventListener(name, listener, { passive: false });
}
