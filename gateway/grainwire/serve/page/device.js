// One device: its sensors, what its board can be asked, its log, and what can be done with it.

import { canAct } from "./actions.js";
import { firingNotices } from "./alerts.js";
import { boardSections } from "./board.js";
import * as card from "./card.js";
import { el, refresh } from "./dom.js";
import { moment } from "./format.js";
import { live, redraw, watch } from "./live.js";
import { management } from "./manage.js";
import { facts, heading, nothing, section } from "./parts.js";
import { href } from "./route.js";

export const under = "devices";

function sensors(device, values) {
  const earlier = values.filter((one) => card.isEarlier(device, one));
  const own = values.filter((one) => !earlier.includes(one));
  const mixed =
    "Sensors with one id share their corrections and alerts. Give each an id of its own if you can.";
  return section(
    "Sensors",
    card.valueList(own, true) || el("p.muted", "It has sent no reading yet."),
    own.some((one) => one.shared) && el("p.muted", mixed),
    earlier.length > 0 &&
      el(
        "details",
        el(
          "summary",
          `From before this name was added again, on ${moment(device.enrolled_ms, 10)}`,
        ),
        card.valueList(earlier, true),
      ),
  );
}

function condition(device) {
  const pose = device.pose && [device.pose, device.pose_frame].filter(Boolean).join(" in ");
  return section(
    "Condition",
    card.counts(device),
    card.details(device),
    facts([
      ["Added", moment(device.enrolled_ms, 16)],
      ["Pose", pose],
      ["Tags", device.tags.join(", ") || null],
    ]),
  );
}

export function show(view, { detail }, signal) {
  const name = decodeURIComponent(detail ?? "");
  const [top, values, board, side, manage] = Array.from({ length: 5 }, () => el("div.stack"));
  const columns = el("div.columns", el("div.stack", values, board), el("div.stack", side, manage));
  view.append(top, columns);
  const find = () => live.status?.devices.find((one) => one.name === name);
  const managed = management(signal);
  let isSure = false; // just after a rename, the status still has the old name
  let isAsking = false;

  function draw() {
    const device = find();
    columns.hidden = !device;
    if (!device) {
      const back = el("a", { href: href("devices") }, "All devices");
      const gone = nothing("No device has this name", "It may be renamed or removed.", back);
      return refresh(top, isSure && gone);
    }
    refresh(
      top,
      heading(name, card.about(device), card.state(device)),
      firingNotices(name),
      device.advice.map(card.advised),
    );
    refresh(values, sensors(device, card.valuesByDevice().get(name)));
    refresh(side, condition(device));
    const elsewhere = `Its commands, settings and log are on the page of its gateway, ${device.gateway}. So are the ways to rename, move, replace and remove it.`;
    refresh(manage, canAct() ? managed(device) : el("p.muted", elsewhere));
    board.hidden = !canAct() || device.revoked || device.online === null;
    if (!board.hidden && !isAsking) {
      isAsking = true;
      boardSections(board, name, find, signal);
    }
  }

  watch(["status"], signal, () => (isSure = true));
  redraw(signal, draw);
}
