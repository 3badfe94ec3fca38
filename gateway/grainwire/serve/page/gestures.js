// Moving through time on a chart: by mouse, finger, wheel or keys.

import { el } from "./dom.js";

const KEYS = new Map([
  ["ArrowLeft", (span) => span.pan(-0.25)],
  ["ArrowRight", (span) => span.pan(0.25)],
  ["+", (span) => span.zoom(0.5)],
  ["=", (span) => span.zoom(0.5)],
  ["-", (span) => span.zoom(2)],
  ["End", (span) => span.set(span.length)],
]);
const DRAG_PX = 8;

/** `onPoint` is given the time of a tap. */
export function addGestures(element, span, onPoint) {
  const selection = el("div.selection", { hidden: true });
  element.append(selection);
  let from = null;

  function share(clientX) {
    const { left, width } = (element.querySelector(".u-over") ?? element).getBoundingClientRect();
    return Math.min(Math.max((clientX - left) / width, 0), 1);
  }
  const timeAt = (clientX) => span.range[0] + share(clientX) * span.length;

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
      if (selection.hidden) onPoint(until);
      else span.set(until - since, until);
      listeners.pointercancel();
    },
    pointercancel() {
      from = null;
      selection.hidden = true;
    },
    dblclick(event) {
      span.zoom(4, share(event.clientX));
    },
    wheel(event) {
      if (!(event.ctrlKey || event.metaKey)) return; // a plain wheel scrolls the page
      event.preventDefault();
      span.zoom(Math.exp(Math.max(-50, Math.min(50, event.deltaY)) / 100), share(event.clientX));
    },
    keydown(event) {
      if (!KEYS.has(event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      KEYS.get(event.key)(span);
    },
  };
  for (const [name, listener] of Object.entries(listeners))
    element.addEventListener(name, listener, { passive: false });
}
