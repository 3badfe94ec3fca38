// Finding a grain: the newest, by words, or by its address.

import { get } from "./api.js";
import { el, refresh } from "./dom.js";
import { clipped, gist, moment, plural, whole } from "./format.js";
import { inspect } from "./inspector.js";
import { load } from "./load.js";
import { field, grainLink, heading, nothing, row, select, table } from "./parts.js";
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
const ABOUT = "Everything in the store, each under the hash of its bytes.";
const NO_WORDS =
  "None has all those words, or such an address. Boards' readings are found in Charts, not by words.";
const NONE_KEPT =
  "None is stored. Where readings have been pruned, only hourly summaries remain, which Charts shows.";
const NONE_OF_TYPE = "None has that type.";
const NONE_YET = "Readings, memories and goals appear here as they are stored.";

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
  const find = (type) => go("grains", { ...filters, type, search: input.value.trim() || null });
  const onsubmit = (event) => {
    event.preventDefault();
    find(filters.type);
  };
  const types = [
    ["", "Any type"],
    ...[...new Set([...TYPES, filters.type])].filter(Boolean).map((type) => [type, type]),
  ];
  return el(
    "form.controls",
    { onsubmit },
    field("Words, or an address", input),
    field(
      "Type",
      select(types, filters.type ?? "", (chosen) => find(chosen || null)),
    ),
    el("button", "Find"),
  );
}

/** The whole address, if the words are one or its start. Digits that start none are only words. */
async function addressIn(words, signal) {
  const [start] = words?.match(/\b[0-9a-f]{64}$|^[0-9a-f]{8,64}$/i) ?? [];
  try {
    return start && (await get(`grains/${start}`, {}, signal)).content_address;
  } catch (error) {
    if (error.status !== 404) throw error;
  }
}

function listing({ results, total, next_cursor }, filters, showMore) {
  const { search, type, device, observer, since, until } = filters;
  const time = (text) => (Date.parse(text) ? moment(Date.parse(text)) : text);
  const narrowed = [
    (device || observer) && `of ${[device, observer].filter(Boolean).join(" / ")}`,
    since && `from ${time(since)}`,
    until && `to ${time(until)}`,
  ].filter(Boolean);
  const all = el("a", { href: href("grains") }, "Show all");
  if (!total) {
    const why = search ? NO_WORDS : narrowed.length ? NONE_KEPT : type ? NONE_OF_TYPE : NONE_YET;
    return nothing(["No grains", ...narrowed].join(" "), why, why !== NONE_YET && el("p", all));
  }
  const some = next_cursor && `The ${search ? "best" : "newest"} ${whole(results.length)} of `;
  const count = [plural(total, "grain"), ...narrowed].join(" ");
  return [
    el("p.muted", some, count, narrowed.length > 0 && [" · ", all]),
    el("div.card.listing", table(["Time", "From", "Says", "Address"], results.map(line))),
    next_cursor && el("div", el("button", { onclick: showMore }, "Show more")),
  ];
}

export function show(view, { detail, settings, kept }, signal) {
  if (detail) return inspect(view, detail, signal);
  const { search, type, device, observer, since, until } = settings;
  const filters = { search, type, device, observer, since, until };
  const body = el("div.stack");
  view.append(heading("Grains", ABOUT, finder(filters)), body);
  const open = (address) => location.replace(href(`grains/${address}`));
  let wanted = kept.found?.results.length ?? 1;

  // The rows are kept with this step of the history, so that Back finds them as they were.
  async function draw(turn) {
    const address = !kept.found && (await addressIn(search, turn));
    if (address) return open(address);
    const { results = [], next_cursor: cursor } = kept.found ?? {};
    if (!kept.found || (cursor && results.length < wanted)) {
      const page = await get("grains", { ...filters, order: "newest", limit: PAGE, cursor }, turn);
      if (page.total === 1 && since && !search && !type)
        return open(page.results[0].content_address);
      kept.found = { ...page, results: [...results, ...page.results] };
    }
    refresh(body, listing(kept.found, filters, showMore));
  }

  function showMore() {
    wanted = kept.found.results.length + 1;
    loading.again();
  }
  const loading = load(body, signal, draw);
  return loading.first;
}
