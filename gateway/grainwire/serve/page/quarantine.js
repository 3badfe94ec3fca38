// Readings that were authentic but invalid, and why.

import { get } from "./api.js";
import { el, refresh } from "./dom.js";
import { moment, plural, whole } from "./format.js";
import { live } from "./live.js";
import { load } from "./load.js";
import { heading, nothing, pill, prose, row, table } from "./parts.js";
import { href } from "./route.js";

const ABOUT =
  "Readings that came from one of your devices, but were not valid. They hold up nothing.";
const KEPT =
  "Each device's newest 1,000 are kept. `grainwire quarantine replay` checks them again, as after an upgrade.";

function reasonCard({ device, code, reason, count, action }) {
  const title = el(
    "div.title",
    el("h2", reason.charAt(0).toUpperCase() + reason.slice(1)),
    pill(code, "warning"),
  );
  return el(
    "article.card",
    title,
    el("p.muted", `${plural(count, "reading")} from ${device}`),
    el("p", prose(action)),
  );
}

function entry({ time_ms, device, seq, reason, bytes }) {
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
  return row(
    `${device} ${time_ms} ${seq}`,
    time_ms ? moment(time_ms) : "undated",
    `${device} #${seq}`,
    reason,
    held,
  );
}

export function show(view, { settings: { device } }, signal) {
  const body = el("div.stack");
  view.append(
    heading(
      "Quarantine",
      ABOUT,
      device && el("p", `Only ${device} · `, el("a", { href: href("quarantine") }, "Show all")),
    ),
    body,
  );
  if (live.status?.gateway.is_hub)
    return refresh(
      body,
      nothing(
        "Each gateway keeps its own",
        "Refused readings may be personal, so only their counts reach the hub. A gateway's own page has the reasons.",
      ),
    );
  return load(
    body,
    signal,
    async (signal) => {
      const { total, reasons, entries } = await get("quarantine", { device }, signal);
      if (!total)
        return refresh(
          body,
          nothing("The quarantine is empty", "No refused reading is being kept."),
        );
      refresh(
        body,
        reasons.map(reasonCard),
        el(
          "h2",
          total > entries.length
            ? `The newest ${entries.length} of ${whole(total)}`
            : plural(total, "reading"),
        ),
        el("div.card.listing", table(["Time", "Device", "Reason", "Bytes"], entries.map(entry))),
        el("p.muted", prose(KEPT)),
      );
    },
    5000,
  ).first;
}
