// Every chosen sensor over one span of time. Only the charts in view ask for data.

import { get } from "./api.js";
import { Chart } from "./chart.js";
import { el, replace } from "./dom.js";
import { plural } from "./format.js";
import { live, now, readSensors, sensorKey, watch } from "./live.js";
import { failure, field, heading, nothing, select } from "./parts.js";
import { go, href, remember } from "./route.js";
import { PRESETS, Span, spanControls } from "./span.js";

const AT_ONCE = 24;
const YOUNG_MS = 180000; // boards that have just started have little to show
const TICK_MS = 250;
const HINT = "Drag across a chart to zoom in, and double-click to zoom out. Keys: arrows, + and −.";

/** From the first reading of these sensors to their last. */
async function extent(sensors) {
  const firsts = sensors.map(({ device, observer_id, unit }) =>
    get("series", { device: device ?? "", observer: observer_id, unit, points: 1 }),
  );
  const channels = (await Promise.all(firsts)).flatMap((series) => series.channels);
  const times = [
    ...channels.flatMap((one) => [one.first_ms[0], one.last_ms[0]]),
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

export async function show(view, route, signal) {
  if (!live.sensors) await readSensors();
  if (typeof uPlot === "undefined")
    throw new Error("The charts need the package uplot-python, which is not installed.");
  const { device, observer } = route.settings;
  const chosen = () =>
    [...live.sensors.values()].filter(
      (one) => (!device || one.device === device) && (!observer || one.observer_id === observer),
    );
  const span = new Span(+route.settings.span || PRESETS.get("10 min"), +route.settings.end || null);
  const settings = () => ({ device, observer, span: span.length, end: span.end });
  const charts = new Map();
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
      const chart = new Chart(sensor, span);
      charts.set(chart.key, chart);
      list.append(chart.element);
      inView.observe(chart.area);
      resized.observe(chart.area);
    }
    if (!controls.contains(document.activeElement))
      replace(controls, filters(device, observer, settings));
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

  const each = (act) => charts.forEach(act);
  const all = () => showAll().catch((error) => replace(rest, failure(error)));
  view.append(heading("Charts", null, controls), spanControls(span, all, signal), list, rest);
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
    clearTimeout(remembering); // Safari allows few changes of address a second
    remembering = setTimeout(() => signal.aborted || remember("charts", settings()), 200);
  });
  watch(["sensors"], signal, () => {
    addCharts();
    each((chart) => (chart.stale = true));
  });
  watch(["readings"], signal, ({ detail }) => {
    for (const reading of detail) {
      const chart = charts.get(sensorKey(reading));
      // A backlog arrives late, so even a span in the past may have gained readings.
      if (chart && reading.time_ms >= span.range[0]) chart.stale = true;
    }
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
    each((chart) => Object.assign(chart, { visible: false }).plot.destroy());
  });
}
