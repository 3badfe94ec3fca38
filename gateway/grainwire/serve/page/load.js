// The one way to load a view, to keep it fresh, and to try again.

import { events } from "./api.js";
import { el, refresh } from "./dom.js";
import { failure } from "./parts.js";

const RETRY_MS = 2000;

/**
 * Runs `work(signal)`, which asks and draws: now, every `everyMs` if that is given, after each
 * action, and when the server is back. A failure shows above `place`, which keeps what it had, and
 * is tried again unless the server refused. Returns `first`, which settles after the first try,
 * and `again()`, which drops a try that is under way and starts another.
 */
export function load(place, signal, work, everyMs = null) {
  const trouble = el("div");
  let turn, timer, hasLoaded;

  function stop() {
    turn?.abort();
    clearTimeout(timer);
  }

  function later(ms) {
    timer = setTimeout(() => (document.hidden ? later(ms) : again()), ms);
  }

  async function again() {
    stop();
    if (signal.aborted) return;
    const mine = (turn = new AbortController()).signal;
    let pauseMs = everyMs;
    try {
      await work(mine);
      if (mine.aborted) return;
      trouble.remove();
      hasLoaded = true;
    } catch (error) {
      if (mine.aborted) return;
      if (!("status" in error)) console.error(error); // a fault of the page's own
      if (error.isPassing) pauseMs = RETRY_MS;
      // The banner says when the server is away, so only an empty place needs a word.
      refresh(trouble, !(error.status === 0 && hasLoaded) && failure(error));
      if (!trouble.isConnected) place.before(trouble);
    }
    if (pauseMs) later(pauseMs);
  }

  signal.addEventListener("abort", () => (stop(), trouble.remove()));
  events.addEventListener("changed", again, { signal });
  return { first: again(), again };
}
