// The map's drawing: x to the right and y upwards, at one scale, in metres.

import { el, replace, svg } from "./dom.js";
import { clipped, number } from "./format.js";

export const KINDS = ["observation", "gist", "entity", "device"];
const LABELS = 40;
const REACH_PX = 22; // of a finger
const SPOT_PX = 6; // nearer than this, marks cannot be told apart
const TAP_PX = 8;
const SCALES = [1e-5, 1e5]; // pixels a metre
const MOVES = new Map([
  ["ArrowLeft", [-60, 0]],
  ["ArrowRight", [60, 0]],
  ["ArrowUp", [0, -60]],
  ["ArrowDown", [0, 60]],
]);

function marker({ kind, radius }, [x, y], scale) {
  if (kind === "device")
    return svg("rect.device", { x: x - 6, y: y - 6, width: 12, height: 12, rx: 2 });
  if (kind === "entity") return svg("path.entity", { d: `M${x} ${y - 8}l8 8l-8 8l-8 -8z` });
  if (kind === "gist")
    return svg("circle.gist", { cx: x, cy: y, r: Math.max(10, (radius ?? 0) * scale) });
  return svg("circle.observation", { cx: x, cy: y, r: 4 });
}

const mean = (points) =>
  [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const bounded = (scale) => Math.min(Math.max(scale, SCALES[0]), SCALES[1]);

/** Raises "moved" after a pan or a zoom, and "chosen" when `spot`, an [x, y] or null, changes. */
export class Ground extends EventTarget {
  /** `at` is [x, y, scale], or null before the first `fit`. */
  constructor(at, spot, signal) {
    super();
    const [centre, scale] = at ? [at.slice(0, 2), bounded(at[2])] : [null, 50];
    Object.assign(this, { things: [], path: [], centre, scale, spot });
    const label =
      "Map. Arrows move it, plus and minus zoom. The list beside it has the same things.";
    this.drawing = svg("svg", { tabindex: 0, role: "application", "aria-label": label });
    this.halo = svg("circle.halo", { r: 0 });
    const button = (text, name, onclick) =>
      el("button", { "aria-label": name, title: name, onclick }, text);
    const buttons = [
      button("+", "Zoom in", () => this.zoom(1.5)),
      button("−", "Zoom out", () => this.zoom(1 / 1.5)),
      button("Fit", "Fit everything", () => this.fit(true)),
    ];
    this.element = el("div.ground", this.drawing, el("div.group", buttons));
    const resized = new ResizeObserver(() => this.draw());
    resized.observe(this.element);
    signal.addEventListener("abort", () => resized.disconnect());
    this.listen();
  }

  get size() {
    return [this.element.clientWidth, this.element.clientHeight];
  }

  pixel(x, y) {
    const [width, height] = this.size;
    return [
      width / 2 + (x - this.centre[0]) * this.scale,
      height / 2 - (y - this.centre[1]) * this.scale,
    ];
  }

  /** The things at the chosen spot. */
  get chosen() {
    const isThere = ({ x, y }) => apart([x, y], this.spot) * this.scale <= SPOT_PX;
    return this.spot && this.centre ? this.things.filter(isThere) : [];
  }

  get isSpotLow() {
    return Boolean(this.spot && this.centre) && this.spot[1] < this.centre[1];
  }

  choose(thing) {
    this.spot = thing ? [thing.x, thing.y] : null;
    const isHidden = (at, axis) => at < 0 || at > this.size[axis];
    if (thing && this.pixel(...this.spot).some(isHidden)) this.look(this.spot, this.scale);
    this.light(null);
    this.dispatchEvent(new Event("chosen"));
  }

  show(things, path) {
    Object.assign(this, { things, path, lit: null });
    this.draw();
  }

  look(centre, scale) {
    Object.assign(this, { centre, scale: bounded(scale) });
    this.draw();
    this.dispatchEvent(new Event("moved"));
  }

  fit(withPath) {
    const points = [
      ...this.things.flatMap(({ x, y, radius }) =>
        [-1, 1].map((side) => [x + side * (radius ?? 0), y + side * (radius ?? 0)]),
      ),
      ...(withPath ? this.path : []).map(([, x, y]) => [x, y]),
    ];
    if (!points.length) return;
    const ends = [0, 1].map((axis) =>
      [Math.min, Math.max].map((end) => end(...points.map((point) => point[axis]))),
    );
    const scales = ends.map(
      ([low, high], axis) => Math.max(40, this.size[axis] - 90) / Math.max(high - low, 2),
    );
    this.look(
      ends.map(([low, high]) => (low + high) / 2),
      Math.min(...scales),
    );
  }

  /** What was at the pixel `from` comes to lie at `to`. */
  carry(from, to, factor = 1) {
    if (!this.centre) return;
    const scale = bounded(this.scale * factor);
    const shift = (axis) => {
      const middle = this.size[axis] / 2;
      return (from[axis] - middle) / this.scale - (to[axis] - middle) / scale;
    };
    this.look([this.centre[0] + shift(0), this.centre[1] - shift(1)], scale);
  }

  zoom(factor, about = this.size.map((length) => length / 2)) {
    this.carry(about, about, factor);
  }

  /** With no thing, the chosen spot. */
  light(thing) {
    this.lit = thing;
    const at = thing ? [thing.x, thing.y] : this.spot;
    const [cx, cy] = at && this.centre ? this.pixel(...at) : [-99, -99];
    for (const [name, value] of Object.entries({ cx, cy, r: 13 }))
      this.halo.setAttribute(name, value);
  }

  draw() {
    if (!this.centre) return replace(this.drawing);
    const ordered = ["gist", "observation", "entity", "device"].flatMap((kind) =>
      this.things.filter(
        (thing) => (KINDS.includes(thing.kind) ? thing.kind : "observation") === kind,
      ),
    );
    const markers = ordered.map((thing) => marker(thing, this.pixel(thing.x, thing.y), this.scale));
    const path = svg("polyline.path", {
      points: this.path.map(([, x, y]) => this.pixel(x, y)).join(" "),
    });
    const texts = [this.counts(), this.labels(ordered.reverse())];
    replace(this.drawing, this.grid(), path, markers, texts, this.halo);
    this.light(this.lit);
  }

  grid() {
    const [width, height] = this.size;
    const power = 10 ** Math.floor(Math.log10(70 / this.scale));
    const step = power * [1, 2, 5, 10].find((times) => times * power * this.scale >= 70);
    const marks = (axis) => {
      const first = Math.ceil((this.centre[axis] - this.size[axis] / 2 / this.scale) / step);
      return Array.from(
        { length: Math.ceil(this.size[axis] / this.scale / step) },
        (_, at) => (first + at) * step + 0,
      );
    };
    const line = (d, x, y, metres) => [
      svg("path.rule", { d }),
      svg("text.mark", { x, y }, `${number(metres)} m`),
    ];
    return [
      marks(0)
        .map((metres) => [this.pixel(metres, 0)[0], metres])
        .map(([x, metres]) => line(`M${x} 0V${height}`, x + 4, height - 6, metres)),
      marks(1)
        .map((metres) => [this.pixel(0, metres)[1], metres])
        .map(([y, metres]) => line(`M0 ${y}H${width}`, 4, y - 4, metres)),
    ];
  }

  /** Beside each spot where one mark hides others, unless the map is crowded with such. */
  counts() {
    const spots = new Map();
    for (const { x, y } of this.things) {
      const cell = [x, y].map((metres) => Math.round((metres * this.scale) / (SPOT_PX / 2))).join();
      spots.set(cell, { at: this.pixel(x, y), count: (spots.get(cell)?.count ?? 0) + 1 });
    }
    const shared = [...spots.values()].filter(({ count }) => count > 1);
    if (shared.length > LABELS) return [];
    return shared.map(({ at: [x, y], count }) =>
      svg("text.label.count", { x: x + 12, y: y - 8 }, `×${count}`),
    );
  }

  /** For devices and entities, and for everything when there is little; never one over another. */
  labels(things) {
    const taken = [];
    return things.flatMap((thing) => {
      if (
        taken.length === LABELS ||
        !(things.length <= 12 || ["device", "entity"].includes(thing.kind))
      )
        return [];
      const text = clipped(thing.kind === "device" ? thing.text.split("/")[0] : thing.text, 24);
      const half = text.length * 3.6;
      const [at, y] = this.pixel(thing.x, thing.y);
      const x = Math.min(Math.max(at, half), this.size[0] - half);
      if (
        Math.abs(x - at) > half ||
        taken.some(
          (other) => Math.abs(other.y - y) < 16 && Math.abs(other.x - x) < other.half + half,
        )
      )
        return [];
      taken.push({ x, y, half });
      return svg("text.label", { x, y: y + 22 }, text);
    });
  }

  nearest(pixel) {
    const away = (thing) => apart(this.pixel(thing.x, thing.y), pixel);
    return this.things.filter((one) => away(one) < REACH_PX).sort((a, b) => away(a) - away(b))[0];
  }

  listen() {
    const { drawing } = this;
    const fingers = new Map();
    let travel = 0;
    const pixelOf = ({ clientX, clientY }) => {
      const { left, top } = drawing.getBoundingClientRect();
      return [clientX - left, clientY - top];
    };
    drawing.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      travel = fingers.size ? Infinity : 0; // a pinch is no tap
      fingers.set(event.pointerId, pixelOf(event));
      drawing.setPointerCapture(event.pointerId);
    });
    drawing.addEventListener("pointermove", (event) => {
      if (!fingers.has(event.pointerId)) return;
      const before = [...fingers.values()];
      const after = [...fingers.set(event.pointerId, pixelOf(event)).values()];
      const factor = after.length === 2 ? apart(...after) / Math.max(apart(...before), 1) : 1;
      travel += apart(mean(before), mean(after));
      this.carry(mean(before), mean(after), factor || 1);
    });
    drawing.addEventListener("pointercancel", (event) => fingers.delete(event.pointerId));
    drawing.addEventListener("pointerup", (event) => fingers.delete(event.pointerId));
    // Not at pointerup: the click that follows a tap would land on what the choice has opened.
    drawing.addEventListener("click", (event) => {
      if (travel < TAP_PX && this.centre) this.choose(this.nearest(pixelOf(event)));
    });
    drawing.addEventListener(
      "wheel",
      (event) => {
        if (!(event.ctrlKey || event.metaKey)) return;
        event.preventDefault();
        this.zoom(event.deltaY < 0 ? 1.15 : 1 / 1.15, pixelOf(event));
      },
      { passive: false },
    );
    drawing.addEventListener("keydown", (event) => {
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      if (MOVES.has(event.key)) this.carry(MOVES.get(event.key), [0, 0]);
      else if (event.key === "Escape") this.choose(null);
      else if (["+", "=", "-"].includes(event.key)) this.zoom(event.key === "-" ? 1 / 1.5 : 1.5);
      else return;
      event.preventDefault();
    });
  }
}
