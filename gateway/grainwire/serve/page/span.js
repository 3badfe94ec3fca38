// The span of time that all charts show, and its controls.

import { el, refresh } from "./dom.js";
import { moment, zone } from "./format.js";
import { now } from "./live.js";

const MINUTE = 60000;
const DAY = 1440 * MINUTE;
const SHORTEST = 100;
const LAST = 2 ** 32 * 1000;
export const PRESETS = new Map([
  ["1 min", MINUTE],
  ["10 min", 10 * MINUTE],
  ["Hour", 60 * MINUTE],
  ["Day", DAY],
  ["Week", 7 * DAY],
  ["Month", 30 * DAY],
  ["Year", 365 * DAY],
]);

/** With no fixed end it follows the present. Raises "change". */
export class Span extends EventTarget {
  constructor(length, end = null) {
    super();
    this.set(length, end);
  }

  get range() {
    const end = this.end ?? now();
    return [end - this.length, end];
  }

  set(length, end = null) {
    this.length = Math.round(Math.min(Math.max(length, SHORTEST), LAST));
    this.end = end == null ? null : Math.round(Math.min(Math.max(end, 0), LAST));
    this.dispatchEvent(new Event("change"));
  }

  /** `at` is the share of the width that stays where it is. */
  zoom(factor, at = this.end == null ? 1 : 0.5) {
    const [, end] = this.range;
    const length = Math.max(this.length * factor, SHORTEST);
    this.moveTo(length, end + (length - this.length) * (1 - at));
  }

  pan(share) {
    this.moveTo(this.length, this.range[1] + this.length * share);
  }

  moveTo(length, end) {
    const isAhead = this.end > now();
    this.set(length, !isAhead && end >= now() - 50 ? null : end);
  }
}

export function spanControls(span, showAll, signal) {
  const button = (text, onclick, label) =>
    el("button", { type: "button", onclick, "aria-label": label, title: label }, text);
  const presets = [...PRESETS].map(([name, length]) => button(name, () => span.set(length)));
  const follow = button("Live", () => span.set(span.length, span.end == null ? now() : null));
  const shown = el("span.muted.shown");

  function draw() {
    const following = span.end == null;
    for (const one of presets)
      one.ariaPressed = following && PRESETS.get(one.textContent) === span.length;
    follow.ariaPressed = following;
    const [since, until] = span.range.map((ms) =>
      moment(ms, span.length < 10000 ? 23 : span.length < DAY ? 19 : 16),
    );
    const sameDay = since.slice(0, 10) === until.slice(0, 10);
    refresh(
      shown,
      following
        ? `Up to now, in ${zone}`
        : `${since} to ${sameDay ? until.slice(11) : until}, ${zone}`,
    );
  }

  span.addEventListener("change", draw, { signal });
  draw();
  return el(
    "div.controls.span",
    el("div.group", { role: "group", "aria-label": "Span" }, presets, button("All", showAll)),
    el(
      "div.group",
      { role: "group", "aria-label": "Move" },
      button("‹", () => span.pan(-0.5), "Earlier"),
      button("−", () => span.zoom(2), "Zoom out"),
      button("+", () => span.zoom(0.5), "Zoom in"),
      button("›", () => span.pan(0.5), "Later"),
      follow,
    ),
    shown,
  );
}
