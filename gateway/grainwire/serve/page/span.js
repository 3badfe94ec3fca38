// The span of time that all charts show, and its controls.

import { el, refresh } from "./dom.js";
import { moment, zone } from "./format.js";
import { now } from "./live.js";
import { LAST_MS, PeriodFields } from "./period.js";

const MINUTE = 60000;
export const DAY = 1440 * MINUTE;
const SHORTEST = 100;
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
  isSliding = false; // while a change only carries on the one before it, as a held key does

  constructor(length, end = null) {
    super();
    this.set(length, end);
  }

  get range() {
    const end = this.end ?? Math.round(now());
    return [Math.max(0, end - this.length), end];
  }

  /** `place` is a time that was typed or pinned, and its share of the width. A preset keeps it. */
  set(length, end = null, place = null) {
    this.length = Math.round(Math.min(Math.max(length, SHORTEST), LAST_MS));
    this.end = end == null ? null : Math.round(Math.min(Math.max(end, this.length), LAST_MS));
    this.place = place;
    this.dispatchEvent(new Event("change"));
  }

  /** Another length, at the same place in time. */
  resize(length) {
    if (!this.place && this.end == null) return this.set(length);
    const [ms, share] = this.place ?? [this.end - this.length / 2, 0.5];
    this.moveTo(length, ms + length * (1 - share), [ms, share]);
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

  moveTo(length, end, place = null) {
    const isAhead = this.end - this.length > now();
    this.set(length, !isAhead && end >= now() - 50 ? null : end, place);
  }
}

export function spanText([since, until]) {
  const length = until - since < 10000 ? 23 : until - since < DAY ? 19 : 16;
  const [from, to] = [moment(since, length), moment(until, length)];
  return `${from} to ${from.slice(0, 10) === to.slice(0, 10) ? to.slice(11) : to}`;
}

export function spanControls(span, showAll, signal) {
  const button = (text, onclick, label) =>
    el("button", { type: "button", onclick, "aria-label": label, title: label }, text);
  const presets = [...PRESETS].map(([name, length]) => button(name, () => span.resize(length)));
  const follow = button("Live", () => span.set(span.length, span.end == null ? now() : null));
  const shown = el("span.muted.shown");

  function draw() {
    const following = span.end == null;
    for (const one of presets) one.ariaPressed = PRESETS.get(one.textContent) === span.length;
    follow.ariaPressed = following;
    refresh(shown, following ? `Up to now, in ${zone}` : `${spanText(span.range)}, ${zone}`);
  }

  span.addEventListener("change", draw, { signal });
  draw();
  const bar = el(
    "div.controls.span",
    el(
      "div.group.presets",
      { role: "group", "aria-label": "Span" },
      presets,
      button("All", showAll),
    ),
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
  // The bar is sticky, and whatever takes the focus is scrolled clear of it.
  const measured = new ResizeObserver(() =>
    document.documentElement.style.setProperty("--span-bar", `${bar.offsetHeight}px`),
  );
  measured.observe(bar);
  signal.addEventListener("abort", () => measured.disconnect());
  return bar;
}

export function typedSpan(span, signal) {
  const fields = new PeriodFields("now");
  const draw = () => fields.show(...(span.end == null ? [null, null] : span.range));

  function onsubmit(event) {
    event.preventDefault();
    const ends = fields.read();
    if (!ends) return;
    const [since, until] = ends;
    if (since == null) return span.set(span.length, until);
    const end = until ?? (since < now() ? null : since + span.length);
    span.set((end ?? now()) - since, end, [since, 0]);
  }

  span.addEventListener("change", draw, { signal });
  draw();
  return el("form.controls.period", { onsubmit }, fields.elements, el("button", "Show"));
}
