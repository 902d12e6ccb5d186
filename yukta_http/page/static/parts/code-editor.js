// A text area for JSON. Colours, line numbers and marks lie behind it, for the lines in view alone.

import { create, h, oncePerFrame, px, render } from "../core/dom.js";
import { coloured } from "./json-view.js";

const LINE_HEIGHT = 20;
const LONG_TEXT = 20_000;
const CATCH_UP_MS = 600;
const LONGEST_COLOURED = 2000;

export class CodeEditor {
  #text = "";
  #timer;
  #paintSoon = oncePerFrame(() => this.#paint());
  #lines = [""];
  #marks = new Map();
  #backdrop = create(h(".code-backdrop", { "aria-hidden": true }));
  #area;

  constructor(label, text, onInput = () => {}) {
    const oninput = () => {
      this.#adopt(this.#area.value);
      onInput(this.text);
    };
    const onscroll = () => this.#paint();
    this.#area = create(
      h("textarea", {
        "aria-label": label,
        spellcheck: "false",
        autocapitalize: "off",
        wrap: "off",
        oninput,
        onscroll,
        onfocus: () => this.#catchUp(),
      }),
    );
    this.element = create(h(".code-editor", this.#backdrop, this.#area));
    new ResizeObserver(this.#paintSoon).observe(this.element);
    this.text = text;
  }

  get text() {
    return this.#text;
  }

  /** It shows at once. The area itself, which is slow to lay out a long text, may follow later. */
  set text(text) {
    if (text === this.#text) return;
    this.#adopt(text);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#catchUp(), CATCH_UP_MS);
    if (text.length < LONG_TEXT || document.activeElement === this.#area) this.#catchUp();
  }

  #catchUp() {
    if (this.#area.value === this.#text) return;
    const { scrollTop } = this.#area;
    this.#area.value = this.#text;
    this.#area.setSelectionRange(0, 0);
    this.#area.scrollTop = scrollTop;
  }

  get lines() {
    return this.#lines;
  }

  /** `marks` maps line numbers, from 1, to `{tone, message}`. */
  mark(marks) {
    this.#marks = marks;
    this.#paintSoon();
  }

  selectAll() {
    this.#area.select();
  }

  reveal(line) {
    this.#catchUp();
    this.#area.scrollTop = (line - 4) * LINE_HEIGHT;
  }

  #adopt(text) {
    this.#text = text;
    this.#lines = text.split("\n");
    this.#paintSoon();
  }

  #paint() {
    const { scrollTop, scrollLeft, clientHeight } = this.#area;
    const first = Math.max(Math.floor(scrollTop / LINE_HEIGHT) - 1, 0);
    const shown = this.#lines.slice(first, first + Math.ceil(clientHeight / LINE_HEIGHT) + 2);
    render(
      this.#backdrop,
      shown.map((text, offset) => {
        const line = first + offset + 1;
        const mark = this.#marks.get(line);
        return h(
          ".code-line",
          {
            key: line,
            class: mark?.tone,
            style: { top: px((line - 1) * LINE_HEIGHT - scrollTop) },
          },
          h("span.code-number", line),
          h(
            "span.code-text",
            { style: { translate: px(-scrollLeft) } },
            text.length > LONGEST_COLOURED ? text : coloured(text),
            mark && h("em", mark.message),
          ),
        );
      }),
    );
  }
}
