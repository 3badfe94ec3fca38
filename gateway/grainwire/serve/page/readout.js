// The line below a chart, which says in words what is drawn and links to those readings.

import { el } from "./dom.js";
import { iso, moment, number, plural } from "./format.js";
import { href } from "./route.js";

const spread = (low, high) => (low === high ? number(low) : `${number(low)} to ${number(high)}`);

function listed({ device, observer_id }, since, until, text) {
  const filters = { device, observer: observer_id, since: iso(since), until: iso(until) };
  return el("a", { href: href("grains", filters) }, text);
}

function nearest(channel, ms) {
  const away = channel.first_ms.map((first, at) =>
    Math.abs((first + channel.last_ms[at]) / 2 - ms),
  );
  return away.indexOf(Math.min(...away));
}

/** Counts the buckets that touch a range. */
export function within(channels, [since, until]) {
  const found = { size: 0, low: Infinity, high: -Infinity, gaps: 0 };
  for (const channel of channels) {
    let size = 0;
    channel.count.forEach((count, at) => {
      if (channel.last_ms[at] < since || channel.first_ms[at] > until) return;
      size += count;
      found.low = Math.min(found.low, channel.min[at]);
      found.high = Math.max(found.high, channel.max[at]);
    });
    const gaps = channel.gaps.filter(([start, end]) => end > since && start < until);
    found.size = Math.max(found.size, size);
    found.gaps = Math.max(found.gaps, gaps.length);
  }
  return found;
}

export function overSpan(sensor, channels, range) {
  const { size, low, high, gaps } = within(channels, range);
  const values = ` · ${spread(low, high)} ${sensor.unit}`.trimEnd();
  const shaded = gaps > 0 && ` · ${plural(gaps, "gap")}, shaded`;
  return size > 0 && [listed(sensor, ...range, plural(size, "reading")), values, shaded];
}

export function atTime(sensor, channels, ms) {
  const [first] = channels;
  const gap = first.gaps.find(([start, end]) => start < ms && ms < end);
  if (gap) return `No readings from ${moment(gap[0])} to ${moment(gap[1])}`;
  const texts = channels.map((channel) => {
    const at = nearest(channel, ms);
    return `${channel.name} ${spread(channel.min[at], channel.max[at])}`.trim();
  });
  const at = nearest(first, ms);
  const isOne = first.count[at] === 1;
  const words = isOne ? "Inspect" : plural(first.count[at], "reading");
  return [
    `${moment(first.first_ms[at], isOne ? 23 : 19)} · `,
    el("b", `${texts.join(" · ")} ${sensor.unit}`.trim()),
    " · ",
    listed(sensor, first.first_ms[at], first.last_ms[at] + 1, words),
  ];
}
