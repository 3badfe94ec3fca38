// Readings that were authentic but invalid, and why.

import { act } from "./actions.js";
import { get } from "./api.js";
import { quoted } from "./command.js";
import { el, refresh } from "./dom.js";
import { moment, plural, whole } from "./format.js";
import { live } from "./live.js";
import { load } from "./load.js";
import { heading, nothing, pill, prose, row, table } from "./parts.js";
import { href } from "./route.js";

const REFRESH_MS = 5000;
const ABOUT =
  "Readings that came from one of your devices, but were not valid. They hold up nothing.";
const KEPT =
  "Each device's newest 1,000 are kept. Check again stores those that have become valid, as `grainwire quarantine replay` does.";
const ON_A_HUB =
  "Refused readings may be personal, so only their counts reach the hub. A gateway's own page has the reasons.";

const source = ({ device, sensor }) => (sensor ? `${device} / ${sensor}` : device);

function reasonCard(refusal) {
  const { device, code, cause, reason, count, time_ms, action } = refusal;
  const last = time_ms && `${count > 1 ? ", the last" : ""} at ${moment(time_ms)}`;
  return el(
    "article.card",
    { key: `${source(refusal)} ${cause} ${code}` },
    el(
      "div.title",
      el("h2", reason.charAt(0).toUpperCase() + reason.slice(1)),
      pill(code, "warning"),
    ),
    el("p.muted", `${plural(count, "reading")} from `, el("b", source(refusal)), last),
    el("p", prose(action.replace("options NAME", () => `options ${quoted(device)}`))),
  );
}

function entry(refusal) {
  const { id, time_ms, seq, reason, bytes } = refusal;
  const pairs = bytes.match(/../g) ?? [];
  const letters = pairs
    .map((pair) => String.fromCharCode(parseInt(pair, 16)))
    .join("")
    .replace(/[^ -~]/g, "·");
  const held = el(
    "details",
    el("summary", plural(pairs.length, "byte")),
    el("p.hex", pairs.join(" ")),
    el("p.hex.muted", letters),
  );
  const time = time_ms ? moment(time_ms) : "undated";
  return row(id, time, `${source(refusal)} #${seq}`, [el("p", reason), held]);
}

const checkAgain = () =>
  act("quarantine/replay", {
    done: ({ stored, refused }) =>
      `Stored ${plural(stored, "reading")}. Still invalid, of all devices: ${whole(refused)}.`,
  });

function listing({ total, reasons, entries }) {
  if (!total) return nothing("The quarantine is empty", "No refused reading is being kept.");
  const count =
    total > entries.length
      ? `The newest ${entries.length} of ${whole(total)}`
      : plural(total, "reading");
  return [
    reasons.map(reasonCard),
    el("div.title", el("h2", count), el("button", { onclick: checkAgain }, "Check again")),
    el("div.card.listing", table(["Time", "From", "Reason"], entries.map(entry))),
    el("p.muted", prose(KEPT)),
  ];
}

export function show(view, { settings: { device } }, signal) {
  const body = el("div.stack");
  const only =
    device && el("p", `Only ${device} · `, el("a", { href: href("quarantine") }, "Show all"));
  view.append(heading("Quarantine", ABOUT, only), body);

  async function draw(turn) {
    const found = await get("quarantine", { device }, turn);
    const isHub = live.status?.gateway.is_hub;
    refresh(body, isHub ? nothing("Each gateway keeps its own", ON_A_HUB) : listing(found));
  }
  return load(body, signal, draw, REFRESH_MS).first;
}
