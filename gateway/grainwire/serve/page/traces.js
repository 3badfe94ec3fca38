// A trace is one channel of one sensor, as the server's `chart` gives it: columns of buckets.

import { get } from "./api.js";
import { iso, zone } from "./format.js";
import { sensorKey } from "./live.js";

const FORMS = { level: "line", counter: "bars", total: "bars", angle: "angle", state: "bands" };

export const formOf = (trace) => FORMS[trace.kind];

export const scaleOf = (trace) => `${formOf(trace)} ${trace.sensor.unit}`;

export const fullTurn = (trace) => (trace.sensor.unit.startsWith("rad") ? 2 * Math.PI : 360);

export const nameOf = (sensor) =>
  [sensor.device, sensor.observer_id].filter(Boolean).join(" / ") +
  (sensor.shares_id ? ` (${sensor.subject})` : "");

/** The filters that find a sensor's readings. */
export const filtersOf = (sensor) => ({
  device: sensor.device,
  observer: sensor.observer_id,
  subject: sensor.shares_id ? sensor.subject : null,
});

/** The same, for the routes that tell units apart and know the host by an empty name. */
export const exactly = (sensor) => ({
  ...filtersOf(sensor),
  device: sensor.device ?? "",
  unit: sensor.unit,
});

export const during = ([since, until]) => ({ since: iso(since), until: iso(until) });

/** The times that a bucket covers on the chart. */
export const extentOf = (trace, at) =>
  ["bars", "bands"].includes(formOf(trace))
    ? [trace.start_ms[at], trace.end_ms[at]]
    : [trace.first_ms[at], trace.last_ms[at]];

export function middle(trace, at) {
  const [start, end] = extentOf(trace, at);
  return (start + end) / 2;
}

/** The places of the buckets in a range, without the readings that lead a line out of it. */
export function within(trace, [since, until]) {
  const [from, to] = [Math.max(since, trace.range[0]), Math.min(until + 1, trace.range[1])];
  return [...trace.count.keys()].filter((at) => {
    const [start, end] = extentOf(trace, at);
    return end >= from && start < to;
  });
}

/** The place of the bucket that is nearest to a time. */
export function nearest(trace, ms, places) {
  const away = places.map((at) => {
    const [start, end] = extentOf(trace, at);
    return Math.max(start - ms, ms - end);
  });
  return places[away.indexOf(Math.min(...away))];
}

/** Whether retention has left only hourly summaries of some of a range. */
export const isRolledUp = ({ rolled_up }, [since, until]) =>
  Boolean(rolled_up) && since < rolled_up[1] && until >= rolled_up[0];

export async function readTraces(sensor, range, settings, signal) {
  const asked = { ...exactly(sensor), ...during(range), timezone: zone, ...settings };
  const { channels, ...whole } = await get("chart", asked, signal);
  const key = (channel) => `${sensorKey(sensor)} ${channel.name}`;
  return channels.map((channel) => ({ ...whole, ...channel, sensor, range, key: key(channel) }));
}

/** Asks only for the last buckets, since the server counts the whole range that it is given. */
export function newestTexts(trace, limit, values, signal) {
  let found = 0;
  const at = trace.count.findLastIndex((count) => (found += count) > limit);
  const range = [trace.first_ms[at] ?? trace.range[0], trace.range[1]];
  const asked = { ...filtersOf(trace.sensor), ...during(range), order: "newest", limit, values };
  return get("readings", asked, signal);
}
