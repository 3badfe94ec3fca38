// Why did this happen? The tree of one grain's causes.

import { get } from "./api.js";
import { el, refresh } from "./dom.js";
import { moment, number, plural } from "./format.js";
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
    node.duration_ms != null && `took ${number(node.duration_ms / 1000)} s`,
    node.corrected && `corrected: ${node.corrected}`,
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

const place = ({ position, frame }) =>
  `${position.map((one) => number(+one.toFixed(2))).join(", ")} m in frame “${frame}”`;

function channelText([name, { value, min, max }], unit) {
  const range = min !== max && `(from ${number(min)} to ${number(max)})`;
  return [name, String(value), unit, range].filter(Boolean).join(" ");
}

/** Where the robot was, and what it read and saw, around one failure. */
function surroundings({
  address,
  time_ms,
  since_ms,
  until_ms,
  pose,
  readings,
  observations,
  more,
}) {
  const line = (role, one, ...parts) => {
    const seconds = (one.time_ms - time_ms) / 1000;
    const when = `${Math.abs(seconds).toFixed(3)} s ${seconds > 0 ? "after" : "before"}`;
    return el("li", pill(role), " ", parts, el("span.muted", ` · ${when}`));
  };
  const read = (one) => {
    const span = { span: until_ms - since_ms, end: until_ms };
    const chart = href("charts", { device: one.device, observer: one.sensor, ...span });
    const name = [one.device, one.sensor].filter(Boolean).join(" / ");
    const values = Object.entries(one.channels).map((channel) => channelText(channel, one.unit));
    return line("read", one, el("a", { href: chart }, name), `: ${values.join(", ")}`);
  };
  const saw = (one) =>
    line("saw", one, grainLink(one.address, one.text), one.position && ` at ${place(one)}`);
  const where = pose ? `${place(pose)}, yaw ${pose.yaw.toFixed(2)} rad` : "not known";
  return el(
    "section.card",
    { key: address },
    el("h2", `Around the failure at ${moment(time_ms, 23)}`),
    el("ul.tree", el("li", pill("pose"), " ", where), readings.map(read), observations.map(saw)),
    more > 0 && el("p.muted", `And ${more} more.`),
  );
}

export function showTrace(view, address, signal) {
  const start = address.match(/^[0-9a-f]{8,12}/i)?.[0] ?? "ADDRESS";
  const about = `Each line was caused by those beneath it, down to the boards' own bytes. \`grainwire trace ${start}\` prints the same.`;
  const body = el("div.stack");
  view.append(
    el("p", el("a", { href: href("goals") }, "‹ All goals")),
    heading("Why did this happen?", prose(about)),
    body,
  );
  async function draw(turn) {
    const root = await get(`traces/${encodeURIComponent(address)}`, {}, turn);
    refresh(
      body,
      el("section.card", el("ul.tree.trace", cause(root, 0))),
      root.around.map(surroundings),
    );
  }
  return load(body, signal, draw, REFRESH_MS).first;
}
