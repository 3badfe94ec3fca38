// The map's drawing: x to the right and y upwards, at one scale, in metres.

import { el, replace, svg } from "./dom.js";
import { clipped, number } from "./format.js";

export const KINDS = ["observation", "gist", "entity", "device"];
const LABELS = 40;
const REACH_PX = 22;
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

export class Ground {
  constructor(onChoose, signal) {
    Object.assign(this, { things: [], path: [], centre: null, scale: 50 });
    const label =
      "Map. Arrows move it, plus and minus zoom. The list beside it has the same things.";
    this.drawing = svg("svg", { tabindex: 0, role: "application", "aria-label": label });
    this.halo = svg("circle.halo", { r: 0 });
    const button = (text, name, onclick) =>
      el("button", { "aria-label": name, title: name, onclick }, text);
    const buttons = [
      button("+", "Zoom in", () => this.zoom(1.5)),
      button("−", "Zoom out", () => this.zoom(1 / 1.5)),
      button("Fit", "Fit everything", () => this.fit()),
    ];
    this.element = el("div.ground", this.drawing, el("div.group", buttons));
    const resized = new ResizeObserver(() => this.draw());
    resized.observe(this.element);
    signal.addEventListener("abort", () => resized.disconnect());
    this.listen(onChoose);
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

  show(things, path, refit) {
    Object.assign(this, { things, path });
    if (refit || !this.centre) this.fit();
    else this.draw();
  }

  fit() {
    const points = [
      ...this.things.flatMap(({ x, y, radius }) =>
        [-1, 1].map((side) => [x + side * (radius ?? 0), y + side * (radius ?? 0)]),
      ),
      ...this.path.map(([, x, y]) => [x, y]),
    ];
    if (!points.length) return this.draw();
    const ends = [0, 1].map((axis) =>
      [Math.min, Math.max].map((end) => end(...points.map((point) => point[axis]))),
    );
    this.centre = ends.map(([low, high]) => (low + high) / 2);
    this.scale = Math.min(
      ...ends.map(
        ([low, high], axis) => Math.max(40, this.size[axis] - 70) / Math.max(high - low, 2),
      ),
    );
    this.draw();
  }

  zoom(factor) {
    this.scale = Math.min(this.scale * factor, 1e5);
    this.draw();
  }

  move(right, down) {
    if (!this.centre) return;
    this.centre = [this.centre[0] + right / this.scale, this.centre[1] - down / this.scale];
    this.draw();
  }

  light(thing) {
    this.lit = thing;
    const [cx, cy] = thing && this.centre ? this.pixel(thing.x, thing.y) : [-99, -99];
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
    replace(this.drawing, this.grid(), path, markers, this.labels(ordered.reverse()), this.halo);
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

  listen(onChoose) {
    const { drawing } = this;
    let held = null;
    drawing.addEventListener("pointerdown", (event) => {
      held = { x: event.clientX, y: event.clientY, moved: 0 };
      drawing.setPointerCapture(event.pointerId);
    });
    drawing.addEventListener("pointermove", ({ clientX: x, clientY: y }) => {
      if (!held) return;
      const before = held;
      held = { x, y, moved: before.moved + Math.hypot(x - before.x, y - before.y) };
      this.move(before.x - x, before.y - y);
    });
    drawing.addEventListener("pointercancel", () => (held = null));
    drawing.addEventListener("pointerup", (event) => {
      const { left, top } = drawing.getBoundingClientRect();
      const away = (thing) =>
        Math.hypot(
          ...this.pixel(thing.x, thing.y).map(
            (at, axis) => at - [event.clientX - left, event.clientY - top][axis],
          ),
        );
      if (held?.moved < 5)
        onChoose(
          this.things
            .filter((thing) => away(thing) < REACH_PX)
            .sort((a, b) => away(a) - away(b))[0],
        );
      held = null;
    });
    drawing.addEventListener(
      "wheel",
      (event) => {
        if (!(event.ctrlKey || event.metaKey)) return;
        event.preventDefault();
        this.zoom(event.deltaY < 0 ? 1.15 : 1 / 1.15);
      },
      { passive: false },
    );
    drawing.addEventListener("keydown", (event) => {
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      if (MOVES.has(event.key)) this.move(...MOVES.get(event.key));
      else if (["+", "=", "-"].includes(event.key)) this.zoom(event.key === "-" ? 1 / 1.5 : 1.5);
      else return;
      event.preventDefault();
    });
  }
}
