// The frame of the page: which view shows, the state of the connection, and the token.

import { events, hasToken, useToken } from "./api.js";
import * as charts from "./charts.js";
import * as devices from "./devices.js";
import { el, refresh, replace } from "./dom.js";
import { moment } from "./format.js";
import * as goals from "./goals.js";
import * as grains from "./grains.js";
import { live, start } from "./live.js";
import * as map from "./map.js";
import { failure, field, nothing } from "./parts.js";
import * as quarantine from "./quarantine.js";
import { current } from "./route.js";

const VIEWS = new Map(Object.entries({ devices, charts, grains, map, goals, quarantine }));
const main = document.querySelector("main");
const [connection, stale, version, links] = ["connection", "stale", "version", "links"].map((id) =>
  document.getElementById(id),
);

let session = null;
let showing = new AbortController();
let triedToken = false;

async function show() {
  if (session.signal.aborted) return;
  showing.abort();
  const { signal } = (showing = new AbortController());
  const route = current();
  const name = VIEWS.has(route.view) ? route.view : "devices";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
    if (link.ariaCurrent) document.title = `${link.textContent} · Grainwire`;
  }
  const view = el(`div.view.${name}`);
  replace(main, view);
  try {
    await VIEWS.get(name).show(view, route, signal);
  } catch (error) {
    if (!signal.aborted) view.append(failure(error));
  }
}

function connectionState({ status, error }) {
  if (session.signal.aborted) return ["Locked", ""];
  if (error) return ["No connection", "problem"];
  const { running, is_hub, trouble } = status.gateway;
  if (trouble) return ["Not storing", "problem"];
  if (status.store?.damage) return ["Store damaged", "problem"];
  if (is_hub) return ["Fleet hub", "good"];
  return running ? ["Live", "good"] : ["Gateway stopped", "warning"];
}

function showConnection() {
  const [text, tone] = connectionState(live);
  refresh(connection, text);
  connection.className = `pill ${tone}`;
  stale.hidden = !live.error || session.signal.aborted;
  const since = live.status ? ` What you see is from ${moment(live.status.now_ms)}.` : "";
  refresh(stale, live.error && `The server does not answer.${since} The page keeps trying.`);
  links.hidden = hasToken() || session.signal.aborted; // a link cannot carry the token
  if (live.status) refresh(version, `Grainwire ${live.status.version}`);
}

function askForToken() {
  if (session.signal.aborted) return;
  session.abort();
  showing.abort();
  showConnection();
  const input = el("input", {
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    autocomplete: "current-password",
  });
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
  const about =
    "Run `grainwire token` on the gateway, and paste what it prints. This browser will remember it.";
  const wrong = triedToken && failure(new Error("That token is not the right one."));
  replace(main, nothing("This page needs its token", about, form, wrong));
  input.focus();
}

async function begin() {
  session = new AbortController();
  await start(session.signal);
  show();
}

live.addEventListener("status", showConnection);
events.addEventListener("locked", askForToken);
addEventListener("hashchange", async () => {
  const { name } = document.activeElement;
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  await show();
  if (name) document.getElementsByName(name)[0]?.focus(); // a filter keeps the keyboard
});
begin();
