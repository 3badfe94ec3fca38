// Each device's state, the worst first, with what to do about it.

import { canAct } from "./actions.js";
import { firingNotices } from "./alerts.js";
import * as card from "./card.js";
import { el, refresh } from "./dom.js";
import { plural, whole } from "./format.js";
import { live, redraw } from "./live.js";
import { field, heading } from "./parts.js";
import { href } from "./route.js";
import { welcome } from "./welcome.js";

const SEVERITY = { note: 0, warning: 1, problem: 2 };
const SENSORS_SHOWN = 6;
const MANY = 6;

const severity = (device) =>
  device.revoked ? -1 : Math.max(0, ...device.advice.map((one) => SEVERITY[one.level]));

const worstFirst = (a, b) =>
  severity(b) - severity(a) || a.name.localeCompare(b.name, "en", { numeric: true });

function deviceCard(device, values) {
  const own = device.revoked ? [] : values.filter((one) => !card.isEarlier(device, one));
  const more = own.length - SENSORS_SHOWN;
  const link = (text) => el("a", { href: card.deviceHref(device.name) }, text);
  return el(
    "article.card.summary",
    { key: device.id, "aria-label": device.name },
    el("div.title", el("h2", link(device.name)), card.state(device)),
    el("p.muted", card.about(device)),
    card.valueList(own.slice(0, SENSORS_SHOWN)),
    more > 0 && el("p", link(`${more} more`)),
    card.counts(device),
    device.advice.map(card.advised),
    el("details", el("summary", "Details"), card.details(device)),
  );
}

function totals(status) {
  const boards = status.devices.filter((device) => device.online !== null && !device.revoked);
  const online = boards.filter((device) => device.online).length;
  const isFlagged = (topic) =>
    status.devices.some(({ advice }) =>
      advice.some((one) => one.topic === topic && one.level !== "note"),
    );
  const tile = (label, value, topic) =>
    el("div.card", el(isFlagged(topic) ? "b.flagged" : "b", value), el("span.muted", label));
  const gateways = new Set(status.devices.map((one) => one.gateway)).size;
  return el(
    "div.totals",
    { key: "totals" },
    status.gateway.is_hub
      ? tile(`devices, on ${plural(gateways, "gateway")}`, whole(status.devices.length))
      : tile("boards online", card.isKnown() ? `${online} of ${boards.length}` : "–", "online"),
    tile("readings stored", whole(status.stored)),
    tile("lost in gaps", whole(status.lost), "gaps"),
    tile("quarantined", whole(status.quarantined), "quarantine"),
  );
}

export function show(view, _route, signal) {
  const search = el("input", { type: "search", oninput: draw });
  const finder = field("Find a device", search);
  const add = el("a.button", { href: href("adding") }, "Add a device");
  const body = el("div.stack");
  view.append(heading("Devices", null, el("div.controls", finder, add)), body);

  function draw() {
    const { status } = live;
    finder.hidden = !(status?.devices.length > MANY);
    add.hidden = !canAct();
    if (!status) return;
    const values = card.valuesByDevice();
    const words = finder.hidden ? "" : search.value.trim().toLowerCase();
    const cards = status.devices
      .filter((device) => `${device.name} ${device.place ?? ""}`.toLowerCase().includes(words))
      .sort(worstFirst)
      .map((device) => deviceCard(device, values.get(device.name)));
    const pressing = status.advice.filter((one) => !one.is_over); // Health has the others
    const isNew = status.gateway.is_hub ? !status.devices.length : !status.stored;
    refresh(
      body,
      el("div.stack", { key: "advice" }, firingNotices(), pressing.map(card.advised)),
      status.devices.length > 0 && [
        totals(status),
        el("div.cards", { key: "cards" }, cards.length ? cards : "No device matches."),
      ],
      isNew && welcome(status, "Add your first board"),
    );
  }

  redraw(signal, draw);
}
