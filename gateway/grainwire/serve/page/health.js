// The store's health: its room, its backups and any damage, each with what to do.

import { advised } from "./card.js";
import { el, refresh } from "./dom.js";
import { ago, duration, moment, whole } from "./format.js";
import { live, now, redraw } from "./live.js";
import { facts, heading, nothing, pill, prose } from "./parts.js";

const OLD_BACKUP_MS = 7 * 86400000;
const OWN_TOPICS = ["disk", "backup", "damage"];
const BYTES = [
  ["TB", 1e12],
  ["GB", 1e9],
  ["MB", 1e6],
];

function size(bytes) {
  const [unit, each] = BYTES.find(([, least]) => bytes >= least) ?? BYTES.at(-1);
  return `${(bytes / each).toFixed(1)} ${unit}`;
}

const card = (title, state, ...parts) =>
  el(
    "article.card",
    { key: title, "aria-label": title },
    el("div.title", el("h2", title), live.error ? pill("Unknown") : state),
    parts,
  );

const hint = (text) => el("p.muted", prose(text));

function space({ room_bytes, disk_bytes }, advice) {
  if (!disk_bytes) return card("Free space", pill("Unknown"), hint("The disk does not say."));
  const used = { max: disk_bytes, value: disk_bytes - room_bytes, "aria-label": "Disk in use" };
  return card(
    "Free space",
    advice.length ? pill("Low", "warning") : pill("Enough", "good"),
    el("p", el("b", size(room_bytes)), ` of room, on a disk of ${size(disk_bytes)}`),
    el("progress", used),
    advice.map(advised),
    !advice.length && hint("`grainwire retention set` limits how long readings are kept."),
  );
}

function backup({ last_backup: last }, { backups }, advice) {
  const state = () => {
    if (advice.length) return pill("Failing", "problem");
    if (!last) return pill("None", "warning");
    return now() - last.time_ms > OLD_BACKUP_MS ? pill("Old", "warning") : pill("Recent", "good");
  };
  const how =
    "Make one on another disk with `grainwire backup FILE`, or have the gateway make them with `grainwire run --backup-dir DIR`.";
  return card(
    "Last good backup",
    state(),
    last
      ? [
          el("p", el("b", ago(last.time_ms, now())), `, at ${moment(last.time_ms, 16)}`),
          el("p.mono", last.path),
        ]
      : el("p", "None has been made. If this disk fails, the readings go with it."),
    advice.map(advised),
    backups ? el("p.muted", `The gateway makes ${backups}.`) : hint(how),
  );
}

function damage(store, { running }, advice) {
  if (store.damage) {
    const found = el("p", `Found at ${moment(store.damage.found_ms)}.`);
    return card("Damage", pill("Damaged", "problem"), found, advice.map(advised));
  }
  const watched = running ? "The gateway checks the store as it runs." : "No gateway is checking.";
  return card(
    "Damage",
    pill("None found", running && "good"),
    el("p", watched),
    hint("`grainwire verify` checks every reading and signature."),
  );
}

function gatewayCard({ gateway, hub, rejected }, advice) {
  const state = () => {
    if (gateway.is_hung) return pill("Not answering", "problem");
    if (gateway.trouble) return pill("Not storing", "problem");
    return gateway.running ? pill("Running", "good") : pill("Stopped", "warning");
  };
  const dropped = Object.values(rejected).reduce((sum, count) => sum + count, 0);
  return card(
    "Gateway",
    state(),
    facts([
      ["Uptime", gateway.uptime_ms == null ? null : duration(gateway.uptime_ms)],
      ["Clock", gateway.clock],
      ["Messages dropped", whole(dropped)],
      ["Yet to send to the hub", hub && whole(hub.unsent_entries)],
      ["Serves", gateway.links?.map((link) => el("p", link))],
    ]),
    advice.map(advised),
  );
}

function health(status) {
  const { store, gateway } = status;
  if (!store) {
    const about =
      "Each gateway's page has its own space, backups and damage. PostgreSQL's tools watch and back up the hub.";
    return [status.advice.map(advised), nothing("This is a fleet's hub", about)];
  }
  const on = (topic) => status.advice.filter((one) => one.topic === topic);
  const rest = status.advice.filter((one) => !OWN_TOPICS.includes(one.topic));
  return [
    el(
      "div.cards",
      space(store, on("disk")),
      backup(store, gateway, on("backup")),
      damage(store, gateway, on("damage")),
    ),
    gatewayCard(status, rest),
  ];
}

export function show(view, _route, signal) {
  const body = el("div.stack");
  view.append(heading("Health"), body);
  redraw(signal, () => live.status && refresh(body, health(live.status)));
}
