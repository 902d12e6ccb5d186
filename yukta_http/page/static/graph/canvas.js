// A graph to look at, move about in and pick from. With `onConnect`, its ports can be dragged.

import { create, h, px, render } from "../core/dom.js";
import { iconButton, searchBox } from "../parts/widgets.js";
import { contains, curve, measure, neighbour, outlet, overlaps } from "./geometry.js";
import { boxShape, lineShape, mapShapes } from "./shapes.js";
import { drag, Viewport } from "./viewport.js";

const FEWEST_TO_SEARCH = 12;
const MOST_DRAWN_WHOLE = 80;
const SPARE_PIXELS = 200;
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
  #area = null;
  #wasFar = false;
  #wanted = null;

  constructor(handlers) {
    this.#handlers = handlers;
    const frame = create(
      h(
        ".graph-frame",
        {
          onpointerdown: (event) => this.#onPointerDown(event),
          // A click without a pointer comes from the keyboard or a screen reader.
          onclick: (event) => event.detail === 0 && this.#pick(event.target),
          onkeydown: (event) => this.#onKey(event),
        },
        this.#world,
      ),
    );
    frame.addEventListener(
      "focusin",
      ({ target }) => target.matches(":focus-visible") && this.reveal(target.dataset.node),
    );
    this.element = create(h("section.graph", { "aria-label": "Graph" }, frame, this.#overlay));
    this.#viewport = new Viewport(frame, () => this.#place());
    new ResizeObserver(() => {
      this.#viewport.measure();
      this.#settle();
    }).observe(frame);
  }

  /** `lookOf(id)` is as in shapes.js, and `kindOf(line)` a class. Returns the element. */
  show({ drawing, definition, selected = null, lookOf = () => ({}), kindOf = () => null }) {
    const isNew = drawing !== this.#shown.drawing;
    if (isNew) this.#graph = measure(drawing);
    const looks = new Map(drawing.boxes.map(({ nodeId }) => [nodeId, lookOf(nodeId)]));
    this.#shown = { drawing, definition, selected, looks, kindOf };
    this.#map = mapShapes(this.#graph.boxes, (id) => looks.get(id).tone);
    this.#area = null;
    if (isNew && this.#viewport.width) this.#settle();
    else this.#place();
    return this.element;
  }

  /** Of a large graph, only what is in view or near it. The tab stop is always there. */
  #draw() {
    const { definition, selected, looks, kindOf } = this.#shown;
    const { boxes, lines } = this.#graph;
    const isLarge = boxes.size > MOST_DRAWN_WHOLE;
    const isFar = this.#viewport.scale < FAR;
    if (
      this.#area &&
      isFar === this.#wasFar &&
      (!isLarge || contains(this.#area, this.#viewport.area()))
    )
      return;
    this.#area = this.#viewport.area(SPARE_PIXELS);
    this.#wasFar = isFar;
    const isDrawn = ({ bounds }) => !isLarge || overlaps(this.#area, bounds);
    const written = new Map(definition.nodes.map((node) => [node.nodeId, node]));
    const tabStop = boxes.has(selected) ? selected : boxes.keys().next().value;
    const before = this.#shapes;
    this.#shapes = new Map();
    // A description that is given again is not drawn again, and most of a graph stands still.
    const reused = (describe, item, ...facts) => {
      const [print, old] = [JSON.stringify(facts), before.get(item)];
      this.#shapes.set(
        item,
        old?.print === print ? old : { print, shape: describe(item, ...facts) },
      );
      return this.#shapes.get(item).shape;
    };
    const lineAt = (line, index) => {
      const isNear = line.source === selected || line.target === selected;
      return reused(lineShape, line, index, [kindOf(line), isNear && "near"]);
    };
    const boxOf = (box) => {
      const id = box.nodeId;
      const { group, color } = written.get(id) ?? {};
      const colour = color ?? definition.groupColors?.[group];
      return reused(boxShape, box, looks.get(id), {
        isSelected: id === selected,
        isTabStop: id === tabStop,
        isFar,
        isLarge,
        colour,
        group,
      });
    };
    this.#world.classList.toggle("far", isFar);
    this.#world.classList.toggle("large", isLarge);
    render(
      this.#world,
      h(
        "svg.lines",
        { "aria-hidden": true },
        lines.map((line, index) => isDrawn(line) && lineAt(line, index)),
        this.#wire,
      ),
      [...boxes.values()].map((box) => (box.nodeId === tabStop || isDrawn(box)) && boxOf(box)),
    );
  }

  /** A node that is not drawn yet is brought into view once it is. */
  reveal(id) {
    const box = this.#viewport.width ? this.#graph.boxes.get(id) : null;
    this.#wanted = box ? null : id;
    if (box) this.#viewport.reveal(this.#graph, box.bounds);
  }

  #settle() {
    const [first] = this.#graph.boxes.values();
    if (!this.#viewport.width) return;
    if (this.#viewport.wasMoved || !first) this.#place();
    else this.#viewport.open(this.#graph, first.x);
    if (this.#wanted) this.reveal(this.#wanted);
  }

  #place() {
    const [view, graph] = [this.#viewport, this.#graph];
    this.#world.style.transform = `translate(${px(Math.round(view.x))}, ${px(Math.round(view.y))}) scale(${view.scale})`;
    this.#draw();
    render(
      this.#overlay,
      graph.boxes.size >= FEWEST_TO_SEARCH &&
        searchBox("Find a node", { onkeydown: (event) => this.#find(event) }),
      h(
        ".graph-tools",
        iconButton("Zoom out", "minus", () => view.zoom(1 / ZOOM_STEP)),
        iconButton("Zoom in", "plus", () => view.zoom(ZOOM_STEP)),
        iconButton("Show the whole graph", "fit", () => view.fit(this.#graph)),
      ),
      graph.boxes.size >= FEWEST_TO_SEARCH &&
        !contains(view.area(), { left: 0, top: 0, right: graph.width, bottom: graph.height }) &&
        this.#describeMap(),
    );
  }

  #describeMap() {
    const [view, { width, height }] = [this.#viewport, this.#graph];
    const scale = Math.min(MAP.width / width, MAP.height / height);
    const style = {
      width: px(Math.max(width * scale, MAP.least)),
      height: px(Math.max(height * scale, MAP.least)),
    };
    const onpointerdown = (start) => {
      const area = start.currentTarget.getBoundingClientRect();
      const jump = ({ clientX, clientY }) =>
        view.centre(
          ((clientX - area.left) / area.width) * width,
          ((clientY - area.top) / area.height) * height,
        );
      jump(start);
      drag(start, jump);
    };
    const { left, top, right, bottom } = view.area();
    return h(
      ".graph-map",
      { "aria-hidden": true },
      h(
        "svg",
        { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", style, onpointerdown },
        h("g", this.#map),
        h("rect", { x: left, y: top, width: right - left, height: bottom - top }),
      ),
    );
  }

  /** Each Enter goes to the next node whose id holds the text. */
  #find({ key, target }) {
    if (key !== "Enter") return;
    const matches = [...this.#graph.boxes.keys()].filter((id) =>
      id.toLowerCase().includes(target.value.toLowerCase()),
    );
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
    if (!port)
      return drag(
        start,
        (_, dx, dy) => this.#viewport.pan(dx, dy),
        (_, moved) => moved || this.#pick(target),
      );
    const source = target.parentNode.dataset.node;
    const from = outlet(this.#graph.boxes.get(source), port);
    const stretch = (event) =>
      this.#wire.setAttribute(
        "d",
        `M${from.join(" ")}${curve(from, this.#viewport.pointOf(event))}`,
      );
    drag(start, stretch, ({ clientX, clientY }, moved) => {
      this.#wire.removeAttribute("d");
      const dropped = document.elementFromPoint(clientX, clientY)?.closest("[data-node]")
        ?.dataset.node;
      if (!moved) this.#pick(target);
      else if (dropped !== undefined && dropped !== source)
        this.#handlers.onConnect(source, port, dropped);
    });
  }

  #onKey(event) {
    const { key, target } = event;
    const { boxes } = this.#graph;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const next = neighbour(boxes, boxes.get(target.dataset.node), key);
    if (next) {
      this.#handlers.onSelect(next.nodeId);
      this.#world
        .querySelector(`[data-node="${CSS.escape(next.nodeId)}"]`)
        .focus({ preventScroll: true });
      this.reveal(next.nodeId);
    } else if (key === "Escape") this.#handlers.onSelect(null);
    else if (key === "+" || key === "=") this.#viewport.zoom(ZOOM_STEP);
    else if (key === "-") this.#viewport.zoom(1 / ZOOM_STEP);
    else if (key === "0") this.#viewport.fit(this.#graph);
    else return;
    event.preventDefault();
  }
}
