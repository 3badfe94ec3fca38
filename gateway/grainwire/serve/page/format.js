// Numbers, times and readings as people read them. Times are in the browser's zone.

const UNITS = [
  ["y", 31557600],
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];
const NUMBER = new Intl.NumberFormat("en", { maximumSignificantDigits: 15 });

export const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;

export const whole = (count) => count.toLocaleString("en");

export const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export function number(value) {
  const size = Math.abs(value);
  return size >= 1e15 || (size && size < 1e-9) ? value.toExponential(3) : NUMBER.format(value);
}

export function duration(ms) {
  const [unit, seconds] = UNITS.find(([, size]) => ms >= size * 1000) ?? UNITS.at(-1);
  return `${Math.floor(Math.max(0, ms) / 1000 / seconds)} ${unit}`;
}

export const ago = (ms, now) => (now - ms < 2000 ? "just now" : `${duration(now - ms)} ago`);

/** 2026-01-15 10:00:00, cut to `length` characters: 23 keeps the milliseconds. */
export function moment(ms, length = 19) {
  const local = new Date(ms - new Date(ms).getTimezoneOffset() * 60000);
  return Number.isNaN(+local) ? String(ms) : local.toISOString().replace("T", " ").slice(0, length);
}

export const iso = (ms) =>
  ms == null ? null : new Date(Math.max(0, Math.round(ms))).toISOString();

export const clipped = (text, length) =>
  text.length > length ? `${text.slice(0, length - 1)}…` : text;

/** The digits that the board recorded, by channel, with the unit. */
export function valueText(texts, unit) {
  const values = Object.entries(texts).map(([name, text]) =>
    name ? `${name}\u00a0${text}` : text,
  );
  return `${values.join(" · ")}\u00a0${unit ?? ""}`.trim();
}

const TELLING = ["description", "content", "conclusion", "name", "trigger", "tool_name"];

/** A line that tells one grain from another. */
export function gist(grain) {
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const { unit, ...context } = grain.context ?? {};
  if (grain.type === "observation" && ("gw:device" in context || "object" in grain)) {
    const channels = Object.entries(context).filter(([name]) => !name.startsWith("gw:"));
    const texts = "object" in grain ? [["", grain.object]] : channels;
    return valueText(Object.fromEntries(texts.map(([name, value]) => [name, text(value)])), unit);
  }
  const telling = TELLING.find((name) => grain[name]);
  if (telling) return text(grain[telling]);
  return (
    [grain.subject, grain.relation, grain.object].filter(Boolean).map(text).join(" ") || grain.type
  );
}
