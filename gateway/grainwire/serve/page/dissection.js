// A grain's fields beside the bytes that hold them.

import { el } from "./dom.js";
import { clipped, moment, plural } from "./format.js";
import { grainLink, pill } from "./parts.js";

const HEADER_PARTS = 5;
const TIMES = new Set(["created_at", "timestamp_ms", "valid_from", "valid_to"]);

const pairs = (hex) => hex.match(/../g) ?? [];

function shown(value, name) {
  if (value instanceof Node) return value;
  if (Array.isArray(value)) return value.map((item) => el("div", shown(item)));
  if (value && typeof value === "object") return fields(value);
  if (TIMES.has(name) && typeof value === "number")
    return [`${value} `, el("time.muted", moment(value, 23))];
  return /^[0-9a-f]{64}$/.test(value)
    ? el("span.mono", grainLink(value, value))
    : clipped(String(value), 4000);
}

/** With `before`, what differs from it is marked. */
export function fields(grain, before) {
  const entry = ([name, value]) => {
    const nested = before && value?.constructor === Object;
    const isNew = before && !nested && JSON.stringify(value) !== JSON.stringify(before[name]);
    const content = nested ? fields(value, before[name] ?? {}) : shown(value, name);
    return el(
      isNew ? "div.added" : "div",
      { "data-part": name },
      el("dt", name),
      el("dd", content),
    );
  };
  return el("dl.fields", Object.entries(grain).map(entry));
}

/** The bytes beside the fields. Pointing at either lights the other. */
export function dissection({ bytes, size, parts, grain }, before) {
  const rest = pairs(bytes);
  const runs = parts.map(({ name, size: length }, at) => {
    const run = rest.splice(0, length).join(" ");
    return (
      run && [
        el(
          at < HEADER_PARTS ? "span.header" : at % 2 ? "span" : "span.odd",
          { "data-part": name, title: name },
          run,
        ),
        " ",
      ]
    );
  });
  const cut =
    size > bytes.length / 2 &&
    el("p.muted", `The first ${plural(bytes.length / 2, "byte")} of ${size}.`);
  const onpointerover = ({ target, currentTarget }) => {
    const all = [
      ...currentTarget.querySelectorAll(".hex > [data-part], .dissection > .fields > div"),
    ];
    const name = all.find((one) => one.contains(target))?.dataset.part;
    for (const one of all) one.classList.toggle("lit", one.dataset.part === name);
  };
  const key = el(
    "p.muted",
    "The first nine bytes are the header: version, flags, type, namespace and time.",
  );
  return el(
    "div.dissection",
    { onpointerover },
    fields(grain, before),
    el("div", el("p.hex", runs), cut, key),
  );
}

/** The browser's own check, where it may hash: on loopback, or over HTTPS. */
export async function hashCheck({ bytes, size, content_address }) {
  if (!crypto.subtle || size > bytes.length / 2) return null;
  const digest = await crypto.subtle.digest(
    "SHA-256",
    Uint8Array.from(pairs(bytes), (pair) => parseInt(pair, 16)),
  );
  const hex = [...new Uint8Array(digest)]
    .map((byte) => byte.toString(16).padStart(2, "0"))
    .join("");
  return hex === content_address
    ? pill("Hash checked in this browser", "good")
    : pill("The bytes do not match the address", "problem");
}
