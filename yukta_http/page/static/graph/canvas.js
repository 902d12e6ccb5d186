// A graph to look at, move about in and pick from. With `onConnect`, its ports can be dragged.

import { create, h, oncePerFrame, px, render } from "../core/dom.js";
import { iconButton, searchBox } from "../parts/widgets.js";
import { BOX_HEIGHT, curve, measure, neighbour, outlet } from "./geometry.js";
import { boxShape, lineShape, mapShapes } from "./shapes.js";
import { drag, Viewport } from "./viewport.js";

const FEWEST_TO_SEARCH = 12;
const FAR = 0.4;
const ZOOM_STEP = 1.3;
const MAP = { width: 150, height: 170, least: 36 };

export class Canvas {
  #world = create(h(".world"));
  #overlay = create(h(".graph-overlay"));
  #wire = create(h("path.wire"));
  #handlers;
  #viewport;
  #shown = {};
  #graph = measure({ boxes: [], lines: [] });
  #shapes = new Map();
  #map = [];
  #wanted = null;

  constructor(handlers) {
    this.#handlers = handlers;
    const frame = create(h(".graph-frame", {
      onpointerdown: (event) => this.#onPointerDown(event),
      // A click without a pointer comes from the keyboard or a screen reader.
      onclick: (event) => event.detail === 0 && this.#pick(event.target),
      onkeydown: (event) => this.#onKey(event),
    }, this.#world));
    frame.addEventListener("focusin", ({ target }) => target.matches(":focus-visible") && this.reveal(target.dataset.node));
    this.element = create(h("section.graph", { "aria-label": "Graph" }, frame, this.#overlay));
    this.#viewport = new Viewport(frame, () => this.#place());
    new ResizeObserver(oncePerFrame(() => this.#settle())).observe(frame);
  }

  /** `lookOf(id)` is as in shapes.js, and `kindOf(line)` a class. Returns the element. */
  show({ drawing, definition, selected = null, lookOf = () => ({}), kindOf = () => null }) {
    const isNew = drawing !== this.#shown.drawing;
    if (isNew) this.#graph = measure(drawing);
    this.#shown = { drawing, selected };
    const { boxes, lines } = this.#graph;
    const written = new Map(definition.nodes.map((node) => [node.nodeId, node]));
    const tabStop = boxes.has(selected) ? selected : boxes.keys().next().value;
    const looks = new Map([...boxes.keys()].map((id) => [id, lookOf(id)]));
    const before = isNew ? new Map() : this.#shapes;
    this.#shapes = new Map();
    // A description that is given again is not drawn again, and most of a large graph stands still.
    const reused = (describe, item, ...facts) => {
      const [print, old] = [JSON.stringify(facts), before.get(item)];
      this.#shapes.set(item, old?.print === print ? old : { print, shape: describe(item, ...facts) });
      return this.#shapes.get(item).shape;
    };
    const isNear = (line) => line.source === selected || line.target === selected;
    render(this.#world,
      h("svg.lines", { "aria-hidden": true },
        lines.map((line, index) => reused(lineShape, line, index, `${kindOf(line) ?? ""}${isNear(line) ? " near" : ""}`)),
        this.#wire,
      ),
      [...boxes].map(([id, box]) => {
        const { group, color } = written.get(id) ?? {};
        const colour = color ?? definition.groupColors?.[group];
        return reused(boxShape, box, looks.get(id), { isSelected: id === selected, isTabStop: id === tabStop, colour, group });
      }),
    );
    this.#map = mapShapes(boxes, (id) => looks.get(id).tone);
    if (isNew) this.#settle();
    else this.#place();
    return this.element;
  }

  /** A node that is not drawn yet is brought into view once it is. */
  reveal(id) {
    const box = this.#viewport.width ? this.#graph.boxes.get(id) : null;
    this.#wanted = box ? null : id;
    if (box) this.#viewport.reveal(box, BOX_HEIGHT);
  }

  #settle() {
    const [first] = this.#graph.boxes.values();
    if (!this.#viewport.width || !first) return;
    if (this.#viewport.wasMoved) this.#place();
    else this.#viewport.open(this.#graph, first.x);
    if (this.#wanted) this.reveal(this.#wanted);
  }

  #place() {
    const [view, graph] = [this.#viewport, this.#graph];
    this.#world.style.transform = `translate(${px(Math.round(view.x))}, ${px(Math.round(view.y))}) scale(${view.scale})`;
    this.#world.classList.toggle("far", view.scale < FAR);
    render(this.#overlay,
      graph.boxes.size >= FEWEST_TO_SEARCH && searchBox("Find a node", { onkeydown: (event) => this.#find(event) }),
      h(".graph-tools",
        iconButton("Zoom out", "minus", () => view.zoom(1 / ZOOM_STEP)),
        iconButton("Zoom in", "plus", () => view.zoom(ZOOM_STEP)),
        iconButton("Show the whole graph", "fit", () => view.fit(this.#graph)),
      ),
      graph.boxes.size > 0 && !view.shows(0, 0, graph.width, graph.height) && this.#describeMap(),
    );
  }

  #describeMap() {
    const [view, { width, height }] = [this.#viewport, this.#graph];
    const scale = Math.min(MAP.width / width, MAP.height / height);
    const style = { width: px(Math.max(width * scale, MAP.least)), height: px(Math.max(height * scale, MAP.least)) };
    const onpointerdown = (start) => {
      const area = start.currentTarget.getBoundingClientRect();
      const jump = ({ clientX, clientY }) =>
        view.centre(((clientX - area.left) / area.width) * width, ((clientY - area.top) / area.height) * height);
      jump(start);
      drag(start, jump);
    };
    const seen = { x: -view.x, y: -view.y, width: view.width, height: view.height };
    return h(".graph-map", { "aria-hidden": true },
      h("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", style, onpointerdown },
        h("g", this.#map),
        h("rect", Object.fromEntries(Object.entries(seen).map(([name, length]) => [name, length / view.scale]))),
      ),
    );
  }

  /** Each Enter goes to the next node whose id holds the text. */
  #find({ key, target }) {
    if (key !== "Enter") return;
    const matches = [...this.#graph.boxes.keys()].filter((id) => id.toLowerCase().includes(target.value.toLowerCase()));
    const next = matches[(matches.indexOf(this.#shown.selected) + 1) % matches.length];
    target.ariaInvalid = String(next === undefined);
    if (next === undefined) return;
    this.#handlers.onSelect(next);
    this.reveal(next);
  }

  #pick(target) {
    const line = this.#graph.lines[target.closest("[data-line]")?.dataset.line];
    if (line && this.#handlers.onSelectLine) this.#handlers.onSelectLine(line);
    else this.#handlers.onSelect(target.closest("[data-node]")?.dataset.node ?? null);
  }

  #onPointerDown(start) {
    if (start.button !== 0) return;
    const { target } = start;
    const port = this.#handlers.onConnect && target.dataset.port;
    if (!port) return drag(start, (_, dx, dy) => this.#viewport.pan(dx, dy), (_, moved) => moved || this.#pick(target));
    const source = target.parentNode.dataset.node;
    const from = outlet(this.#graph.boxes.get(source), port);
    const stretch = (event) => this.#wire.setAttribute("d", `M${from.join(" ")}${curve(from, this.#viewport.pointOf(event))}`);
    drag(start, stretch, ({ clientX, clientY }, moved) => {
      this.#wire.removeAttribute("d");
      const dropped = document.elementFromPoint(clientX, clientY)?.closest("[data-node]")?.dataset.node;
      if (!moved) this.#pick(target);
      else if (dropped !== undefined && dropped !== source) this.#handlers.onConnect(source, port, dropped);
    });
  }

  #onKey(event) {
    const { key, target } = event;
    const { boxes } = this.#graph;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const next = neighbour(boxes, boxes.get(target.dataset.node), key);
    if (next) {
      this.#handlers.onSelect(next.nodeId);
      this.#world.querySelector(`[data-node="${CSS.escape(next.nodeId)}"]`).focus({ preventScroll: true });
      this.reveal(next.nodeId);
    } else if (key === "Escape") this.#handlers.onSelect(null);
    else if (key === "+" || key === "=") this.#viewport.zoom(ZOOM_STEP);
    else if (key === "-") this.#viewport.zoom(1 / ZOOM_STEP);
    else if (key === "0") this.#viewport.fit(this.#graph);
    else return;
    event.preventDefault();
  }
}
