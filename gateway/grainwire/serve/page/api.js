// Asking the server. The token travels in a header, never in a cookie or an address.

import { queryText } from "./route.js";

const KEY = "grainwire-token";

export const events = new EventTarget();

let token = null;
try {
  token = localStorage.getItem(KEY);
} catch {
  // Storage is blocked, so the token lasts as long as the page.
}

export const hasToken = () => Boolean(token);

export function useToken(given) {
  token = given;
  try {
    if (given) localStorage.setItem(KEY, given);
    else localStorage.removeItem(KEY);
  } catch {
    // As above.
  }
}

export async function ask(path, settings = {}, signal = null) {
  const sent = token;
  const headers = sent ? { Authorization: `Bearer ${sent}` } : {};
  let response;
  try {
    response = await fetch(`api/v1/${path}${queryText(settings)}`, { headers, signal });
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error("The server does not answer.");
  }
  if (response.ok) return response;
  if (response.status === 401) {
    if (!sent) events.dispatchEvent(new Event("locked"));
    else {
      // It may be another store's, on a server that needs none.
      if (token === sent) useToken(null);
      return ask(path, settings, signal);
    }
  }
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw new Error(`${error.charAt(0).toUpperCase()}${error.slice(1)}.`);
}

export const get = async (...request) => (await ask(...request)).json();

export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

/** Runs `work` now, and again after each pause while the page is in view, until `signal` ends it. */
export async function repeat(pauseMs, signal, work) {
  await work();
  for (;;) {
    await sleep(pauseMs);
    if (signal.aborted) return;
    // The header says so when the server is away, and the view keeps what it last had.
    if (!document.hidden) await work().catch(() => {});
  }
}
