// Why did this happen? The tree of one grain's causes.

import { get } from "./api.js";
import { el, refresh } from "./dom.js";
import { moment, plural } from "./format.js";
import { load } from "./load.js";
import { grainLink, heading, pill, prose } from "./parts.js";
import { href } from "./route.js";

const REFRESH_MS = 10000;
const OPEN_DEPTH = 4;
const TONES = new Map([
  ["satisfied", "good"],
  ["failed", "problem"],
  ["suspended", "warning"],
  ["active", "busy"],
]);

export const statePill = (state, text = state) => pill(text, TONES.get(state));

const hasFailure = (node) => node.state === "failed" || node.children.some(hasFailure);

function cause(node, depth) {
  const notes = [
    node.repeated && "shown elsewhere",
    node.more > 0 && plural(node.more, "more cause"),
    node.signer && "signed",
  ];
  const said = el(node.state === "failed" ? "b" : "span", node.summary);
  const line = [statePill(node.state, node.role || node.type), " ", said];
  const about = el(
    "p.muted",
    node.time_ms != null && `${moment(node.time_ms, 23)} · `,
    grainLink(node.address),
    notes.map((note) => note && ` · ${note}`),
  );
  const bytes = node.bytes && el("p.hex.muted", node.bytes.replace(/../g, "$& "));
  const item = (...parts) => el("li", { key: depth ? node.address : "root" }, parts);
  if (!node.children.length) return item(el("p", line), about, bytes);
  const causes = node.children.map((child) => cause(child, depth + 1));
  const open = depth < OPEN_DEPTH || hasFailure(node);
  return item(el("details", { open }, el("summary", line), about, bytes, el("ul", causes)));
}

export function showTrace(view, address, signal) {
  const start = address.match(/^[0-9a-f]{8,12}/i)?.[0] ?? "ADDRESS";
  const about = `Each line was caused by those beneath it, down to the boards' own bytes. \`grainwire trace ${start}\` prints the same.`;
  const body = el("div");
  view.append(
    el("p", el("a", { href: href("goals") }, "‹ All goals")),
    heading("Why did this happen?", prose(about)),
    body,
  );
  async function draw(turn) {
    const root = await get(`traces/${encodeURIComponent(address)}`, {}, turn);
    refresh(body, el("section.card", el("ul.tree.trace", cause(root, 0))));
  }
  return load(body, signal, draw, REFRESH_MS).first;
}
