// Adding a device: adopting another maker's that has announced itself, and the ways for a board.

import { act, canAct } from "./actions.js";
import { get } from "./api.js";
import { deviceHref } from "./card.js";
import { el, refresh } from "./dom.js";
import { live, redraw } from "./live.js";
import { load } from "./load.js";
import { field, form, heading, prose, section } from "./parts.js";
import { welcome } from "./welcome.js";

export const under = "devices";

const NONE =
  "None has announced itself. Zigbee2MQTT and ESPHome do so once they use this gateway's broker with Home Assistant's discovery turned on. Any other is added with `grainwire device add NAME --topic FILTER`.";

function candidate({ id, name, model, adopted_as, sensors, left_out }, prefix) {
  function adopt([given, place]) {
    const done = (adopted) =>
      adopted.unheard
        ? [`Adopted ${adopted.name}. It cannot be heard yet, since ${adopted.unheard}.`, "warning"]
        : `Adopted ${adopted.name}.`;
    const body = { announced: id, name: given.trim(), place: place.trim() };
    return act("announced", { settings: { prefix }, body, done });
  }
  const listed = sensors.map((one) => (one.unit ? `${one.name} (${one.unit})` : one.name));
  return el(
    "li",
    { key: id },
    el("h3", name || id),
    el("p.muted", [model, listed.join(", ") || "No sensor"].filter(Boolean).join(" · ")),
    left_out.map((reason) => el("p.muted", `Left out: ${reason}`)),
    adopted_as
      ? el("p", "Adopted as ", el("a", { href: deviceHref(adopted_as) }, adopted_as))
      : sensors.length > 0 &&
          form(
            adopt,
            field("Name here", el("input", { placeholder: "Made from its own" })),
            field("Place", el("input")),
            el("button.primary", { "aria-label": `Adopt ${name || id}` }, "Adopt"),
          ),
  );
}

function adoption(signal) {
  const list = el("div.stack");
  let prefix = "homeassistant";
  const look = form(
    ([typed]) => void ((prefix = typed.trim()), again()),
    field("Discovery prefix", el("input", { value: prefix, required: true })),
    el("button", "Look again"),
  );
  const made = section("Other makers' devices", list, look);
  const { again } = load(list, signal, async (turn) => {
    const { devices } = await get("announced", { prefix }, turn);
    const found = devices.map((one) => candidate(one, prefix));
    refresh(list, found.length ? el("ul.orders", found) : el("p.muted", prose(NONE)));
  });
  return made;
}

export function show(view, _route, signal) {
  const [ways, others] = [el("div.stack"), el("div.stack")];
  view.append(heading("Add a device"), el("div.columns", ways, others));
  redraw(signal, () => {
    if (live.status) refresh(ways, welcome(live.status, "A board"));
    if (canAct() && !others.hasChildNodes()) others.append(adoption(signal));
  });
}
