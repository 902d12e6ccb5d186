// The boxes and lines of a graph, and its small map.
//
// A node's look is `{tone, symbol, text, count, note, hasBreakpoint}`, and all of it is optional.

import { h, px } from "../core/dom.js";
import { number } from "../core/format.js";
import { icon } from "../parts/icons.js";
import { BOX_HEIGHT, portShare } from "./geometry.js";

const compactCount = new Intl.NumberFormat("en", { notation: "compact" });

export const portName = (port) => (port === "*" ? "any" : port);

export function boxShape(box, look, { isSelected, isTabStop, isFar, isLarge, colour, group }) {
  const { nodeId, type, category, left, top, width } = box;
  const style = {
    left: px(left),
    top: px(top),
    width: px(width),
    "--own": CSS.supports("color", colour) ? colour : null,
  };
  const told = [
    nodeId,
    type,
    group,
    look.text,
    look.count && `${number(look.count)} received`,
    look.note !== look.text && look.note,
  ].filter(Boolean);
  const props = {
    key: nodeId,
    type: "button",
    class: look.tone,
    style,
    "data-node": nodeId,
    title: told.join("\n"),
  };
  return h(
    "button.node",
    {
      ...props,
      "aria-label": told.join(", "),
      "aria-pressed": isSelected,
      tabindex: isTabStop ? 0 : -1,
    },
    isFar && !isLarge && h("b.far-name", nodeId),
    !isFar && [
      h("span.symbol", { class: look.tone ?? category }, icon(look.symbol ?? category ?? "alert")),
      h(
        "span.node-text",
        h("b", nodeId),
        h("small", { class: look.note && "note" }, look.note ?? type),
      ),
      look.count > 0 && h("span.node-count", compactCount.format(look.count)),
      look.hasBreakpoint && h("span.node-breakpoint", icon("breakpoint")),
      box.ports.map((port) =>
        h(
          "span.port",
          {
            "data-port": port,
            class: port === "default" ? null : port === "error" ? "named bad" : "named",
            style: { left: `${100 * portShare(box, port)}%` },
            title: `Port ${portName(port)}`,
          },
          port !== "default" && portName(port),
        ),
      ),
    ],
  );
}

export const lineShape = (line, index, kinds) =>
  h(
    "g.line",
    {
      class: [...kinds, line.port === "error" && "error"].filter(Boolean).join(" "),
      "data-line": index,
    },
    h("path.reach", { d: line.path }),
    h("path.stroke", { d: line.path }),
    h("path.head", { d: line.head }),
  );

/** One path for each tone, so that its cost does not grow with the graph. */
export function mapShapes(boxes, toneOf) {
  const byTone = Map.groupBy(boxes.values(), (box) => toneOf(box.nodeId));
  return [...byTone].map(([tone, some]) =>
    h("path", {
      class: tone,
      d: some
        .map((box) => `M${box.left} ${box.top}h${box.width}v${BOX_HEIGHT}h${-box.width}z`)
        .join(""),
    }),
  );
}
