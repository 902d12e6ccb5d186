// Panning and zooming, by pointer, wheel and pinch.

import { contains } from "./geometry.js";

const MARGIN = 44;
const SMALLEST = 0.01;
const LARGEST = 2;
const SMALLEST_LEGIBLE = 0.6;

export class Viewport {
  x = 0;
  y = 0;
  scale = 1;
  width = 0;
  height = 0;
  /** Until then it keeps choosing the view itself, as the graph or the frame changes. */
  wasMoved = false;
  #frame;
  #changed;

  constructor(frame, changed) {
    this.#frame = frame;
    this.#changed = changed;
    frame.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
  }

  /** Asking the frame each time would make the browser lay the page out in mid-drawing. */
  measure() {
    this.width = this.#frame.clientWidth;
    this.height = this.#frame.clientHeight;
  }

  /** The point of the graph under a pointer. */
  pointOf({ clientX, clientY }) {
    const { left, top } = this.#frame.getBoundingClientRect();
    return [(clientX - left - this.x) / this.scale, (clientY - top - this.y) / this.scale];
  }

  #set(x, y, scale, byUser = true) {
    Object.assign(this, { x, y, scale, wasMoved: byUser });
    this.#changed();
  }

  pan(dx, dy) {
    this.#set(this.x + dx, this.y + dy, this.scale);
  }

  centre(x, y, scale = this.scale) {
    this.#set(this.width / 2 - x * scale, this.height / 2 - y * scale, scale);
  }

  zoom(
    factor,
    [x, y] = [(this.width / 2 - this.x) / this.scale, (this.height / 2 - this.y) / this.scale],
  ) {
    const scale = Math.min(Math.max(this.scale * factor, SMALLEST), LARGEST);
    this.#set(this.x + x * (this.scale - scale), this.y + y * (this.scale - scale), scale);
  }

  #scaleToFit({ width, height }) {
    return Math.max(
      Math.min((this.width - MARGIN) / width, (this.height - 2 * MARGIN) / height, 1),
      SMALLEST,
    );
  }

  fit(size) {
    this.centre(size.width / 2, size.height / 2, this.#scaleToFit(size));
  }

  /** All of the graph if it can then be read, or else its beginning, which is at `firstX`. */
  open(size, firstX) {
    const scale = Math.max(this.#scaleToFit(size), SMALLEST_LEGIBLE);
    this.#fill(size, firstX, 0, scale, false);
  }

  /** Centred on a point, as far as that leaves no part of the frame empty for nothing. */
  #fill(size, x, y, scale, byUser) {
    const offset = (frame, whole, point) => {
      const spare = frame - whole * scale;
      if (spare >= 0) return spare / 2;
      return Math.min(Math.max(frame / 2 - point * scale, spare - MARGIN), MARGIN);
    };
    this.#set(
      offset(this.width, size.width, x),
      offset(this.height, size.height, y),
      scale,
      byUser,
    );
  }

  /** The part of the graph that is in view, or within `spare` pixels of that. */
  area(spare = 0) {
    const { x, y, scale, width, height } = this;
    return {
      left: (-x - spare) / scale,
      top: (-y - spare) / scale,
      right: (width - x + spare) / scale,
      bottom: (height - y + spare) / scale,
    };
  }

  reveal(size, bounds) {
    const isLegible = this.scale >= SMALLEST_LEGIBLE;
    if (isLegible && contains(this.area(), bounds)) return;
    this.#fill(
      size,
      (bounds.left + bounds.right) / 2,
      (bounds.top + bounds.bottom) / 2,
      isLegible ? this.scale : 0.85,
    );
  }

  #onWheel(event) {
    event.preventDefault();
    // A pinch on a touchpad arrives as a wheel with the control key.
    const turn = Math.max(Math.min(event.deltaY, 30), -30);
    if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(-turn / 120), this.pointOf(event));
    else this.pan(-event.deltaX, -event.deltaY);
  }
}

/** Calls `move` while the pointer that went down in `start` is dragged, and then `end`. */
export function drag(start, move, end = () => {}) {
  const over = new AbortController();
  let last = start;
  const onMove = (event) => {
    const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
    if (last === start && Math.hypot(dx, dy) < 4) return;
    last = event;
    move(event, dx, dy);
  };
  const onEnd = (event) => {
    over.abort();
    end(event, last !== start);
  };
  for (const [type, listener] of [
    ["pointermove", onMove],
    ["pointerup", onEnd],
    ["pointercancel", onEnd],
  ]) {
    addEventListener(type, (event) => event.pointerId === start.pointerId && listener(event), {
      signal: over.signal,
    });
  }
}
