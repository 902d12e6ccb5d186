// From the server's rows and middles to pixels.

export const BOX_HEIGHT = 56;
const ROW_HEIGHT = 112;
const ARROW = 7;
const PORT_OVERHANG = 10;

/** Boxes by id with their `left` and `top`, lines with their paths, and the size of it all. */
export function measure({ boxes, lines }) {
  const byId = new Map(boxes.map((box) => [box.nodeId, { ...box, left: box.x - box.width / 2, top: box.row * ROW_HEIGHT }]));
  const placed = [...byId.values()];
  const lanes = lines.flatMap((line) => line.lanes.map(([, x]) => x));
  return {
    boxes: byId,
    lines: lines.map((line) => ({ ...line, ...route(byId.get(line.source), byId.get(line.target), line) })),
    width: [...placed.map((box) => box.left + box.width), ...lanes].reduce((a, b) => Math.max(a, b), 1),
    height: Math.max(1, ...placed.map((box) => box.top + BOX_HEIGHT + PORT_OVERHANG)),
  };
}

export const portShare = (box, port) => (box.ports.indexOf(port) + 0.5) / box.ports.length;
export const outlet = (box, port) => [box.left + box.width * portShare(box, port), box.top + BOX_HEIGHT];

export function curve([x, y], [toX, toY]) {
  const pull = toY > y ? (toY - y) * 0.55 : 140;
  return `C${x} ${y + pull} ${toX} ${toY - pull} ${toX} ${toY}`;
}

function route(source, target, { port, lanes }) {
  let at = outlet(source, port);
  let path = `M${at.join(" ")}`;
  for (const [row, x] of lanes) {
    if (x !== at[0]) path += curve(at, [x, row * ROW_HEIGHT]);
    at = [x, row * ROW_HEIGHT + BOX_HEIGHT];
    path += `V${at[1]}`;
  }
  const end = [target.x, target.top - ARROW];
  return { path: path + curve(at, end), head: `M${end[0] - 4.5} ${end[1]}h9l-4.5 ${ARROW}z` };
}

/** The box that an arrow key leads to: the nearest in its row, or in the next row that way. */
export function neighbour(boxes, from, key) {
  const [dx, dy] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key] ?? [];
  const ahead = [...boxes.values()].filter((box) =>
    dy ? box.row === from.row + dy : box.row === from.row && (box.x - from.x) * dx > 0,
  );
  return ahead.sort((a, b) => Math.abs(a.x - from.x) - Math.abs(b.x - from.x))[0];
}
