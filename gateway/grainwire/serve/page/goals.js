// The robot's goals as a tree, the rules in force, and the trace of any one grain.

import { get } from "./api.js";
import { el, refresh } from "./dom.js";
import { moment } from "./format.js";
import { load } from "./load.js";
import { grainLink, heading, nothing, pill, prose } from "./parts.js";
import { href } from "./route.js";

const TONES = new Map([
  ["satisfied", "good"],
  ["failed", "problem"],
  ["suspended", "warning"],
  ["active", "busy"],
]);
const OPEN_DEPTH = 4;
const TREES_SHOWN = 100;

function goalCard(goal, known, seen) {
  const again = seen.has(goal.address);
  seen.add(goal.address);
  const title = el("a", { href: href(`goals/${goal.current}`) }, goal.description);
  const waits = goal.depends_on.map(
    (address) => known.get(address)?.description ?? address.slice(0, 12),
  );
  const about = [
    `priority ${goal.priority}`,
    goal.progress > 0 && goal.progress < 1 && `${Math.round(goal.progress * 100)}% done`,
    waits.length && `${goal.blocked ? "waits for" : "after"} “${waits.join("”, “")}”`,
    goal.delegate_to && `delegated to ${goal.delegate_to}`,
    moment(goal.time_ms),
  ];
  const children = again ? [] : goal.children.flatMap((address) => known.get(address) ?? []);
  return el(
    "li",
    el("div.title", el("b", title), pill(goal.state, TONES.get(goal.state))),
    el("p.muted", again ? "Shown above, under another parent." : about.filter(Boolean).join(" · ")),
    !again && [
      goal.criteria.length > 0 &&
        goal.state !== "satisfied" &&
        el("p", el("span.muted", "Met when "), goal.criteria.join("; ")),
      goal.reason && el("p", goal.reason),
      goal.evidence.length > 0 &&
        el(
          "p",
          el("span.muted", "Evidence "),
          goal.evidence.map((one) => [grainLink(one), " "]),
        ),
    ],
    children.length > 0 &&
      el(
        "ul",
        children.map((child) => goalCard(child, known, seen)),
      ),
  );
}

function rulesCard(rules) {
  const rule = (one) =>
    el(
      "li",
      el("div.title", el("span", grainLink(one.address, one.text)), pill(one.mode)),
      one.reason && el("p.muted", one.reason),
    );
  return el("section.card", el("h2", "Safety rules in force"), el("ul.tree", rules.map(rule)));
}

function showGoals(view, signal) {
  const body = el("div.stack");
  view.append(
    heading(
      "Goals",
      "What the robot set out to do. Choose a goal to trace why it ended as it did.",
    ),
    body,
  );
  return load(
    body,
    signal,
    async (signal) => {
      const { goals, rules } = await get("goals", {}, signal);
      const known = new Map(goals.map((goal) => [goal.address, goal]));
      const roots = goals
        .filter((goal) => !goal.parents.some((parent) => known.has(parent)))
        .sort((a, b) => b.time_ms - a.time_ms);
      const seen = new Set();
      refresh(
        body,
        !goals.length &&
          nothing(
            "No goals yet",
            "A robot's program sets them. `grainwire demo mission` runs a worked example.",
          ),
        roots
          .slice(0, TREES_SHOWN)
          .map((goal) => el("section.card", el("ul.tree", goalCard(goal, known, seen)))),
        roots.length > TREES_SHOWN &&
          el(
            "p",
            `These are the newest ${TREES_SHOWN}. `,
            el("a", { href: href("grains", { type: "goal" }) }, "Find the others"),
          ),
        rules.length > 0 && rulesCard(rules),
      );
    },
    3000,
  ).first;
}

function cause(node, depth) {
  const notes = [
    node.missing && "not in this store",
    node.repeated && "shown above",
    node.more > 0 && `${node.more} more causes`,
    node.signer && "signed",
  ];
  const line = [pill(node.role || node.type), " ", node.summary];
  const when = node.time_ms != null && `${moment(node.time_ms, 23)} · `;
  const about = el(
    "p.muted",
    when,
    grainLink(node.address),
    notes.map((note) => note && ` · ${note}`),
  );
  const bytes = node.bytes && el("p.hex.muted", node.bytes.replace(/../g, "$& "));
  if (!node.children.length) return el("li", el("p", line), about, bytes);
  const causes = el(
    "ul",
    node.children.map((child) => cause(child, depth + 1)),
  );
  return el(
    "li",
    el("details", { open: depth < OPEN_DEPTH }, el("summary", line), about, bytes, causes),
  );
}

async function showTrace(view, address, signal) {
  const about = prose(
    "Each line was caused by those beneath it, down to the boards' own bytes. `grainwire trace` prints the same.",
  );
  view.append(
    el("p", el("a", { href: href("goals") }, "‹ All goals")),
    heading("Why did this happen?", about),
  );
  const root = await get(`traces/${encodeURIComponent(address)}`, {}, signal);
  view.append(el("section.card", el("ul.tree.trace", cause(root, 0))));
}

export const show = (view, { detail }, signal) =>
  detail ? showTrace(view, detail, signal) : showGoals(view, signal);
