// What every view may watch: the status, and each sensor's latest reading.

import { ask, events, get, sleep } from "./api.js";
import { useStore } from "./command.js";

const STATUS_MS = 2000;
const SILENCE_MS = 15000;
const SENSORS_MS = 30000;
const RETRY_MS = 2000;
const REDRAW_MS = 300;
const AHEAD_MS = 60000; // two sound clocks differ by less

/** Raises "status", "sensors" and "readings". */
export const live = Object.assign(new EventTarget(), { status: null, error: null, sensors: null });

let skew = 0;
let sensorsAsked = 0;

/** The server's time, since a phone's clock may be wrong. */
export const now = () => Date.now() + skew;

export const isAhead = (reading) => reading.time_ms >= now() + AHEAD_MS;

/** Of a sensor, or of one of its readings. */
export function sensorKey(one) {
  const names = [one.device, one.observer_id ?? one.sensor, one.unit ?? ""];
  const apart = JSON.stringify([...names, one.subject]); // of sensors that share an id
  return (one.shares_id ?? live.sensors?.has(apart)) ? apart : JSON.stringify(names);
}

/** Calls `listener` at each of these events, until `signal` ends it. */
export function watch(names, signal, listener) {
  for (const name of names) live.addEventListener(name, listener, { signal });
}

/** Draws now, and soon after anything here has changed. */
export function redraw(signal, draw) {
  let due = null;
  watch(["status", "sensors", "readings"], signal, () => {
    due ??= setTimeout(() => ((due = null), signal.aborted || draw()), REDRAW_MS);
  });
  draw();
}

async function readStatus() {
  const wasAway = live.error;
  try {
    live.status = await get("status", {}, AbortSignal.timeout(SILENCE_MS));
    live.error = null;
    useStore(live.status.gateway);
    const offset = live.status.now_ms - Date.now();
    if (Math.abs(offset - skew) > 1000) skew = offset;
  } catch (error) {
    live.error = error;
  }
  live.dispatchEvent(new Event("status"));
  if (wasAway && !live.error) events.dispatchEvent(new Event("changed"));
}

export async function readSensors() {
  sensorsAsked = Date.now();
  const { sensors } = await get("sensors", {}, AbortSignal.timeout(SILENCE_MS));
  live.sensors = new Map(sensors.map((sensor) => [sensorKey(sensor), sensor]));
  live.dispatchEvent(new Event("sensors"));
}

/** A reading that is dated ahead stands only while its sensor has no other. */
function current(known, reading) {
  if (known && isAhead(known) !== isAhead(reading)) return isAhead(known) ? reading : known;
  return reading.time_ms >= (known?.time_ms ?? 0) ? reading : known;
}

function take(readings) {
  for (const reading of readings) {
    const sensor = live.sensors?.get(sensorKey(reading));
    if (sensor?.latest?.subject !== reading.subject) sensorsAsked = 0;
    if (sensor) sensor.latest = current(sensor.latest, reading);
  }
  if (readings.length) live.dispatchEvent(new CustomEvent("readings", { detail: readings }));
}

// EventSource cannot send a token, so the stream is read by hand.
async function follow(signal) {
  const response = await ask("stream", { readings: "latest" }, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    take(
      lines.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6))),
    );
  }
}

/** A hidden tab gives its stream up, since a browser allows six connections to one server. */
async function keepFollowing(signal) {
  while (!signal.aborted) {
    if (!document.hidden) {
      const shown = new AbortController();
      const until = { signal: shown.signal };
      document.addEventListener("visibilitychange", () => shown.abort(), until);
      signal.addEventListener("abort", () => shown.abort(), until);
      // After an outage the stream may look open, and never speak again.
      live.addEventListener("status", () => live.error && shown.abort(), until);
      await follow(shown.signal).catch(() => {});
      shown.abort();
      sensorsAsked = 0;
    }
    await sleep(RETRY_MS);
  }
}

async function keepAsking(signal) {
  for (let tookMs = 0; !signal.aborted;) {
    await sleep(Math.max(STATUS_MS, live.error ? 0 : 5 * tookMs)); // a large fleet is asked less often
    if (document.hidden || signal.aborted) continue;
    const started = Date.now();
    const stored = live.status?.stored;
    await readStatus();
    tookMs = Date.now() - started;
    // The first readings may have come before the stream was open.
    if (!live.sensors?.size && live.status?.stored !== stored) sensorsAsked = 0;
    if (Date.now() - sensorsAsked > SENSORS_MS) readSensors().catch(() => {});
  }
}

export async function start(signal) {
  const readBoth = () => Promise.all([readStatus(), readSensors().catch(() => {})]);
  await readBoth();
  events.addEventListener("changed", readBoth, { signal });
  keepAsking(signal);
  keepFollowing(signal);
}
