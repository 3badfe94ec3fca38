// What an empty gateway says.

import { el } from "./dom.js";
import { prose } from "./parts.js";

/** The broker as a board would name it. */
function brokerLink(gateway) {
  const [url] = (gateway.links ?? []).join(" ").match(/mqtts?:\/\/[^\s,;]+/) ?? [
    "mqtt://0.0.0.0:1883",
  ];
  const local = ["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
  return url.replace(/0\.0\.0\.0|\[::\]/, local ? "THIS-HOST" : location.hostname);
}

function way(title, text, command) {
  return el("li", el("h3", title), el("p.muted", prose(text)), el("pre", { tabindex: 0 }, command));
}

export function welcome({ gateway }) {
  if (gateway.is_hub) {
    const ways = way(
      "Send a gateway's readings here",
      "On each gateway:",
      "grainwire sync postgresql://…",
    );
    return el("section.card.welcome", el("h2", "No gateway has reported yet"), el("ol", ways));
  }
  const grainwire = (words) => `grainwire ${words}${gateway.data ? ` --data ${gateway.data}` : ""}`;
  return el(
    "section.card.welcome",
    el("h2", "Add your first board"),
    el("p.muted", "Choose a way. The board appears here by itself, with its first reading."),
    el(
      "ol",
      way(
        "A board on USB",
        "Plug in a Pico or an ESP32 that has MicroPython. This enrols it, and puts the library and a program on it. Add `--wifi SSID` to send over Wi-Fi.",
        grainwire("flash my-board"),
      ),
      way(
        "Your own program",
        "This writes the board's key. Copy that file and the `grainlet` library to the board, and open it with `grainlet.Node()`.",
        grainwire(`device add my-board --link ${brokerLink(gateway)} --config grainlet.json`),
      ),
      way(
        "Readings that you already have",
        "Each numeric column of a logger's file becomes a sensor.",
        grainwire("import log.csv"),
      ),
      way(
        "No hardware yet",
        "Simulated boards, in a scratch folder and with a page of their own.",
        "grainwire demo",
      ),
    ),
  );
}
