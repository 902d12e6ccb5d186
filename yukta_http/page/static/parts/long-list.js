// A list of any length. Only the rows in view are in the document.

import { create, h, oncePerFrame, px, render } from "../core/dom.js";

const SPARE_ROWS = 8;

export class LongList {
  #rows = create(h(".long-list-rows"));
  #items = [];
  #describe;
  #rowHeight;
  #top = 0;

  /** One that `follows` stays at its end as it grows, until the reader scrolls away from there. */
  constructor({ label, rowHeight, follows = false }) {
    this.#rowHeight = rowHeight;
    this.isAtEnd = follows;
    const onscroll = () => {
      const { scrollTop, scrollHeight, clientHeight } = this.element;
      const wasMovedByReader = scrollTop !== this.#top;
      if (follows && wasMovedByReader)
        this.isAtEnd = scrollTop + clientHeight > scrollHeight - rowHeight;
      this.#paint();
    };
    this.element = create(
      h(".long-list", { tabindex: 0, role: "group", "aria-label": label, onscroll }, this.#rows),
    );
    new ResizeObserver(this.#paintSoon).observe(this.element);
  }

  show(items, describe) {
    this.#items = items;
    this.#describe = describe;
    this.#paintSoon();
    return this.element;
  }

  #paintSoon = oncePerFrame(() => this.#paint());

  #paint() {
    const height = this.#rowHeight;
    this.#rows.style.height = px(this.#items.length * height);
    if (this.isAtEnd) this.element.scrollTop = this.element.scrollHeight;
    this.#top = this.element.scrollTop;
    const first = Math.max(Math.floor(this.#top / height) - SPARE_ROWS, 0);
    const shown = this.#items.slice(
      first,
      first + Math.ceil(this.element.clientHeight / height) + 2 * SPARE_ROWS,
    );
    render(
      this.#rows,
      shown.map((item, offset) =>
        h(
          ".long-list-row",
          {
            key: first + offset,
            style: { top: px((first + offset) * height), height: px(height) },
          },
          this.#describe(item),
        ),
      ),
    );
  }
}
