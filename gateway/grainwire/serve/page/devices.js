// Each device's state, the worst first, with what to do about it.

import { el, refresh } from "./dom.js";
import { ago, clipped, duration, plural, valueText, whole } from "./format.js";
import { live, now, watch } from "./live.js";
import { facts, field, heading, notice, pill } from "./parts.js";
import { href } from "./route.js";
import { welcome } from "./welcome.js";

const SEVERITY = { note: 0, warning: 1, problem: 2 };
const SENSORS_SHOWN = 6;
const REDRAW_MS = 300;
const MANY = 6;
const CLOCKS = {
  synced: "The board had the gateway's time",
  reconstructed: "Worked out from the board's uptime",
  estimated: "A best figure, with a reason for doubt",
  unknown: "Only bounds are known",
};

const severity = (device) =>
  device.revoked ? -1 : Math.max(0, ...device.advice.map((one) => SEVERITY[one.level]));

function state(device) {
  if (device.revoked) return pill("Revoked");
  if (device.gateway) return pill(`On ${device.gateway}`);
  if (device.online === null)
    return pill(device.link === "file" ? "Imported from files" : "No heartbeat");
  if (live.error) return pill("Unknown");
  if (device.online) return pill("Online", "good");
  return device.seen_ms ? pill("Offline", "problem") : pill("Never heard", "warning");
}

function sensorRow({ device, observer_id, latest }) {
  const value = latest ? clipped(valueText(latest.text, latest.unit), 80) : "";
  const link = { href: href("charts", { device, observer: observer_id }) };
  return el("li", el("a", link, el("span", observer_id), el("b", value)));
}

function details(device) {
  const { health } = device;
  const gaps = device.gaps.map((gap) =>
    el(
      "p",
      `${plural(gap.size, "reading")} from number ${whole(gap.first_seq)} of boot ${gap.boot}`,
    ),
  );
  return el(
    "details",
    el("summary", "Details"),
    facts([
      ["Link", device.port ?? device.link],
      ["Uptime", device.uptime_ms == null ? null : duration(device.uptime_ms)],
      ["Last reset", health.reset_cause],
      ["Reconnects", health.reconnects],
      ["Free heap", health.free_heap ? `${whole(health.free_heap)} bytes` : null],
      ["grainlet", health.version],
      ["Boot", device.boot],
      ["Id", device.id],
      ["Gaps", gaps.length ? gaps : null],
    ]),
  );
}

function card(device, sensors, imported) {
  const flagged = (topic, text, title) =>
    el(
      device.advice.some((one) => one.topic === topic && one.level !== "note")
        ? "span.flagged"
        : "span",
      { title },
      text,
    );
  const count = (topic, value) => flagged(topic, value == null ? "–" : whole(value));
  const more = sensors.length - SENSORS_SHOWN;
  const heard = device.seen_ms && `heard ${ago(device.seen_ms, now())}`;
  const about = [device.place, plural(device.stored + imported, "reading"), heard];
  return el(
    "article.card.device",
    { "aria-label": device.name },
    el("div.title", el("h2", device.name), state(device)),
    el("p.muted", about.filter(Boolean).join(" · ")),
    sensors.length > 0 && el("ul.sensors", sensors.slice(0, SENSORS_SHOWN).map(sensorRow)),
    more > 0 && el("p", el("a", { href: href("charts", { device: device.name }) }, `${more} more`)),
    device.link !== "file" &&
      facts([
        ["Backlog", count("backlog", device.health.backlog)],
        ["Lost in gaps", count("gaps", device.lost)],
        ["Restarts", count("restarts", device.restarts)],
        ["Clock", flagged("clock", device.clock ?? "–", CLOCKS[device.clock])],
        ["Time within", device.clock_bound_ms == null ? "–" : `±${device.clock_bound_ms} ms`],
        ["Sensor faults", count("faults", device.health.faults)],
        [
          "Quarantined",
          device.quarantined
            ? el(
                "a.flagged",
                { href: href("quarantine", { device: device.name }) },
                whole(device.quarantined),
              )
            : "0",
        ],
      ]),
    device.advice.map(notice),
    details(device),
  );
}

function totals(status) {
  const boards = status.devices.filter((device) => device.online !== null && !device.revoked);
  const online = boards.filter((device) => device.online).length;
  const tile = (label, value, bad) =>
    el("div.card", el(bad ? "b.flagged" : "b", value), el("span.muted", label));
  return el(
    "div.totals",
    status.gateway.is_hub
      ? tile(
          `devices, on ${plural(new Set(status.devices.map((one) => one.gateway)).size, "gateway")}`,
          whole(status.devices.length),
        )
      : tile(
          "boards online",
          live.error ? "–" : `${online} of ${boards.length}`,
          online < boards.length,
        ),
    tile("readings stored", whole(status.stored)),
    tile("lost in gaps", whole(status.lost), status.lost),
    tile("quarantined", whole(status.quarantined), status.quarantined),
  );
}

export function show(view, _route, signal) {
  const search = el("input", { type: "search", oninput: draw });
  const finder = field("Find a device", search);
  const body = el("div.stack");
  view.append(heading("Devices", null, finder), body);

  function draw() {
    const { status } = live;
    finder.hidden = !(status?.devices.length > MANY);
    if (!status) return;
    if (!status.devices.length) return refresh(body, status.advice.map(notice), welcome(status));
    const sensors = new Map(status.devices.map((device) => [device.name, []]));
    for (const sensor of live.sensors?.values() ?? []) sensors.get(sensor.device)?.push(sensor);
    // History that was imported under a board's name shows as that board's.
    const boards = new Set(
      status.devices.filter((one) => one.link !== "file" && !one.revoked).map((one) => one.name),
    );
    const files = new Map(
      status.devices.filter((one) => one.link === "file").map((one) => [one.name, one.stored]),
    );
    const imported = (one) => (one.link === "file" || one.revoked ? 0 : (files.get(one.name) ?? 0));
    const words = search.value.trim().toLowerCase();
    const cards = status.devices
      .filter((device) => device.link !== "file" || !boards.has(device.name))
      .filter((device) => `${device.name} ${device.place ?? ""}`.toLowerCase().includes(words))
      .sort(
        (a, b) =>
          severity(b) - severity(a) || a.name.localeCompare(b.name, "en", { numeric: true }),
      )
      .map((device) =>
        card(device, device.revoked ? [] : sensors.get(device.name), imported(device)),
      );
    refresh(
      body,
      totals(status),
      el("div.cards", cards.length ? cards : "No device matches."),
      el("div.stack.first", status.advice.map(notice)),
    );
  }

  let due = null;
  watch(["status", "sensors", "readings"], signal, () => {
    due ??= setTimeout(() => {
      due = null;
      draw();
    }, REDRAW_MS);
  });
  draw();
}
