// Which alerts are firing, and what they have reported.

import { get } from "./api.js";
import { deviceHref } from "./card.js";
import { el, refresh } from "./dom.js";
import { ago, moment, plural, whole } from "./format.js";
import { live, now, redraw } from "./live.js";
import { load } from "./load.js";
import { heading, nothing, pill, row, table } from "./parts.js";
import { href } from "./route.js";

const EVERY_MS = 3000;
const REPORTS = 100;
const ALL_REPORTS = 2000;
const NOTICES = 3;
const EXAMPLE = `[[alert]]
name = "freezer"
sensor = "ds18b20-*"
above = -15
for = "5m"
notify = "ntfys://ntfy.sh/your-own-long-topic"`;

const alerts = () => live.status?.gateway.alerts ?? [];

const began = ({ time_ms }) => `Reported at ${moment(time_ms)}, ${ago(time_ms, now())}.`;

/** For other views: the first few that are firing, of one device or of all. */
export function firingNotices(device) {
  const firing = alerts()
    .flatMap((alert) => alert.firing)
    .filter((one) => !device || one.device === device);
  const link = (text) => el("a", { href: href("alerts") }, text);
  const notice = (one) =>
    el("div.notice.problem", el("p", link(one.alert), ": ", one.text), el("p.muted", began(one)));
  const more = firing.length - NOTICES;
  return [firing.slice(0, NOTICES).map(notice), more > 0 && el("p", link(`${more} more firing`))];
}

/** With a link, if its device has a page. */
function reportText({ device, text }) {
  const isKnown = live.status?.devices.some((one) => one.name === device);
  return isKnown ? el("a", { href: deviceHref(device) }, text) : text;
}

function alertCard({ name, watches, firing }, at) {
  const state = firing.length ? pill("Firing", "problem") : pill("Quiet", "good");
  return el(
    "article.card",
    { key: at, "aria-label": name },
    el("div.title", el("h2", name), live.error ? pill("Unknown") : state),
    el("p.muted", `When ${watches}.`),
    firing.map((one) =>
      el("div.notice.problem", el("p", reportText(one)), el("p.muted", began(one))),
    ),
  );
}

function states({ is_hub, running }) {
  if (is_hub)
    return nothing(
      "Each gateway has its own",
      "A gateway's page has its alerts and their history.",
    );
  if (!running)
    return nothing("No alert is watching", "Alerts work only while the gateway runs and answers.");
  if (!alerts().length) {
    const how = "Put one like this in the settings file, and start the gateway again.";
    return nothing("No alert is set up", how, el("pre.program", { tabindex: 0 }, EXAMPLE));
  }
  const all = [...alerts().entries()].sort(([, a], [, b]) => !a.firing.length - !b.firing.length);
  return el(
    "div.cards",
    all.map(([at, alert]) => alertCard(alert, at)),
  );
}

function historyRow(report) {
  const { time_ms, firing, alert, text } = report;
  const change = firing ? pill("Began", "warning") : pill("Ended");
  return row(
    `${time_ms} ${alert} ${text}`,
    moment(time_ms),
    [change, " ", alert],
    reportText(report),
  );
}

export function show(view, _route, signal) {
  const [present, history] = [el("div.stack"), el("div.stack")];
  view.append(heading("Alerts"), present, history);
  redraw(signal, () => live.status && refresh(present, states(live.status.gateway)));
  let limit = REPORTS;

  async function work(turn) {
    if (!live.status || live.status.gateway.is_hub) return;
    const { total, reports } = await get("alerts", { limit }, turn);
    const onclick = () => ((limit = ALL_REPORTS), again());
    const all = el("button.link", { onclick }, `Show all ${whole(total)}`);
    refresh(
      history,
      el("h2", "History"),
      el(
        "p.muted",
        total ? `${plural(total, "report")}, the newest first.` : "Nothing has been reported.",
      ),
      total > 0 &&
        el("div.card.listing", table(["Time", "Alert", "Report"], reports.map(historyRow))),
      total > reports.length && el("p", all),
    );
  }

  const { first, again } = load(history, signal, work, EVERY_MS);
  return first;
}
