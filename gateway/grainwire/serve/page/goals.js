// The rules in force, their breaches, and the robots' goals as trees, the most pressing first.

import { get } from "./api.js";
import { el, refresh } from "./dom.js";
import { clipped, moment, plural, whole } from "./format.js";
import { now } from "./live.js";
import { load } from "./load.js";
import { field, grainLink, heading, nothing, pill, prose, section, select } from "./parts.js";
import { go, href } from "./route.js";
import { showTrace, statePill } from "./trace.js";

const REFRESH_MS = 3000;
const AT_ONCE = 100;
const BREACHES = 5;
const ALL_BREACHES = 1000;
const EVERY_ROBOT = "*";
const ABOUT = "What the robots set out to do. Choose a goal to trace why it ended as it did.";
const EMPTY = "A robot's program sets them. `grainwire demo mission` runs a worked example.";

const isOpen = (goal) => ["active", "suspended"].includes(goal.state);

/** A robot with no name goes by its DID. */
const robotName = (subject) => (subject.startsWith("did:") ? clipped(subject, 24) : subject);

/** Open goals by priority and then by deadline, and after them the rest. Newest first among equals. */
function byUrgency(a, b) {
  const due = (goal) => goal.deadline_ms ?? Number.MAX_SAFE_INTEGER;
  const urgency = isOpen(a) && (a.priority - b.priority || due(a) - due(b));
  return isOpen(b) - isOpen(a) || urgency || b.time_ms - a.time_ms;
}

function about(goal, known) {
  const isMet = (address) => known.get(address)?.state === "satisfied";
  const named = (words, addresses) => {
    const names = addresses.map((one) => known.get(one)?.description ?? one.slice(0, 12));
    return names.length > 0 && `${words} “${names.join("”, “")}”`;
  };
  const awaited = goal.blocked ? goal.depends_on.filter((one) => !isMet(one)) : [];
  const parts = [
    goal.subject && robotName(goal.subject),
    `priority ${goal.priority}`,
    goal.progress > 0 && goal.progress < 1 && `${Math.round(goal.progress * 100)}% done`,
    named("waits for", awaited),
    named(
      "after",
      goal.depends_on.filter((one) => !awaited.includes(one)),
    ),
    goal.delegate_to && `delegated to ${robotName(goal.delegate_to)}`,
    `${isOpen(goal) ? "since" : "as of"} ${moment(goal.time_ms)}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

function deadline(goal) {
  const isLate = isOpen(goal) && goal.deadline_ms <= now();
  const time = moment(goal.deadline_ms);
  return el("p", el("span.muted", "Deadline "), time, isLate && [" ", pill("overdue", "warning")]);
}

function goalItem(goal, known, seen) {
  const link = el("a", { href: href(`goals/${goal.current}`) }, goal.description);
  const item = (...more) =>
    el("li", { key: goal.address }, el("div.title", el("b", link), statePill(goal.state)), more);
  if (seen.has(goal.address)) return item(el("p.muted", "Shown above, under another parent."));
  seen.add(goal.address);
  const line = (name, content) => el("p", el("span.muted", `${name} `), content);
  const evidence = goal.evidence.map((one) => [grainLink(one), " "]);
  const children = goal.children.map((child) => goalItem(known.get(child), known, seen));
  return item(
    el("p.muted", about(goal, known)),
    goal.deadline_ms != null && deadline(goal),
    goal.criteria.length > 0 &&
      goal.state !== "satisfied" &&
      line("Met when", goal.criteria.join("; ")),
    goal.reason && el("p", goal.reason),
    evidence.length > 0 && line("Evidence", evidence),
    children.length > 0 && el("ul", children),
  );
}

/** Where a limit is held: on its board, or only by steps and the gateway. */
function holding({ device, sensor, channel, state, why }) {
  const name = [device, sensor, channel].filter(Boolean).join(" / ");
  const tone = state === "held" ? "good" : "warning";
  return el("p.muted", pill(state, tone), " ", [name, why].filter(Boolean).join(": "));
}

function breachCard(breaches, room, showAll) {
  const item = ({ address, text, time_ms, reading }) =>
    el(
      "li",
      { key: address },
      el("div.title", el("a", { href: href(`goals/${address}`) }, text), pill("breach", "problem")),
      el("p.muted", moment(time_ms, 23), reading && [" · ", grainLink(reading, "The reading")]),
    );
  const earlier = el("button.link", { onclick: showAll }, "Show earlier breaches");
  const full = `These are the newest ${whole(ALL_BREACHES)}. \`grainwire rule breaches --limit N\` lists more.`;
  return section(
    "Breaches",
    el("ul.tree", breaches.slice(0, room).map(item)),
    breaches.length > room && el("p", earlier),
    breaches.length === ALL_BREACHES && el("p.muted", prose(full)),
  );
}

function ruleItem({ address, summary, subject, limits, mode, reason }, held) {
  const notes = [
    `For ${subject === EVERY_ROBOT ? "every robot" : robotName(subject)}`,
    !limits.length && "words only, with no limit to check",
    reason,
  ];
  return el(
    "li",
    { key: address },
    el("div.title", el("span", grainLink(address, summary)), pill(mode)),
    el("p.muted", notes.filter(Boolean).join(" · ")),
    held.filter((one) => one.rule === address).map(holding),
  );
}

function robotChooser(subjects, robot) {
  const robots = [...new Set([...subjects, robot])].filter((one) => one && one !== EVERY_ROBOT);
  const choices = [["", "All robots"], ...robots.sort().map((one) => [one, robotName(one)])];
  const chooser = select(choices, robot ?? "", (one) => go("goals", { robot: one || null }));
  return (robots.length > 1 || robot) && field("Robot", chooser);
}

function showGoals(view, { settings: { robot }, kept }, signal) {
  const [controls, body] = [el("div.controls"), el("div.stack")];
  view.append(heading("Goals", ABOUT, controls), body);
  kept.room ??= AT_ONCE;
  kept.breaches ??= BREACHES;

  function draw(found) {
    const known = new Map(found.goals.map((goal) => [goal.address, goal]));
    const goals = found.goals.filter((goal) => !robot || goal.subject === robot);
    const rules = found.rules.filter((one) => !robot || [robot, EVERY_ROBOT].includes(one.subject));
    const listed = new Set(goals.map((goal) => goal.address));
    const tops = goals.filter((goal) => !goal.parents.some((one) => listed.has(one)));
    const seen = new Set();
    const tree = (goal) =>
      el("section.card", { key: goal.address }, el("ul.tree", goalItem(goal, known, seen)));
    const onclick = () => {
      kept.room += AT_ONCE;
      draw(found);
    };
    const showAll = () => ((kept.breaches = ALL_BREACHES), loading.again());
    const ruleItems = rules.map((rule) => ruleItem(rule, found.limits));
    const left = tops.length - kept.room;
    const subjects = [...found.goals, ...found.rules].map((one) => one.subject);
    refresh(controls, robotChooser(subjects, robot));
    refresh(
      body,
      found.breaches.length > 0 && breachCard(found.breaches, kept.breaches, showAll),
      rules.length > 0 && section("Safety rules in force", el("ul.tree", ruleItems)),
      !goals.length && nothing("No goals yet", EMPTY),
      tops.sort(byUrgency).slice(0, kept.room).map(tree),
      left > 0 && el("p", el("button", { onclick }, `Show more of ${plural(left, "other goal")}`)),
    );
  }
  async function work(turn) {
    const limit = Math.min(kept.breaches + 1, ALL_BREACHES);
    const parts = await Promise.all([get("goals", {}, turn), get("breaches", { limit }, turn)]);
    draw(Object.assign(...parts));
  }
  const loading = load(body, signal, work, REFRESH_MS);
  return loading.first;
}

export const show = (view, route, signal) =>
  route.detail ? showTrace(view, route.detail, signal) : showGoals(view, route, signal);
