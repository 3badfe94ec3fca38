// What the robot remembers, where it saw it: by frame, time and words.

import { get } from "./api.js";
import { el, refresh } from "./dom.js";
import { clipped, iso, moment, number, plural, whole } from "./format.js";
import { Ground, KINDS } from "./ground.js";
import { now } from "./live.js";
import { load } from "./load.js";
import { field, grainLink, heading, nothing, select } from "./parts.js";
import { href, remember } from "./route.js";

const REFRESH_MS = 10000;
const LISTED = 100;
const RECENT = [
  ["Any time", null],
  ["Hour", 3600000],
  ["Day", 86400000],
  ["Week", 604800000],
];
const EMPTY =
  "Observations from `SpatioTemporalMemory` appear here, and boards that were enrolled with `--pose X,Y,Z`.";

/** A date, and a time that may be left out: then the day counts whole. */
function timeField(label, isEnd, onchange) {
  const date = el("input", { type: "date", min: "1970-01-01", max: "2105-12-31", onchange });
  const time = el("input", {
    type: "time",
    "aria-label": `Time, ${label.toLowerCase()}`,
    onchange,
  });
  return {
    element: el("div.when", field(label, date), time),
    get() {
      if (!date.value || !date.validity.valid) return null;
      const at = new Date(`${date.value}T${time.value || "00:00"}`);
      return iso(isEnd && !time.value ? at.setDate(at.getDate() + 1) : +at);
    },
    set(given) {
      const ms = Date.parse(given);
      const isMidnight = moment(ms).endsWith("00:00:00");
      date.value = ms ? moment(isEnd && isMidnight ? ms - 1 : ms, 10) : "";
      time.value = ms && !isMidnight ? moment(ms, 16).slice(11) : "";
    },
  };
}

function item(thing, ground) {
  const where = `${number(+thing.x.toFixed(2))}, ${number(+thing.y.toFixed(2))} m`;
  const light = () => ground.light(thing);
  const onclick = () => ground.choose(thing);
  return el(
    "li",
    { key: `${thing.address} ${thing.text}`, onpointerover: light, onfocusin: light },
    el("p", clipped(thing.text, 240)),
    el(
      "p.muted",
      `${thing.kind} · `,
      thing.layer && thing.layer !== "default" && `${thing.layer} · `,
      el("button.link", { onclick, title: "Show it on the map" }, where),
    ),
    el(
      "p.muted",
      moment(thing.time_ms),
      thing.address && [" · ", grainLink(thing.address, "Inspect")],
    ),
  );
}

function summary({ things, total, truncated, is_total_exact, frame, elsewhere }, asked) {
  const all = `${whole(total)}${is_total_exact ? "" : " or more"}`;
  const some = asked.search
    ? `The best ${things.length} of ${all} results`
    : `${whole(things.length)} of ${all} things, the newest among them,`;
  const count = truncated ? some : plural(things.length, asked.search ? "result" : "thing");
  const others = elsewhere.map((name, at) => [
    at > 0 && ", ",
    el("a", { href: href("map", { ...asked, frame: name }) }, name),
  ]);
  return [
    `${things.length ? count : "Nothing matches"} in frame “${frame}”.`,
    !asked.search && things.length > LISTED && ` The newest ${LISTED} are listed.`,
    others.length > 0 && [" There are matches in ", others, "."],
  ];
}

function numbers(text, count) {
  const found = text?.split(",").map(Number);
  return found?.length === count && found.every(Number.isFinite) ? found : null;
}

export function show(view, { settings }, signal) {
  const { search, since, until, frame } = settings;
  const asked = { search, since, until, frame };
  const words = el("input", {
    type: "search",
    value: search,
    maxlength: 512,
    oninput: () => words.value || change({ search: null }),
  });
  const from = timeField("From", false, () => change({ since: from.get() }));
  const to = timeField("To", true, () => change({ until: to.get() }));
  const [frames, empty, list] = [el("div"), el("div"), el("ul.things")];
  const count = el("p.muted", { "aria-live": "polite" });
  const chosen = el("section.chosen", { "aria-label": "Chosen", hidden: true });
  const ground = new Ground(numbers(settings.at, 3), numbers(settings.chosen, 2), signal);
  const legend = el("p.legend");
  const atlas = el(
    "div.atlas",
    { hidden: true },
    el("div.card", ground.element, legend),
    el("div.card.found", count, list),
  );
  let mustFit = !ground.centre;
  let saving;

  /** A view that is about to be fitted anew is left out, or a reload would look past the results. */
  function save() {
    const at = mustFit ? null : [...ground.centre, ground.scale].map((one) => +one.toPrecision(9));
    if (!signal.aborted) remember("map", { ...asked, at, chosen: ground.spot });
  }

  function showChosen() {
    const here = ground.chosen;
    const close = el("button.link", { onclick: () => ground.choose(null) }, "Close");
    const rows = here.slice(0, LISTED).map((thing) => item(thing, ground));
    const title = el("div.title", el("b", `${plural(here.length, "thing")} here`), close);
    chosen.hidden = !here.length;
    chosen.classList.toggle("above", ground.isSpotLow);
    refresh(chosen, here.length > 0 && [title, el("ul.things", rows)]);
  }

  async function draw(turn) {
    const found = await get("map", asked, turn);
    const { things, path } = found;
    if (!asked.search) things.sort((a, b) => b.time_ms - a.time_ms);
    const isAsked = Object.values(asked).some(Boolean);
    atlas.hidden = found.frames.length < 2 && !things.length && !path.length && !isAsked;
    refresh(empty, atlas.hidden && nothing("Nothing has a position yet", EMPTY));
    const names = found.frames.map((name) => [name, name]);
    const chooser = select(names, found.frame, (name) => change({ frame: name }));
    refresh(frames, names.length > 1 && field("Frame", chooser));
    refresh(count, summary(found, asked));
    const keys = [...KINDS, ...(path.length ? ["path"] : [])];
    refresh(
      legend,
      keys.map((kind) => el(`span.key.${kind}`, kind)),
    );
    refresh(
      list,
      things.slice(0, LISTED).map((thing) => item(thing, ground)),
    );
    ground.show(things, path);
    if (mustFit) ground.fit(!asked.search);
    mustFit = !ground.centre;
    showChosen();
  }

  /** What is asked for anew is brought into view. */
  function change(more) {
    Object.assign(asked, { search: words.value.trim() || null }, more);
    mustFit = true;
    ground.choose(null);
    loading.again();
  }

  const recent = RECENT.map(([name, length]) => {
    const onclick = () => {
      from.set(length && iso(now() - length));
      to.set(null);
      change({ since: from.get(), until: null });
    };
    return el("button", { type: "button", onclick }, name);
  });
  const onsubmit = (event) => {
    event.preventDefault();
    change();
  };
  ground.addEventListener("moved", () => {
    showChosen();
    clearTimeout(saving); // Safari allows few changes of address a second
    saving = setTimeout(save, 200);
  });
  ground.addEventListener("chosen", () => {
    showChosen();
    save();
    chosen.scrollIntoView({ block: "nearest" });
  });
  from.set(since);
  to.set(until);
  ground.element.append(chosen);
  view.append(
    heading(
      "Map",
      "What the robot remembers, where it saw it.",
      el("form.controls", { onsubmit }, field("Search the memory", words), el("button", "Search")),
    ),
    el("div.controls", el("div.group", recent), from.element, to.element, frames),
    empty,
    atlas,
  );
  const loading = load(atlas, signal, draw, REFRESH_MS);
  return loading.first;
}
