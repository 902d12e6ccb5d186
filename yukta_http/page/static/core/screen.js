// What one screen has while it is shown: a place to draw, and data that is kept fresh.

import { render } from "./dom.js";
import { showTrouble } from "../parts/notices.js";

const SECONDS_AFTER_FAILURE = 2;
const REST_PER_WORK = 4;
const LONGEST_REST_SECONDS = 10;

export class Screen {
  #ending = new AbortController();
  #describe = null;
  signal = this.#ending.signal;
  /** A screen replaces this if leaving it would lose work. */
  hasUnsavedWork = () => false;

  constructor(root) {
    this.root = root;
  }

  show(title, describe) {
    if (this.signal.aborted) return;
    if (title) document.title = `${title} · Yukta`;
    this.#describe = describe;
    this.redraw();
  }

  redraw = () => {
    if (this.#describe && !this.signal.aborted) render(this.root, this.#describe());
  };

  /** An event handler that draws the screen again after `change`. */
  changing = (change) => (event) => {
    change(event);
    this.redraw();
  };

  end() {
    this.#ending.abort();
  }

  /**
   * `{data, refresh}`, once `load` has succeeded. It loads again every `seconds`, which may be a
   * function of the data, or less often if loading is slow. A later failure leaves the data as it
   * was, under a notice.
   */
  async poll(load, seconds) {
    const { signal } = this;
    const live = { data: await load() };
    let timer;
    let turns = 0;
    const pace = () => (typeof seconds === "function" ? seconds(live.data) : seconds);
    const plan = (delay) => {
      if (!signal.aborted)
        timer = setTimeout(() => document.hidden || live.refresh(), delay * 1000);
    };
    live.refresh = async () => {
      clearTimeout(timer);
      const [turn, began] = [++turns, performance.now()];
      const outcome = await load().then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      if (turn !== turns || signal.aborted) return;
      showTrouble(live, outcome.error);
      if (outcome.error) return plan(SECONDS_AFTER_FAILURE);
      live.data = outcome.data;
      const rest = (REST_PER_WORK * (performance.now() - began)) / 1000;
      plan(Math.max(pace(), Math.min(rest, LONGEST_REST_SECONDS)));
      this.redraw();
    };
    document.addEventListener("visibilitychange", () => document.hidden || live.refresh(), {
      signal,
    });
    signal.addEventListener("abort", () => {
      clearTimeout(timer);
      showTrouble(live, null);
    });
    plan(pace());
    return live;
  }
}
