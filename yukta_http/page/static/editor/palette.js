// Choosing the type of a new node.

import { h } from "../core/dom.js";
import { openDialog } from "../parts/dialogs.js";
import { empty, searchBox } from "../parts/widgets.js";
import { grouped, typeSummary } from "../views/plugins.js";

export function chooseType(types) {
  const offered = types.filter(({ type }) => type !== "PYTHON"); // only a program can bind a function
  let sought = "";
  return openDialog("Add a node", (close, redraw) => {
    // Triggers come last: a workflow has its trigger from the start.
    const isOfTriggers = ([, [first]]) => first.category === "TRIGGER";
    const groups = grouped(offered, sought).sort((a, b) => isOfTriggers(a) - isOfTriggers(b));
    const oninput = ({ target }) => {
      sought = target.value;
      redraw();
    };
    const onkeydown = (event) => {
      const stops = [...event.currentTarget.querySelectorAll("input, button")];
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (step) stops[stops.indexOf(event.target) + step]?.focus();
      else if (event.key === "Enter" && event.target === stops[0]) stops[1]?.click();
      else return;
      event.preventDefault();
    };
    const choice = (type) =>
      h("button.type", { key: type.type, onclick: () => close(type) }, typeSummary(type));
    return h(
      ".stack",
      { onkeydown },
      searchBox("Find a node type", { oninput }),
      h(
        ".palette",
        groups.length
          ? groups.map(([title, some]) => [h("h3", title), some.map(choice)])
          : empty("search", "No node type matches"),
      ),
    );
  });
}
