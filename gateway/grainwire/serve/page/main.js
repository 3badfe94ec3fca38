// The frame of the page: which view shows, the state of the connection, and the token.
// A new view is a module with `show(element, route, signal)`, which is named here.

import { tokenInput } from "./actions.js";
import { events, hasToken, tokenAdvice, useToken } from "./api.js";
import * as adding from "./adding.js";
import * as alerts from "./alerts.js";
import * as charts from "./charts.js";
import * as device from "./device.js";
import * as devices from "./devices.js";
import { el, refresh, replace } from "./dom.js";
import { moment } from "./format.js";
import * as goals from "./goals.js";
import * as grains from "./grains.js";
import * as health from "./health.js";
import { live, start } from "./live.js";
import { load } from "./load.js";
import * as map from "./map.js";
import { failure, field, nothing } from "./parts.js";
import * as quarantine from "./quarantine.js";
import { current, href } from "./route.js";

// A view is a module with `show(element, route, signal)`. Its name here is its route, and it has a
// tab unless it exports `under`, the name of the view whose tab it shares.
const VIEWS = new Map(
  Object.entries({
    devices,
    device,
    adding,
    charts,
    grains,
    map,
    goals,
    alerts,
    quarantine,
    health,
  }),
);
const tabs = new Map(
  [...VIEWS.keys()]
    .filter((name) => !VIEWS.get(name).under)
    .map((name) => [name, el("a", { href: href(name) }, name[0].toUpperCase() + name.slice(1))]),
);
const main = document.querySelector("main");
const [connection, stale, version, links] = ["connection", "stale", "version", "links"].map((id) =>
  document.getElementById(id),
);

let session = null;
let showing = new AbortController();
let kept = {};
let triedToken = false;

async function show() {
  if (session.signal.aborted) return;
  showing.abort();
  const { signal } = (showing = new AbortController());
  const route = current();
  kept = route.kept;
  const name = VIEWS.has(route.view) ? route.view : "devices";
  const tab = tabs.get(VIEWS.get(name).under ?? name);
  for (const link of tabs.values()) link.ariaCurrent = link === tab ? "page" : null;
  document.title = `${tab.textContent} · Grainwire`;
  const place = el("div");
  replace(main, place);
  let isShown = false;
  // A view whose `show` fails is started afresh.
  await load(place, signal, async (turn) => {
    if (isShown) return;
    const attempt = new AbortController();
    const end = () => attempt.abort();
    signal.addEventListener("abort", end);
    turn.addEventListener("abort", () => isShown || end());
    const view = el(`div.view.${name}`);
    replace(place, view);
    await VIEWS.get(name).show(view, route, attempt.signal);
    isShown ||= !turn.aborted;
  }).first;
  if (!signal.aborted && kept.scrollY) scrollTo(0, kept.scrollY);
}

function connectionState({ status, error }) {
  if (session.signal.aborted) return ["Locked", ""];
  if (error) return [error.status ? "Server trouble" : "No connection", "problem"];
  const { running, is_hub, is_hung, trouble } = status.gateway;
  if (trouble) return ["Not storing", "problem"];
  if (status.store?.damage) return ["Store damaged", "problem"];
  if (is_hub) return ["Fleet hub", "good"];
  if (is_hung) return ["Not answering", "problem"];
  return running ? ["Live", "good"] : ["Gateway stopped", "warning"];
}

function showConnection() {
  const [text, tone] = connectionState(live);
  refresh(connection, text);
  connection.className = `pill ${tone}`;
  stale.hidden = !live.error || session.signal.aborted;
  const since = live.status ? ` What you see is from ${moment(live.status.now_ms)}.` : "";
  refresh(stale, live.error && `${live.error.message}${since} The page keeps trying.`);
  links.hidden = hasToken() || session.signal.aborted; // a link cannot carry the token
  if (live.status) refresh(version, `Grainwire ${live.status.version}`);
}

function askForToken() {
  if (session.signal.aborted) return;
  session.abort();
  showing.abort();
  showConnection();
  const input = tokenInput();
  const onsubmit = (event) => {
    event.preventDefault();
    useToken(input.value.trim());
    triedToken = true;
    begin();
  };
  const form = el(
    "form.controls",
    { onsubmit },
    field("Token", input),
    el("button.primary", "Open"),
  );
  const wrong = triedToken && failure(new Error("That token is not the right one."));
  replace(main, nothing("This page needs its token", tokenAdvice(), form, wrong));
  input.focus();
}

async function begin() {
  session = new AbortController();
  await start(session.signal);
  show();
}

history.scrollRestoration = "manual"; // the browser would scroll before the view has loaded
replace(document.querySelector("nav"), [...tabs.values()]);
live.addEventListener("status", showConnection);
events.addEventListener("locked", askForToken);
addEventListener("hashchange", async () => {
  const { name } = document.activeElement;
  main.focus({ preventScroll: true });
  kept.scrollY = scrollY;
  scrollTo(0, 0);
  await show();
  if (name) document.getElementsByName(name)[0]?.focus({ preventScroll: true }); // a filter keeps the keyboard
});
begin();
