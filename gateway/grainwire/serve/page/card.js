// What a device's card and its own page both show: its state, values, counts and advice.

import { el } from "./dom.js";
import { ago, clipped, duration, moment, plural, valueText, whole } from "./format.js";
import { isAhead, live, now } from "./live.js";
import { facts, notice, pill } from "./parts.js";
import { href } from "./route.js";

const FRESH_MS = 10000; // on a card, a younger value stands without its age
const CLOCKS = {
  synced: "The board had the gateway's time",
  reconstructed: "Worked out from the board's uptime",
  estimated: "A best figure, with a reason for doubt",
  unknown: "Only bounds are known",
};

export const deviceHref = (name) => href(`device/${encodeURIComponent(name)}`);

/** Who is online, only a gateway that answers knows. */
export const isKnown = () => !live.error && live.status.gateway.running;

export function state(device) {
  if (device.revoked) return pill("Revoked");
  if (device.gateway) return pill(`On ${device.gateway}`);
  if (device.online === null)
    return pill(device.link === "file" ? "Imported from files" : "No heartbeat");
  if (!isKnown()) return pill("Unknown");
  if (device.online) return pill("Online", "good");
  if (device.awaited) return pill("Waiting to reconnect", "busy");
  return device.seen_ms ? pill("Offline", "problem") : pill("Never heard", "warning");
}

export function about(device) {
  const heard = device.seen_ms && `heard ${ago(device.seen_ms, now())}`;
  return [device.place, plural(device.stored, "reading"), heard].filter(Boolean).join(" · ");
}

/** A piece of advice, with the time since which its trouble has not recurred. */
export function advised(one) {
  const calm = one.calm_since_ms ? ` No more since ${moment(one.calm_since_ms)}.` : "";
  return notice({ ...one, text: one.text + calm });
}

/** By device: each sensor, with its latest reading. */
export function valuesByDevice() {
  const found = new Map(live.status.devices.map((device) => [device.name, []]));
  for (const sensor of live.sensors?.values() ?? [])
    found.get(sensor.device)?.push({ sensor, reading: sensor.latest, shared: sensor.shares_id });
  return found;
}

/** Whether it is from before the name was revoked and added again. */
export const isEarlier = (device, { reading }) =>
  device.earlier_boards > 0 && (reading?.time_ms ?? 0) < device.enrolled_ms;

function age(reading, always) {
  const title = moment(reading.time_ms);
  if (isAhead(reading))
    return el("small.flagged", { title }, `dated ${duration(reading.time_ms - now())} ahead`);
  const isOld = now() - reading.time_ms >= FRESH_MS;
  return (always || isOld) && el("small.muted", { title }, ago(reading.time_ms, now()));
}

export function valueList(values, withEveryAge = false) {
  const item = ({ sensor: { device, observer_id, unit, subject }, reading, shared }) => {
    const name = shared ? `${observer_id} · ${subject || "no subject"}` : observer_id;
    const text = reading ? clipped(valueText(reading.text, reading.unit), 80) : "–";
    return el(
      "li",
      { key: JSON.stringify([name, unit]) },
      el(
        "a",
        { href: href("charts", { device, observer: observer_id }) },
        el("span.name", name),
        el("span.latest", el("b", text), " ", reading && age(reading, withEveryAge)),
      ),
    );
  };
  return values.length > 0 && el("ul.sensors", values.map(item));
}

export function counts(device) {
  const isFlagged = (topic) =>
    device.advice.some((one) => one.topic === topic && one.level !== "note");
  const flagged = (topic, text, title) =>
    el(isFlagged(topic) ? "span.flagged" : "span", { title }, text);
  const count = (topic, value) => flagged(topic, value == null ? "–" : whole(value));
  const refused = count("quarantine", device.quarantined);
  const quarantine = { href: href("quarantine", { device: device.name }) };
  return (
    device.link !== "file" &&
    facts([
      ["Backlog", count("backlog", device.health.backlog)],
      ["Lost in gaps", count("gaps", device.lost)],
      ["Restarts", count("restarts", device.restarts)],
      ["Clock", flagged("clock", device.clock ?? "–", CLOCKS[device.clock])],
      ["Sensor faults", count("faults", device.health.faults)],
      ["Quarantined", device.quarantined ? el("a", quarantine, refused) : "0"],
    ])
  );
}

export function details(device) {
  const { health, clock_bound_ms } = device;
  const gaps = device.gaps.map((gap) =>
    el(
      "p",
      `${plural(gap.size, "reading")} from number ${whole(gap.first_seq)} of boot ${gap.boot}`,
    ),
  );
  return facts([
    ["Link", device.port ?? device.link],
    ["Uptime", device.uptime_ms == null ? null : duration(device.uptime_ms)],
    ["Time within", clock_bound_ms == null ? null : `±${clock_bound_ms} ms`],
    ["Last reset", health.reset_cause],
    ["Reconnects", health.reconnects],
    ["Free heap", health.free_heap ? `${whole(health.free_heap)} bytes` : null],
    ["grainlet", health.version],
    ["Boot", device.boot],
    ["Id", device.id],
    ["Gaps", gaps.length ? gaps : null],
  ]);
}
