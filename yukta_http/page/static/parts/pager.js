// Going to and fro through a list that the server pages by cursor.

import { h } from "../core/dom.js";
import { button } from "./widgets.js";

export class Pager {
  #cursors = [];

  get cursor() {
    return this.#cursors.at(-1);
  }

  reset() {
    this.#cursors = [];
  }

  /** `live` is a poll whose data has the cursor `next`. */
  controls(live) {
    const { next } = live.data;
    const turn = (cursors) => () => {
      this.#cursors = cursors;
      return live.refresh();
    };
    const canGoOn = next && next !== this.cursor;
    return (
      (next || this.cursor) &&
      h(
        "nav.pager",
        { "aria-label": "Pages" },
        h("span.muted", `Page ${this.#cursors.length + 1}`),
        button("Previous", turn(this.#cursors.slice(0, -1)), {
          symbol: "left",
          disabled: !this.cursor,
        }),
        button("Next", turn([...this.#cursors, next]), { symbol: "right", disabled: !canGoOn }),
      )
    );
  }
}
