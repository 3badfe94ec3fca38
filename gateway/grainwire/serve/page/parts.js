// Small pieces that several views show.

import { command } from "./command.js";
import { el } from "./dom.js";
import { href } from "./route.js";

const code = (text) =>
  el(
    "code",
    text.replace(/^grainwire (.+)/s, (_, words) => command(words)),
  );

/** Our own sentences, with `code` set apart. A `grainwire` command in them acts on this store. */
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? code(part) : part));

export const pill = (text, tone) => el(tone ? `span.pill.${tone}` : "span.pill", text);

export const heading = (title, about, ...controls) =>
  el("div.heading", el("div", el("h1", title), about && el("p.muted", about)), ...controls);

export const nothing = (title, text, ...more) =>
  el("section.card.nothing", el("h2", title), el("p.muted", prose(text)), ...more);

export const grainLink = (address, text) =>
  el(
    text ? "a" : "a.mono",
    { href: href(`grains/${encodeURIComponent(address)}`) },
    text ?? address.slice(0, 12),
  );

export const notice = ({ level, text, action }) =>
  el(`div.notice.${level}`, el("p", prose(text)), action && el("p.muted", prose(action)));

export const failure = (error) =>
  el("div.notice.problem", { role: "alert" }, el("p", prose(error.message)));

/** Pairs of a name and a value. Those with no value are left out. */
export const facts = (pairs) =>
  el(
    "dl.facts",
    pairs.map(([name, value]) => value != null && el("div", el("dt", name), el("dd", value))),
  );

export const field = (label, control) =>
  el("label.field", el("span", label), Object.assign(control, { name: label }));

export const section = (title, ...parts) =>
  el("section.card", { key: title, "aria-label": title }, el("h2", title), parts);

/** `submit` gets the fields' values in order. If it gives an answer, they return to their defaults. */
export function form(submit, ...parts) {
  async function onsubmit(event) {
    event.preventDefault();
    if (await submit([...new FormData(event.target).values()])) event.target.reset();
  }
  return el("form.controls", { onsubmit }, parts);
}

export function select(choices, chosen, onchange) {
  const options = choices.map(([value, text]) =>
    el("option", { value, selected: value === chosen }, text),
  );
  return el("select", { onchange: (event) => onchange(event.target.value) }, options);
}

export function table(headings, rows) {
  const head = el(
    "thead",
    el(
      "tr",
      headings.map((name) => el("th", { scope: "col" }, name)),
    ),
  );
  return el("table", head, el("tbody", rows));
}

/** `key` is the record's identity, for `refresh`. */
export const row = (key, ...cells) =>
  el(
    "tr",
    { key },
    cells.map((cell) => el("td", cell)),
  );
