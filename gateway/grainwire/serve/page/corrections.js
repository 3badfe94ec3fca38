// Calibrating, discarding and describing a sensor, and the list in which that is undone.

import { act, canAct, confirmed, say } from "./actions.js";
import { el } from "./dom.js";
import { iso, moment, plural } from "./format.js";
import { field, select } from "./parts.js";
import { LAST_MS } from "./period.js";
import { spanText } from "./span.js";
import { exactly, nameOf } from "./traces.js";

const KINDS = [
  ["level", "Level, such as a temperature"],
  ["counter", "Counter, which only rises"],
  ["total", "Total, which may also fall"],
  ["angle", "Angle, which wraps round"],
  ["state", "State, such as a door's"],
];

export const corrects = (one, sensor) =>
  one.device === sensor.device &&
  one.observer_id === sensor.observer_id &&
  [null, sensor.unit].includes(one.unit);

export const coveredBy = (one) => [one.since_ms ?? 0, one.until_ms ?? LAST_MS];

function when([since, until]) {
  if (since != null && until != null) return `from ${spanText([since, until])}`;
  if (since != null) return `from ${moment(since)} on`;
  return until == null ? "for all time" : `up to ${moment(until)}`;
}

function inWords(one) {
  const terms = [
    +one.scale !== 1 && `× ${one.scale}`,
    +one.offset && one.offset.replace(/^\d/, "+$&"),
  ];
  const valid = { "..": "any value is valid", declared: "valid range as declared" }[one.valid];
  const [low, high] = one.valid?.split("..") ?? [];
  const range = ["valid", low && `from ${low}`, high && `up to ${high}`].filter(Boolean).join(" ");
  const span = when([one.since_ms, one.until_ms]);
  const what = {
    calibration: `Calibrated ${terms.filter(Boolean).join(", ") || "+0"} ${span}`,
    discard: `Discarded ${span}`,
    description: `Set: ${[one.kind && `kind ${one.kind}`, one.valid && (valid ?? range)].filter(Boolean).join(", ")}`,
  }[one.action];
  return one.channel ? `${what} (channel ${one.channel})` : what;
}

// A browser's own field for numbers may drop a decimal comma, and make 15 of 1,5.
const numberInput = (value, placeholder) =>
  el("input", {
    pattern: String.raw`\s*[+\-]?(\d+\.?\d*|\.\d+)([eE][+\-]?\d+)?\s*`,
    title: "A number with a point, such as -1.5",
    autocomplete: "off",
    value,
    placeholder,
  });

function channelChoice(sensor) {
  const named = sensor.channels.filter(Boolean).map((name) => [name, name]);
  return sensor.channels.length > 1 && select([["", "All channels"], ...named], "", () => {});
}

/** Asks in a dialog. `terms` then gives the request's own settings, or null for none. */
async function correct(sensor, question, fields, terms) {
  const shared = sensor.shares_id ? " It holds for every sensor of the device with this id." : "";
  const title = `${question.verb} ${nameOf(sensor)}`;
  if (!(await confirmed({ ...question, title, text: question.text + shared }, fields))) return null;
  const own = terms();
  if (!own) return say("Nothing was changed.");
  const count = (made) =>
    made.action === "description" ? "" : `, ${plural(made.readings, "reading")}`;
  return act("corrections", {
    settings: { ...exactly(sensor), subject: null, ...own },
    done: (made) => `${inWords(made)}${count(made)}. Undo is below the chart.`,
  });
}

const over = ([since, until], channel) => ({
  since: iso(since),
  until: iso(until),
  channel: channel.value || null,
});

export function calibrate(sensor, ends) {
  const [scale, offset, channel] = [
    numberInput(null, "1"),
    numberInput(null, "0"),
    channelChoice(sensor),
  ];
  const text = `Each value ${when(ends)} is multiplied by the scale, and then the offset is added. The readings stay as they were read.`;
  const fields = [
    field("Offset", offset),
    field("Scale", scale),
    channel && field("Channel", channel),
  ];
  return correct(sensor, { verb: "Calibrate", text }, fields, () => ({
    action: "calibration",
    scale: scale.value || null,
    offset: offset.value || null,
    ...over(ends, channel),
  }));
}

export function discard(sensor, ends) {
  const channel = channelChoice(sensor);
  const text = `The readings ${when(ends)} are left out of charts, figures and alerts. This can be undone until retention removes them.`;
  const question = { verb: "Discard", text, danger: true };
  const terms = () => ({ action: "discard", ...over(ends, channel) });
  return correct(sensor, question, channel && field("Channel", channel), terms);
}

export function describe(sensor) {
  const kind = select(KINDS, sensor.kind, () => {});
  const ends = [0, 1].map((at) => numberInput(sensor.valid?.[at], "No limit"));
  const fields = [
    field("Kind", kind),
    field("Lowest valid value", ends[0]),
    field("Highest valid value", ends[1]),
  ];
  const text =
    "The kind decides how it is charted and summed up. A value outside the range is a fault, and is in no chart, figure or alert. Both hold for old readings too.";
  return correct(sensor, { verb: "Describe", text }, fields, () => {
    const isNew = ends.some((end) => end.value !== end.defaultValue);
    const valid = isNew ? ends.map((end) => end.value).join() : null;
    const changes = { kind: kind.value === sensor.kind ? null : kind.value, valid };
    return changes.kind || valid ? { action: "description", ...changes } : null;
  });
}

/** Those in force for these sensors, oldest first. */
export function correctionList(corrections, sensors) {
  const line = (sensor) => (one) => {
    const onclick = () =>
      act(`corrections/${one.id}/undo`, { done: () => `Undone: ${inWords(one)}.` });
    return el(
      "li",
      { key: one.id },
      el("span", sensors.length > 1 && `${nameOf(sensor)}: `, inWords(one)),
      canAct() && el("button.link", { onclick, "aria-label": `Undo: ${inWords(one)}` }, "Undo"),
    );
  };
  const lines = sensors.flatMap((sensor) =>
    corrections.filter((one) => corrects(one, sensor)).map(line(sensor)),
  );
  return lines.length > 0 && [el("h3", "Corrections in force"), el("ul", lines)];
}
