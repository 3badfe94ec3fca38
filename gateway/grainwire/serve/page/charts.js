// Every chosen sensor over one span of time. Only the charts in view ask for data.

import { get } from "./api.js";
import { Chart } from "./chart.js";
import { el, replace } from "./dom.js";
import { plural } from "./format.js";
import { KEYS_HELP } from "./gestures.js";
import { live, now, readSensors, sensorKey, watch } from "./live.js";
import { load } from "./load.js";
import { failure, field, heading, nothing, notice, select } from "./parts.js";
import { go, href, remember } from "./route.js";
import { PRESETS, Span, spanControls, typedSpan } from "./span.js";
import { exactly, filtersOf } from "./traces.js";

const AT_ONCE = 24;
const YOUNG_MS = 180000; // boards that have just started have little to show
const TICK_MS = 250;
const CORRECTIONS_MS = 10000; // one may be made in a terminal
const SLIDE_MS = 200; // Safari allows few changes of address a second
const HINT = `Drag to zoom in, or with Shift to select. A click pins a value, and a double click zooms out. ${KEYS_HELP}`;
const RAW = {
  level: "warning",
  text: "Charts, tables and downloads have the values as they were read, with no correction.",
};

// In the address, the keys of each chart that has several sensors. No key has a line break.
const groupsOf = (text = "") =>
  new Map(text.split("\n\n").map((group) => [group.split("\n")[0], group.split("\n").slice(1)]));
const groupsText = (groups) =>
  [...groups]
    .filter(([, others]) => others.length)
    .map((group) => group.flat().join("\n"))
    .join("\n\n") || null;

/** Of a sensor's oldest number, even if only its summary remains, or else of its oldest text. */
async function firstTimes(sensor) {
  const { channels } = await get("series", {
    ...exactly(sensor),
    subject: null,
    points: 1,
    values: "raw",
  });
  if (channels.length) return channels.flatMap((one) => [one.first_ms[0], one.last_ms[0]]);
  const { readings } = await get("readings", { ...filtersOf(sensor), order: "oldest", limit: 1 });
  return readings.map((one) => one.time_ms);
}

/** From the first reading of these sensors to their last. */
async function extent(sensors) {
  const times = [
    ...(await Promise.all(sensors.map(firstTimes))).flat(),
    ...sensors.flatMap((one) => one.latest?.time_ms ?? []),
  ];
  return times.length ? [Math.min(...times), Math.max(...times)] : [now(), now()];
}

function filters(device, observer, settings) {
  const sensors = [...live.sensors.values()];
  const chooser = (label, all, names, chosen, change) => {
    const choices = [
      ["", all],
      ...[...new Set([...names, chosen])].filter(Boolean).map((name) => [name, name]),
    ];
    return field(
      label,
      select(choices, chosen ?? "", (name) =>
        go("charts", { ...settings(), ...change(name || null) }),
      ),
    );
  };
  const ofDevice = sensors.filter((one) => !device || one.device === device);
  return [
    chooser(
      "Device",
      "All devices",
      sensors.map((one) => one.device),
      device,
      (name) => ({ device: name, observer: null }),
    ),
    chooser(
      "Sensor",
      "All sensors",
      ofDevice.map((one) => one.observer_id),
      observer,
      (name) => ({ observer: name }),
    ),
  ];
}

function rawChoice(values, settings) {
  const choices = [
    ["", "Corrected"],
    ["raw", "Raw, as read"],
  ];
  const onchange = (chosen) => go("charts", { ...settings(), values: chosen || null });
  return field("Values", select(choices, values ?? "", onchange));
}

export async function show(view, route, signal) {
  if (!live.sensors) await readSensors();
  if (typeof uPlot === "undefined")
    throw new Error("The charts need the package youplot, which is not installed.");
  const { device, observer } = route.settings;
  const chosen = () =>
    [...live.sensors.values()].filter(
      (one) => (!device || one.device === device) && (!observer || one.observer_id === observer),
    );
  const span = new Span(+route.settings.span || PRESETS.get("10 min"), +route.settings.end || null);
  const values = route.settings.values === "raw" ? "raw" : null;
  const groups = groupsOf(route.settings.with);
  const charts = new Map();
  const each = (act) => charts.forEach(act);

  function settings() {
    each((chart) => groups.set(chart.key, chart.others));
    return { device, observer, span: span.length, end: span.end, values, with: groupsText(groups) };
  }

  const shared = {
    span,
    values,
    corrections: [],
    remember: () => remember("charts", settings(), true),
  };
  const [controls, list, rest] = [el("div.controls"), el("div.stack"), el("div")];
  let room = AT_ONCE;

  async function showAll() {
    const [first, last] = await extent(chosen().slice(0, room));
    const isCurrent = Math.abs(now() - last) < 60000;
    const length = Math.max(10000, ((isCurrent ? now() : last) - first) * 1.04);
    span.set(length, isCurrent ? null : last + length * 0.02);
  }

  const watched = (act) => (entries) =>
    entries.forEach((entry) =>
      act(
        [...charts.values()].find((chart) => chart.area === entry.target),
        entry,
      ),
    );
  const inView = new IntersectionObserver(
    watched((chart, entry) => Object.assign(chart, { visible: entry.isIntersecting }).update()),
    { rootMargin: "100%" },
  );
  const resized = new ResizeObserver(watched((chart) => chart.plot.resize()));

  function addCharts() {
    const sensors = chosen();
    for (const sensor of sensors
      .filter((one) => !charts.has(sensorKey(one)))
      .slice(0, room - charts.size)) {
      const chart = new Chart(sensor, groups.get(sensorKey(sensor)) ?? [], shared, signal);
      charts.set(chart.key, chart);
      list.append(chart.element);
      inView.observe(chart.area);
      resized.observe(chart.area);
    }
    if (!controls.contains(document.activeElement))
      replace(controls, filters(device, observer, settings), rawChoice(values, settings));
    const onclick = () => {
      room += AT_ONCE;
      addCharts();
    };
    const left = sensors.length - charts.size;
    const start = el(
      "p",
      el("a", { href: href("devices") }, "Add a board, or see how the boards are"),
    );
    if (!sensors.length)
      replace(
        rest,
        nothing("No readings yet", "A chart appears here with each sensor's first reading.", start),
      );
    else
      replace(
        rest,
        left > 0
          ? el("button", { onclick }, `Show more of ${plural(left, "other sensor")}`)
          : el("p.muted.hint", HINT),
      );
  }

  const all = () => showAll().catch((error) => replace(rest, failure(error)));
  const bars = [typedSpan(span, signal), spanControls(span, all, signal)];
  replace(view, heading("Charts", null, controls), bars, values && notice(RAW), list, rest);
  if (!route.settings.span && chosen().length) {
    const starts =
      live.status?.devices
        .filter((one) => one.online && (!device || one.name === device))
        .map((one) => one.uptime_ms) ?? [];
    if (!chosen().some((one) => one.latest?.time_ms > span.range[0])) await showAll();
    else if (starts.length && Math.max(...starts) < YOUNG_MS) span.set(PRESETS.get("1 min"));
  }
  if (signal.aborted) return;
  addCharts();

  let remembering;
  span.addEventListener("change", () => {
    each((chart) => chart.update(true));
    clearTimeout(remembering);
    if (!span.isSliding) shared.remember();
    else remembering = setTimeout(() => signal.aborted || remember("charts", settings()), SLIDE_MS);
  });

  async function readCorrections(turn) {
    const { corrections } = await get("corrections", {}, turn);
    if (JSON.stringify(corrections) === JSON.stringify(shared.corrections)) return;
    shared.corrections = corrections;
    each((chart) => (chart.showTools(), (chart.stale = true)));
  }

  load(list, signal, readCorrections, CORRECTIONS_MS);
  watch(["sensors"], signal, () => {
    addCharts();
    each((chart) => (chart.showTools(), (chart.stale = true)));
  });
  watch(["readings"], signal, ({ detail }) => {
    // A backlog arrives late, so even a span in the past may have gained readings.
    const fresh = new Set(detail.filter((one) => one.time_ms >= span.range[0]).map(sensorKey));
    each((chart) => (chart.stale ||= [chart.key, ...chart.others].some((key) => fresh.has(key))));
  });
  const ticking = setInterval(() => {
    if (!document.hidden) each((chart) => chart.visible && (chart.showValue(), chart.update()));
  }, TICK_MS);
  matchMedia("(prefers-color-scheme: dark)").addEventListener(
    "change",
    () => each((chart) => chart.plot.rebuild()),
    { signal },
  );
  signal.addEventListener("abort", () => {
    clearInterval(ticking);
    inView.disconnect();
    resized.disconnect();
    each((chart) => chart.destroy());
  });
}
