// The address bar holds the view and its settings, so that a link or Back returns to them.

export function queryText(settings) {
  const given = Object.entries(settings).filter(([, value]) => value != null);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const href = (path, settings = {}) => `#/${path}${queryText(settings)}`;

let shown = null; // the address of the view that is drawn

/** What to draw. */
export function current() {
  shown = location.hash;
  const [path, query] = shown.slice(2).split("?");
  const [view, detail] = path.split("/");
  return { view, detail, settings: Object.fromEntries(new URLSearchParams(query)) };
}

export function go(path, settings) {
  location.hash = href(path, settings);
}

/** Changes the address without drawing the view again. */
export function remember(path, settings) {
  if (location.hash !== shown) return; // the reader has left, and "hashchange" is still to come
  history.replaceState(null, "", href(path, settings));
  shown = location.hash;
}
