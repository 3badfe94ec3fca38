// A board's commands and settings as controls, its software, and its log.

import { act, say } from "./actions.js";
import { get } from "./api.js";
import { quoted } from "./command.js";
import { el, refresh } from "./dom.js";
import { ago, moment } from "./format.js";
import { live, now } from "./live.js";
import { load } from "./load.js";
import { facts, field, form, grainLink, notice, pill, prose, section } from "./parts.js";

const EVERY_MS = 2000;
const LINES = 100;
const ALL_LINES = 1000; // that the gateway keeps
const TYPES = { bool: "true or false", int: "a whole number", float: "a number", str: "text" };
const OUTCOMES = {
  done: ["Done", "good"],
  failed: ["Failed", "problem"],
  "not delivered": ["Not delivered", "problem"],
  unknown: ["Outcome unknown", "warning"],
  waiting: ["Waiting for the board", "busy"],
};

function takes({ type, low, high }) {
  if (low != null && high != null) return `${low} to ${high}`;
  return low != null ? `at least ${low}` : high != null ? `at most ${high}` : TYPES[type];
}

/** A setting has a value. An argument has none, and left empty it is the board's own default. */
function control(name, terms, value) {
  const { type, low, high } = terms;
  const isSetting = value !== undefined;
  const option = (one) => el("option", { value: one, selected: one === `${value}` }, one);
  const step = type === "int" ? 1 : "any";
  const numeric = { type: "number", min: low, max: high, step, required: isSetting };
  return field(
    `${name} (${takes(terms)})`,
    type === "bool"
      ? el("select", !isSetting && option(""), ["true", "false"].map(option))
      : el("input", { value: `${value ?? ""}`, ...(type !== "str" && numeric) }),
  );
}

const parsed = ({ type }, text) =>
  type === "str" ? text : type === "bool" ? text === "true" : Number(text);

function outcomeLine({ outcome, result, reason, address, time_ms }) {
  return el(
    "p.outcome",
    pill(...OUTCOMES[outcome]),
    (reason ?? result) != null && el("span.mono", reason ?? JSON.stringify(result)),
    time_ms && el("span.muted", address ? grainLink(address, moment(time_ms)) : moment(time_ms)),
  );
}

/** `order` sends, and `outcomes` has how each control's last use ended. */
function commandForm({ order, outcomes }, name, declared) {
  const named = Object.entries(declared);
  const path = `commands/${name}`;
  function run(texts) {
    const given = named.map(([key, terms], at) => texts[at] && [key, parsed(terms, texts[at])]);
    let body = Object.fromEntries(given.filter(Boolean));
    try {
      if (!named.length) body = JSON.parse(texts[0].trim() || "{}");
    } catch {
      return say('Arguments are a JSON object, such as `{"seconds": 30}`.', "problem");
    }
    order(name, path, path, body); // what was typed stays, for the next run
  }
  const any = field("Arguments (JSON)", el("input", { placeholder: '{"seconds": 30}' }));
  return el(
    "li",
    { key: name },
    form(
      run,
      el("button", `Run ${name}`),
      named.map(([key, terms]) => control(key, terms)),
      !named.length && el("details", el("summary.muted", "With arguments"), any),
    ),
    outcomes.has(path) && outcomeLine(outcomes.get(path)),
  );
}

function settingForm({ order, outcomes }, name, terms) {
  const { value, wanted } = terms;
  const key = `settings/${name}`;
  const set = ([text]) => order(name, key, "settings", { [name]: parsed(terms, text) });
  const last = outcomes.get(key);
  const has = el("span.muted", "The board has ", el("b", JSON.stringify(value)));
  const button = el("button", { "aria-label": `Set ${name}` }, "Set");
  return el(
    "li",
    { key: name },
    form(set, control(name, terms, wanted ?? value), button),
    el("p.outcome", wanted != null && pill(...OUTCOMES.waiting), has),
    wanted == null && last && last.outcome !== "waiting" && outcomeLine(last),
  );
}

function updateState({ update, is_on_trial }) {
  if (is_on_trial) return el("p.outcome", pill("On trial", "busy"), "It must reach the gateway.");
  if (update.percent_sent != null) {
    const bar = el("progress", { max: 100, value: update.percent_sent, "aria-label": "Sent" });
    return el("p.outcome", pill("Sending", "busy"), bar, `${update.percent_sent}%`);
  }
  return outcomeLine(update);
}

function software(device, offered) {
  const { version } = device.health;
  const differs = version && version !== live.status.version;
  const how = `\`grainwire device update ${quoted(device.name)} --program main.py\` sends it a new program, and this gateway's grainlet.`;
  return section(
    "Software",
    facts([
      ["grainlet", version ?? "Not known yet"],
      ["The gateway has", differs ? live.status.version : null],
      ["Last update", offered.update || offered.is_on_trial ? updateState(offered) : null],
    ]),
    el("p.muted", prose(how)),
  );
}

function traceback({ time_ms, text }) {
  const when = `${moment(time_ms)}, ${ago(time_ms, now())}`;
  return section("Last traceback", el("p.muted", when), el("pre", { tabindex: 0 }, text));
}

function logSection(lines, showAll) {
  const line = ({ time_ms, kind, text }) =>
    el(
      "li",
      { key: `${time_ms} ${text}` },
      el("time.muted", moment(time_ms)),
      el(kind === "log" ? "span" : "span.flagged", kind === "log" ? text : `${kind}: ${text}`),
    );
  const listed = { tabindex: 0, "aria-label": "Lines, newest first" };
  return section(
    "Log",
    lines.length
      ? el("ol.log", listed, lines.map(line).reverse())
      : el("p.muted", prose("It has logged nothing. `node.log(...)` writes here.")),
    showAll && el("p", el("button.link", { onclick: showAll }, "Show earlier lines")),
  );
}

/** Keeps `place` filled for the board of this name. `find` gives its entry in the status. */
export function boardSections(place, name, find, signal) {
  const at = `devices/${encodeURIComponent(name)}`;
  const outcomes = new Map();
  let limit = LINES;

  async function order(title, key, path, body) {
    function done(answer) {
      outcomes.set(key, { ...answer, time_ms: now() });
      const [words, tone] = OUTCOMES[answer.outcome];
      if (tone === "busy") return [`${name} gets ${title} at its next contact.`, "note"];
      return [`${title} on ${name}: ${words.toLowerCase()}.`, tone];
    }
    // A board that is away gets a setting later, so there is no use in waiting for it.
    const settings = path === "settings" && !find().online ? { wait: 0 } : {};
    return act(`${at}/${path}`, { body, settings, done });
  }

  function controls(title, declared, makeForm) {
    const forms = Object.entries(declared).map((one) => makeForm({ order, outcomes }, ...one));
    return forms.length > 0 && section(title, el("ul.orders", forms));
  }

  async function work(turn) {
    const device = find();
    if (!device || device.revoked) return;
    const asked = [get(`${at}/controls`, {}, turn), get(`${at}/log`, { limit }, turn)];
    const [offered, { lines, last_crash }] = await Promise.all(asked);
    const sections = [
      controls("Commands", offered.commands, commandForm),
      controls("Settings", offered.settings, settingForm),
    ];
    const none = "Its program declares none. It does so with `node.command` and `node.setting`.";
    const stopped = "Its program has crashed, so it runs no command until it is updated or reset.";
    const relinking = "A change of its link or key waits for the board.";
    const showAll =
      lines.length === LINES && limit === LINES && (() => ((limit = ALL_LINES), again()));
    refresh(
      place,
      offered.is_stopped && notice({ level: "problem", text: stopped }),
      Object.keys(offered.wanted_link).length > 0 && notice({ level: "note", text: relinking }),
      sections.some(Boolean)
        ? sections
        : section("Commands and settings", el("p.muted", prose(none))),
      software(device, offered),
      last_crash && traceback(last_crash),
      logSection(lines, showAll),
    );
  }

  const { again } = load(place, signal, work, EVERY_MS);
}
