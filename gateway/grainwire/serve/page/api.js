// Asking the server. The token travels in a header, never in a cookie or an address.

import { useStore } from "./command.js";
import { queryText } from "./route.js";

const KEY = "grainwire-token";

/** Raises "locked" when reading needs the token, and "changed" when views should load again. */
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

export const tokenAdvice = () =>
  "Run `grainwire token` on the gateway, with the gateway's own `--data` if it has one, and paste what it prints. On a hub, or wherever the server was given `GRAINWIRE_HTTP_TOKEN`, paste that. This browser will remember it.";

/** `status` is HTTP's, or 0 for no answer. A passing failure is worth another try. */
const failed = (message, status) =>
  Object.assign(new Error(message), { status, isPassing: !status || status >= 500 });

function unanswered(error) {
  throw error.name === "AbortError" ? error : failed("The server does not answer.", 0);
}

async function request(path, settings, options) {
  const sent = token;
  const headers = { ...options.headers, ...(sent && { Authorization: `Bearer ${sent}` }) };
  const address = `api/v1/${path}${queryText(settings)}`;
  const response = await fetch(address, { ...options, headers }).catch(unanswered);
  if (response.ok) return response;
  if (response.status === 401 && token === sent) useToken(null);
  const { error, code, data } = await response
    .json()
    .catch(() => ({ error: `error ${response.status}` }));
  if (data) useStore({ data });
  const sentence = `${error.charAt(0).toUpperCase()}${error.slice(1)}.`;
  throw Object.assign(failed(sentence, response.status), { code });
}

export async function ask(path, settings = {}, signal = null) {
  const hadToken = hasToken();
  try {
    return await request(path, settings, { signal });
  } catch (error) {
    if (error.status !== 401) throw error;
    // It may have been another store's token, on a server that needs none.
    if (hadToken || hasToken()) return ask(path, settings, signal);
    events.dispatchEvent(new Event("locked"));
    throw error;
  }
}

/** For `act`, which views use. */
export async function send(method, path, settings = {}, body = undefined) {
  const headers = { "Content-Type": "application/json" };
  const response = await request(path, settings, { method, headers, body: JSON.stringify(body) });
  return response.json().catch(unanswered);
}

/** Saves an answer as a file. A plain link cannot carry the token. */
export async function download(name, path, settings) {
  save(name, await (await ask(path, settings)).blob().catch(unanswered));
}

export function save(name, blob) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
}

export const get = async (...asked) => (await ask(...asked)).json().catch(unanswered);

export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
