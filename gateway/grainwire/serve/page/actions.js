// The one way to change something: ask first, get the token, send, and say what happened.

import { events, hasToken, send, tokenAdvice, useToken } from "./api.js";
import { el, replace } from "./dom.js";
import { live } from "./live.js";
import { field, prose } from "./parts.js";

const SAID_MS = 10000;
const said = document.getElementById("said");
let saying;

/** A hub only shows what its gateways sent, so a view offers no control there. */
export const canAct = () => live.status?.gateway.is_hub === false;

/** Shows a sentence at the foot of the window. Any but a good one stays until it is closed. */
export function say(text, level = "good") {
  const close = () => replace(said);
  clearTimeout(saying);
  if (level === "good") saying = setTimeout(close, SAID_MS);
  const role = level === "problem" && "alert";
  const button = el("button.link", { onclick: close }, "Close");
  replace(said, el(`div.notice.${level}`, el("p", { role }, prose(text)), button));
}

/** A question in a dialog, with any fields. Resolves to whether the answer was `verb`. */
export function confirmed({ title, text, verb, danger = false }, ...fields) {
  return new Promise((resolve) => {
    const onsubmit = (event) => {
      event.preventDefault();
      dialog.close("yes");
    };
    const onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
    const buttons = el(
      "div.controls",
      el("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
      el(danger ? "button.danger" : "button.primary", verb),
    );
    const about = text && el("p", prose(text));
    const form = el("form.stack", { onsubmit }, el("h2", title), about, fields, buttons);
    const dialog = el("dialog", { onclose, "aria-label": title }, form);
    document.body.append(dialog);
    addEventListener("hashchange", () => dialog.close(), { once: true });
    dialog.showModal();
  });
}

export const tokenInput = () =>
  el("input", {
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    autocomplete: "current-password",
  });

async function gotToken(wasWrong) {
  const input = tokenInput();
  const title = wasWrong ? "That token is not the right one" : "A change needs the token";
  const question = { title, text: tokenAdvice(), verb: "Continue" };
  if (!(await confirmed(question, field("Token", input)))) return false;
  useToken(input.value.trim());
  return true;
}

async function withToken(request) {
  for (let wasWrong = false; hasToken() || (await gotToken(wasWrong)); wasWrong = true) {
    try {
      return await request();
    } catch (error) {
      if (error.status !== 401) throw error;
    }
  }
  return null;
}

const underWay = new Set();

/**
 * act("quarantine/replay", { settings, body, method, confirm, done })
 *
 * `confirm` is a question for `confirmed`, for what cannot be undone. `done` turns the answer into
 * a sentence, or into [sentence, level]. Every view then loads again. Resolves to the answer, or
 * to null if the user drew back or the server refused. A second click meanwhile sends nothing.
 */
export async function act(path, { settings, body, method = "POST", confirm, done }) {
  const key = JSON.stringify([method, path, settings, body]);
  if (underWay.has(key)) return null;
  underWay.add(key);
  try {
    if (confirm && !(await confirmed({ danger: true, ...confirm }))) return null;
    const answer = await withToken(() => {
      say("Working…", "note");
      return send(method, path, settings, body).finally(() => replace(said));
    });
    if (answer) say(...[done(answer)].flat());
    return answer;
  } catch (error) {
    const doubt = error.status === 0 ? " The change may or may not have been made." : "";
    say(error.message + doubt, "problem");
    return null;
  } finally {
    underWay.delete(key);
    events.dispatchEvent(new Event("changed"));
  }
}
