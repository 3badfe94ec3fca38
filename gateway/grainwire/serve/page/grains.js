// Finding a grain: the newest, by words, or by its address.

import { get } from "./api.js";
import { el, replace } from "./dom.js";
import { clipped, gist, moment, plural } from "./format.js";
import { inspect } from "./inspector.js";
import { failure, field, grainLink, heading, nothing, row, select, table } from "./parts.js";
import { go, href } from "./route.js";

const TYPES = [
  "observation",
  "fact",
  "event",
  "goal",
  "state",
  "workflow",
  "tool",
  "reasoning",
  "consensus",
  "consent",
  "skill",
  "recommendation",
  "trigger",
];
const PAGE = 50;

function line({ content_address, grain }) {
  const source = [grain.context?.["gw:device"], grain.observer_id].filter(Boolean).join(" / ");
  return row(
    content_address,
    moment(grain.created_at, 23),
    clipped(source || grain.type, 60),
    grainLink(content_address, clipped(gist(grain), 120)),
    el("span.mono.muted", content_address.slice(0, 12)),
  );
}

function finder(filters) {
  const input = el("input", { type: "search", value: filters.search, maxlength: 512 });
  const onsubmit = (event) => {
    event.preventDefault();
    const words = input.value.trim();
    const [address] = words.match(/\b[0-9a-f]{64}$/i) ?? [];
    if (address) go(`grains/${address.toLowerCase()}`);
    else go("grains", { ...filters, search: words || null });
  };
  const types = [["", "Any type"], ...TYPES.map((type) => [type, type])];
  const type = select(types, filters.type ?? "", (chosen) =>
    go("grains", { ...filters, type: chosen || null }),
  );
  return el(
    "form.controls",
    { onsubmit },
    field("Words, or an address", input),
    field("Type", type),
    el("button", "Find"),
  );
}

export async function show(view, route, signal) {
  if (route.detail) return inspect(view, route.detail, signal);
  const { search, type, device, observer, since, until } = route.settings;
  const filters = { search, type, device, observer, since, until };
  const page = (cursor) =>
    get("grains", { ...filters, order: "newest", limit: PAGE, cursor }, signal);
  view.append(
    heading(
      "Grains",
      "Everything in the store, each under the hash of its bytes.",
      finder(filters),
    ),
  );
  const first = await page();
  if (first.total === 1 && since)
    return location.replace(href(`grains/${first.results[0].content_address}`));

  const times = [
    since && `from ${moment(Date.parse(since))}`,
    until && `to ${moment(Date.parse(until))}`,
  ];
  const narrowed = [device, observer, ...times].filter(Boolean).join(" ");
  const clear = narrowed && [` of ${narrowed} · `, el("a", { href: href("grains") }, "Show all")];
  if (!first.total) {
    const why = search
      ? "No grain has all those words. Boards' readings are found in Charts, not by words."
      : "Readings, memories and goals appear here as they are stored.";
    return view.append(nothing("No grains", why, narrowed && el("p", clear.at(-1))));
  }
  const rows = table(["Time", "From", "Says", "Address"], []);
  const more = el("div");
  function add({ results, next_cursor }) {
    rows.tBodies[0].append(...results.map(line));
    const onclick = (event) => {
      event.target.disabled = true;
      page(next_cursor).then(add, (error) => replace(more, failure(error)));
    };
    replace(more, next_cursor && el("button", { onclick }, "Show more"));
  }
  add(first);
  view.append(
    el("p.muted", plural(first.total, "grain"), clear),
    el("div.card.listing", rows),
    more,
  );
}
