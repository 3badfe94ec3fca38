// Renaming, moving, replacing and removing a device.

import { act, say } from "./actions.js";
import { quoted } from "./command.js";
import { el } from "./dom.js";
import { plural } from "./format.js";
import { live } from "./live.js";
import { field, form, prose, section } from "./parts.js";
import { go } from "./route.js";

const MAX_CONFIG = 8192; // bytes, as a board reads it

const pathOf = (device) => `devices/${encodeURIComponent(device.name)}`;

const text = (label, value, more) =>
  field(label, el("input", { value: value ?? "", autocomplete: "off", ...more }));

const secret = (label) => text(label, "", { type: "password", autocomplete: "new-password" });

const way = (title, about, ...parts) =>
  el("details", { key: title }, el("summary", title), el("p.muted", prose(about)), parts);

function renaming(device) {
  async function rename([typed]) {
    const name = typed.trim();
    const done = () => `${device.name} is now ${name}.`;
    if (await act(pathOf(device), { method: "PATCH", body: { name }, done })) go(`device/${name}`);
  }
  return way(
    "Rename",
    "Its history follows, and its board needs no change.",
    form(rename, text("New name", device.name, { required: true }), el("button", "Rename")),
  );
}

function moving(device) {
  const { place, pose, pose_frame } = device;
  const now = { place, pose, pose_frame, tags: device.tags.join(", ") };
  function move(texts) {
    const changed = Object.keys(now)
      .map((key, at) => [key, texts[at].trim()])
      .filter(([key, typed]) => typed !== (now[key] ?? ""));
    if (!changed.length) return say("Nothing has changed.", "note");
    const body = Object.fromEntries(changed);
    if ("tags" in body) body.tags = body.tags.split(/\s*,\s*/).filter(Boolean);
    const done = () => `Saved for the readings that ${device.name} takes from now on.`;
    return act(pathOf(device), { method: "PATCH", body, done });
  }
  const labels = ["Place", "Pose (x,y,z in metres)", "Frame of the pose", "Tags, with commas"];
  const fields = Object.values(now).map((value, at) => text(labels[at], value));
  const away = `\`grainwire device move ${quoted(device.name)} --to GATEWAY\` hands it to another gateway.`;
  return way(
    "Move",
    "Earlier readings keep the place where they were taken.",
    form(move, fields, el("button", "Move")),
    live.status.hub && el("p.muted", prose(away)),
  );
}

async function earlierConfig(file) {
  if (!file?.name) return undefined;
  const config = file.size <= MAX_CONFIG && JSON.parse(await file.text());
  if (!config.name) throw new Error();
  return config;
}

/** `offer` is given the new board's file. */
function replacing(device, offer, download) {
  const isBoard = device.online !== null;
  async function replace([link, wifi, wifi_password, broker_password, file]) {
    const body = { link: link?.trim(), wifi, wifi_password, broker_password };
    try {
      body.earlier = await earlierConfig(file);
    } catch {
      return say("That file is not a board's grainlet.json.", "problem");
    }
    const { backlog } = device.health;
    const lost = backlog ? ` It still had ${plural(backlog, "reading")} to deliver.` : "";
    const confirm = {
      title: `Replace the board of ${device.name}?`,
      text: `The old board's key ends at once, and cannot be brought back.${lost}`,
      verb: "Replace",
    };
    const done = () => `${device.name} has a key for its new board. The old one no longer counts.`;
    const config = await act(`${pathOf(device)}/replacement`, { body, confirm, done });
    if (config) offer(config);
    return config;
  }
  const fields = [
    text("Link", device.link, { required: true }),
    text("Wi-Fi network, if any"),
    secret("Wi-Fi password"),
    secret("Password, for mqtt://USER@HOST"),
    field("Old grainlet.json, to keep its settings", el("input", { type: "file" })),
  ];
  const next =
    "It holds the device's secret, and is gone once you leave this view. Copy it to the new board, and keep it private.";
  return way(
    "Replace its board",
    "The new board gets a key of its own and the old one's settings, and goes on with the same series.",
    form(replace, isBoard && fields, el("button", "Replace")),
    download && el("div.notice.good", el("p", download), el("p", next)),
  );
}

function removing(device) {
  async function remove() {
    const confirm = {
      title: `Remove ${device.name} for good?`,
      text: `Its ${plural(device.stored, "reading")} will go too, here and on any hub. This cannot be undone.`,
      verb: "Remove",
    };
    const done = ({ readings }) => `Removed ${device.name} and its ${plural(readings, "reading")}.`;
    if (await act(pathOf(device), { method: "DELETE", confirm, done })) go("devices");
  }
  return way(
    "Remove",
    "The device goes with all its readings. Backups and exports keep theirs.",
    form(remove, el("button.danger", "Remove")),
  );
}

/** Gives a function that draws the section. A new key lives in memory, until `signal` ends it. */
export function management(signal) {
  let href = null;
  const forget = () => href && URL.revokeObjectURL(href);
  const download = () => href && el("a", { href, download: "grainlet.json" }, "Save grainlet.json");
  function offer(config) {
    forget();
    const content = `${JSON.stringify(config, null, 1)}\n`;
    href = URL.createObjectURL(new Blob([content], { type: "application/json" }));
    download().click();
  }
  signal.addEventListener("abort", forget);
  return (device) => {
    const isEnrolled = !device.revoked && device.link !== "file";
    const hasKey = device.online !== null || /^(plain|topic)\b/.test(device.link);
    return section(
      "Manage",
      renaming(device),
      isEnrolled && [moving(device), hasKey && replacing(device, offer, download())],
      removing(device),
    );
  };
}
