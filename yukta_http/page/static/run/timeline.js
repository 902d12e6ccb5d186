// When each node of a run was at work.

import { h } from "../core/dom.js";
import { duration, elapsed } from "../core/format.js";
import { icon } from "../parts/icons.js";
import { LongList } from "../parts/long-list.js";
import { lookOf } from "../parts/status.js";

export class Timeline {
  #list = new LongList({ label: "Timeline", rowHeight: 30 });

  describe({ startTime, endTime, tasks }, stateOf, selected, select) {
    const start = Date.parse(startTime);
    const latest = Math.max(
      ...tasks.map((task) => Date.parse(task.endTime ?? task.startTime) || 0),
    );
    // The browser's clock may be behind the server's.
    const end = endTime ? Date.parse(endTime) : Math.max(Date.now(), latest);
    const span = Math.max(end - start, 1);
    const share = (time) =>
      100 * Math.min(Math.max(((time ? Date.parse(time) : end) - start) / span, 0), 1);
    const row = (task) => {
      const { tone, symbol, text } = lookOf(stateOf(task));
      const style = {
        left: `${share(task.startTime)}%`,
        width: `${share(task.endTime) - share(task.startTime)}%`,
      };
      return h(
        "button.timeline-row",
        {
          class: tone,
          "aria-pressed": task.nodeId === selected,
          title: text,
          onclick: () => select(task.nodeId),
        },
        h("span.timeline-name", icon(symbol), h("span.clip", task.nodeId)),
        h("span.track", task.startTime && h("span.span", { style })),
        h("span.muted.small", elapsed(task) || text),
      );
    };
    return [
      h(
        ".timeline-row.axis.muted.small",
        h("span", "Node"),
        h("span.spread", h("span", "0"), h("span", duration(span / 2)), h("span", duration(span))),
        h("span", "Duration"),
      ),
      this.#list.show(tasks, row),
    ];
  }
}
