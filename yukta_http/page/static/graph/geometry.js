// From the server's rows and middles to pixels.

export const BOX_HEIGHT = 56;
const ROW_HEIGHT = 112;
const ARROW = 7;
const PORT_OVERHANG = 10;

export const contains = (outer, inner) =>
  outer.left <= inner.left &&
  outer.top <= inner.top &&
  outer.right >= inner.right &&
  outer.bottom >= inner.bottom;
export const overlaps = (a, b) =>
  a.left <= b.right && b.left <= a.right && a.top <= b.bottom && b.top <= a.bottom;

/** Boxes by id, lines with their paths, each with its `bounds`, and the size of it all. */
export function measure(drawing) {
  const boxes = new Map(drawing.boxes.map((box) => [box.nodeId, placed(box)]));
  const lines = drawing.lines.map((line) =>
    routed(line, boxes.get(line.source), boxes.get(line.target)),
  );
  const all = [...boxes.values(), ...lines].map(({ bounds }) => bounds);
  return {
    boxes,
    lines,
    width: Math.max(1, ...all.map(({ right }) => right)),
    height: Math.max(1, ...all.map(({ bottom }) => bottom + PORT_OVERHANG)),
  };
}

function placed(box) {
  const [left, top] = [box.x - box.width / 2, box.row * ROW_HEIGHT];
  return {
    ...box,
    left,
    top,
    bounds: { left, top, right: left + box.width, bottom: top + BOX_HEIGHT },
  };
}

export const portShare = (box, port) => (box.ports.indexOf(port) + 0.5) / box.ports.length;
export const outlet = (box, port) => [
  box.left + box.width * portShare(box, port),
  box.top + BOX_HEIGHT,
];

export function curve([x, y], [toX, toY]) {
  const pull = toY > y ? (toY - y) * 0.55 : 140;
  return `C${x} ${y + pull} ${toX} ${toY - pull} ${toX} ${toY}`;
}

function routed(line, source, target) {
  const { port, lanes } = line;
  const xs = [outlet(source, port)[0], target.x, ...lanes.map(([, x]) => x)];
  const [top, bottom] = [
    Math.min(source.top, target.top),
    Math.max(source.top, target.top) + BOX_HEIGHT,
  ];
  const bounds = { left: Math.min(...xs), top, right: Math.max(...xs), bottom };
  let at = outlet(source, port);
  let path = `M${at.join(" ")}`;
  for (const [row, x] of lanes) {
    if (x !== at[0]) path += curve(at, [x, row * ROW_HEIGHT]);
    at = [x, row * ROW_HEIGHT + BOX_HEIGHT];
    path += `V${at[1]}`;
  }
  const end = [target.x, target.top - ARROW];
  return {
    ...line,
    bounds,
    path: path + curve(at, end),
    head: `M${end[0] - 4.5} ${end[1]}h9l-4.5 ${ARROW}z`,
  };
}

/** The box that an arrow key leads to: the nearest in its row, or in the next row that way. */
export function neighbour(boxes, from, key) {
  const [dx, dy] =
    { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key] ?? [];
  const ahead = [...boxes.values()].filter((box) =>
    dy ? box.row === from.row + dy : box.row === from.row && (box.x - from.x) * dx > 0,
  );
  return ahead.sort((a, b) => Math.abs(a.x - from.x) - Math.abs(b.x - from.x))[0];
}
