// The address bar holds the view and its settings, so that a link or Back returns to them.

export function queryText(settings) {
  const given = Object.entries(settings).filter(([, value]) => value != null);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const href = (path, settings = {}) => `#/${path}${queryText(settings)}`;

const KEPT_STEPS = 50;
const steps = new Map();
let shown = null; // the address of the view that is drawn

/** An object for this step of the history, which Back and Forward bring back. */
function keptHere() {
  const step = history.state?.step ?? Math.random();
  history.replaceState({ ...history.state, step }, "");
  if (!steps.has(step)) steps.set(step, {});
  if (steps.size > KEPT_STEPS) steps.delete([...steps.keys()].find((one) => one !== step));
  return steps.get(step);
}

/** What to draw. In `kept`, a view may leave what the address cannot hold. */
export function current() {
  shown = location.hash;
  const [path, query] = shown.slice(2).split("?");
  const [view, detail] = path.split("/");
  const settings = Object.fromEntries(new URLSearchParams(query));
  return { view, detail, settings, kept: keptHere() };
}

export function go(path, settings) {
  location.hash = href(path, settings);
}

/** Changes the address without drawing the view again. Back returns from a step. */
export function remember(path, settings, isStep = false) {
  if (location.hash !== shown) return; // the reader has left, and "hashchange" is still to come
  const address = href(path, settings);
  if (isStep && address !== shown) history.pushState(null, "", address);
  else history.replaceState(history.state, "", address);
  shown = location.hash;
}
