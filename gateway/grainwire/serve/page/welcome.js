// How to add a board. It stays on the first view until a reading has come.

import { command } from "./command.js";
import { el } from "./dom.js";
import { prose } from "./parts.js";

const PROGRAM = `import time
import grainlet

node = grainlet.Node("grainlet.json")
air = node.sensor("air", "temperature", unit="°C", decimals=1)

while True:
    air.record(21.5)  # read your sensor here
    node.poll()
    time.sleep(1)`;

const step = (text, typed) => [
  el("p.muted", prose(text)),
  typed && el("pre", { tabindex: 0 }, typed),
];

const way = (title, ...steps) => el("li", el("h3", title), steps);

/** The link as a board would name it, and what to know of it. */
function boardLink({ links = [], board_link }) {
  const [, local] = links.join(" ").match(/embedded broker on (mqtts?:\/\/127\.\S+)/) ?? [];
  if (local)
    return [local, " The broker listens only on this host: `--listen` opens it to others."];
  if (board_link) return [board_link, ""];
  return [
    "usb",
    " For a board on a network, give `--link mqtt://ADDRESS:1883` with your broker's.",
  ];
}

export function welcome({ gateway }, title) {
  const card = (...parts) => el("section.card.welcome", { key: "welcome" }, parts);
  if (gateway.is_hub) {
    const sync = step("On each gateway:", "grainwire sync postgresql://…");
    return card(el("h2", "Add a gateway"), el("ol", way("Send its readings here", sync)));
  }
  const [link, aboutLink] = boardLink(gateway);
  return card(
    el("h2", title),
    el("p.muted", "Choose a way. The board then appears among the devices by itself."),
    el(
      "ol",
      way(
        "A board on USB",
        step(
          "Plug in a Pico or an ESP32 that has MicroPython. This enrols it, and puts the library and a program on it. Add `--wifi SSID` to send over Wi-Fi.",
          command("flash my-board"),
        ),
      ),
      way(
        "Your own program",
        step("Save this as `main.py`."),
        el("pre.program", { tabindex: 0 }, PROGRAM),
        step("Put it on a board on USB.", command("flash my-board --program main.py")),
        step(
          `Or write the board's key to a file.${aboutLink}`,
          command(`device add my-board --link ${link} --config grainlet.json`),
        ),
        step(
          "Then copy `grainlet.json`, `main.py` and the `grainlet` library to the board, and reset it. On a computer that has grainwire, `python main.py` runs it as it is.",
        ),
      ),
      way(
        "Readings that you already have",
        step("Each numeric column of a logger's file becomes a sensor.", command("import log.csv")),
      ),
      way(
        "No hardware yet",
        step(
          "Simulated boards, in a scratch folder and with a page of their own.",
          command("demo"),
        ),
      ),
    ),
  );
}
