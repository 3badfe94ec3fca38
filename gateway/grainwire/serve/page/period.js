// The fields From and To, in which times are typed in the browser's zone.

import { el } from "./dom.js";
import { moment } from "./format.js";
import { field } from "./parts.js";

export const LAST_MS = 2 ** 32 * 1000; // a grain's header holds no later time
const FORM =
  /^(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?)(?:[ T,]+(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,3}))?)?)?)?)?$/i;

/** The start and the end of a year, a month or a day. A time of day is both. Null for no time. */
function typedPeriod(text) {
  const [, ...parts] = FORM.exec(text.normalize("NFKC").trim()) ?? [];
  const given = parts.filter(Boolean).map((part, at) => +(at === 6 ? part.padEnd(3, "0") : part));
  const date = ([year, month = 1, day = 1, ...clock]) => new Date(year, month - 1, day, ...clock);
  const start = date(given);
  const read = [start.getFullYear(), start.getMonth() + 1, start.getDate()];
  const isReal = given.every((part, at) => (at < 3 ? part === read[at] : at > 5 || part < 60));
  if (!(isReal && given[0] >= 1970 && start < LAST_MS)) return null;
  const end = given.length > 3 ? start : date([...given.slice(0, -1), given.at(-1) + 1]);
  return [+start, +end];
}

class TimeField {
  constructor(label, placeholder) {
    const oninput = () => this.input.setCustomValidity("");
    const plain = { autocomplete: "off", spellcheck: "false" };
    this.input = el("input.time", { placeholder, oninput, ...plain });
    this.element = field(label, this.input);
    this.show(null);
  }

  show(ms, length) {
    this.ms = ms;
    this.text = this.input.value = ms == null ? "" : moment(ms, length);
    this.input.setCustomValidity("");
  }

  get isTyped() {
    return this.input.value !== this.text;
  }

  /** What was not typed keeps its exact time, which its text may round. */
  get period() {
    if (!this.isTyped) return [this.ms, this.ms];
    return this.input.value.trim() ? typedPeriod(this.input.value) : [null, null];
  }

  refuse(why) {
    this.input.setCustomValidity(why);
    this.input.reportValidity();
    return null;
  }
}

export class PeriodFields {
  /** `open` says what an empty To means. */
  constructor(open) {
    this.from = new TimeField("From", "YYYY-MM-DD hh:mm");
    this.to = new TimeField("To", open);
    this.elements = [this.from.element, this.to.element];
  }

  show(since, until) {
    const length = until - since < 10000 ? 23 : 19;
    this.from.show(since, length);
    this.to.show(until, length);
  }

  /** Both ends, where an empty one is null; or null, once the field at fault has said why. */
  read() {
    const [from, to] = [this.from.period, this.to.period];
    if (!(from && to))
      return (from ? this.to : this.from).refuse(
        "Type a date from 1970 to 2105, such as 2015-03-07 or 2015-03-07 14:30.",
      );
    if (from[0] == null || to[1] == null || from[0] < to[1]) return [from[0], to[1]];
    // A date beyond the other end, which was left alone, means that date itself.
    const alone = this.to.isTyped ? !this.from.isTyped && to : from;
    return alone && alone[0] < alone[1] ? alone : this.to.refuse("To must be after From.");
  }
}
