// What the robot remembers, where it saw it: by frame, time and words.

import { get } from "./api.js";
import { el, refresh, replace } from "./dom.js";
import { clipped, iso, moment, number, plural, whole } from "./format.js";
import { Ground, KINDS } from "./ground.js";
import { now } from "./live.js";
import { load } from "./load.js";
import { failure, field, grainLink, heading, nothing, select } from "./parts.js";
import { remember } from "./route.js";

const LISTED = 100;
const RECENT = [
  ["Any time", null],
  ["Hour", 3600000],
  ["Day", 86400000],
  ["Week", 604800000],
];
const EMPTY =
  "Observations from `SpatioTemporalMemory` appear here, and boards that were enrolled with `--pose X,Y,Z`.";

function item(thing, place) {
  const where = `${number(+thing.x.toFixed(2))}, ${number(+thing.y.toFixed(2))} m`;
  const about = [thing.kind, thing.layer !== "default" && thing.layer, where]
    .filter(Boolean)
    .join(" · ");
  const link = thing.address && grainLink(thing.address, "Inspect");
  return el(
    "li",
    { "data-place": place },
    el("p", clipped(thing.text, 240)),
    el("p.muted", about),
    el("p.muted", moment(thing.time_ms), link && " · ", link),
  );
}

export function show(view, { settings }, signal) {
  const { search, since, until, frame } = settings;
  const asked = { search, since, until, frame };
  const local = (time) => (Date.parse(time) ? moment(Date.parse(time), 16).replace(" ", "T") : "");
  const words = el("input", {
    type: "search",
    value: search,
    maxlength: 512,
    oninput: () => words.value || change(),
  });
  const [from, to] = [since, until].map((time) =>
    el("input", { type: "datetime-local", value: local(time), onchange: () => change() }),
  );
  const [frames, count, list, trouble] = [
    el("span"),
    el("p.muted", { role: "status" }),
    el("ul.things"),
    el("div"),
  ];
  const ground = new Ground(choose, signal);
  const legend = el(
    "p.legend",
    KINDS.map((kind) => el(`span.key.${kind}`, kind)),
  );
  const body = el(
    "div.atlas",
    { hidden: true },
    el("div.card", ground.element, legend),
    el("div.card.found", count, list),
  );
  let things = [];
  let chosen = null;
  let turn = 0;

  function choose(thing) {
    chosen = thing;
    showList();
    list.scrollTop = 0;
  }

  function showList() {
    const places = [...things.keys()].slice(0, LISTED);
    const picked = things.findIndex(
      (thing) => chosen && thing.address === chosen.address && thing.text === chosen.text,
    );
    const rows = [...new Set(picked < 0 ? places : [picked, ...places])].map((place) =>
      item(things[place], place),
    );
    if (picked >= 0) rows[0].className = "chosen";
    refresh(list, rows);
    ground.light(things[picked]);
  }

  async function draw(refit) {
    const mine = ++turn;
    const found = await get("map", asked, signal);
    if (mine !== turn) return;
    things = asked.search
      ? found.things
      : found.things.sort((a, b) => (b.time_ms ?? 0) - (a.time_ms ?? 0));
    const isEmpty =
      found.frames.length < 2 && !things.length && !Object.values(asked).some(Boolean);
    body.hidden = isEmpty;
    replace(trouble, isEmpty && nothing("Nothing has a position yet", EMPTY));
    const chooser = select(
      found.frames.map((name) => [name, name]),
      found.frame,
      (name) => change({ frame: name }),
    );
    refresh(frames, found.frames.length > 1 && field("Frame", chooser));
    const rest = ` in frame “${found.frame}”${found.truncated ? `, spread over all ${whole(found.total)}` : ""}`;
    refresh(
      count,
      things.length
        ? plural(things.length, asked.search ? "result" : "thing") + rest
        : "Nothing matches.",
    );
    ground.show(things, found.path ?? [], refit);
    showList();
  }

  function change(more = {}) {
    const time = (input) => (input.value ? iso(Date.parse(input.value)) : null);
    Object.assign(
      asked,
      { search: words.value.trim() || null, since: time(from), until: time(to) },
      more,
    );
    remember("map", asked);
    draw("frame" in more).catch((error) => signal.aborted || replace(trouble, failure(error)));
  }

  const recent = RECENT.map(([name, length]) => {
    const onclick = () => {
      [from.value, to.value] = [length ? local(iso(now() - length)) : "", ""];
      change();
    };
    return el("button", { type: "button", onclick }, name);
  });
  const onsubmit = (event) => {
    event.preventDefault();
    change();
  };
  for (const name of ["pointerover", "focusin"]) {
    list.addEventListener(name, ({ target }) =>
      ground.light(things[target.closest("li")?.dataset.place]),
    );
  }
  view.append(
    heading(
      "Map",
      "What the robot remembers, where it saw it.",
      el("form.controls", { onsubmit }, field("Search the memory", words), el("button", "Search")),
    ),
    el("div.controls", el("div.group", recent), field("From", from), field("To", to), frames),
    trouble,
    body,
  );
  return load(body, signal, () => draw(false), 10000).first;
}
