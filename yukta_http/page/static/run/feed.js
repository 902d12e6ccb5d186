// The rows of one of a run's streams, as they arrive.

import { readEvents } from "../core/stream.js";
import { oncePerFrame } from "../core/dom.js";
import { showTrouble } from "../parts/notices.js";

const MOST_ROWS = 250_000;
const MOST_CHARACTERS = 200_000_000;
const RETRY_MS = 1500;

/**
 * It is connected only while it is in sight, because a browser has six connections to a server for
 * all its tabs. Ids are positions in the store, so it goes on with no gap and no repeat.
 */
export class Feed {
  rows = [];
  dropped = 0;
  isComplete = false;
  #characters = 0;
  #lastId;
  #connection = null;
  #isWanted = false;
  #options;

  /** `rowsOf(data)` gives an event's rows, each with a `text`. */
  constructor(screen, { address, rowsOf, hasEnded, changed }) {
    this.#options = { screen, address, rowsOf, hasEnded, changed: oncePerFrame(changed) };
    document.addEventListener("visibilitychange", () => this.want(this.#isWanted), {
      signal: screen.signal,
    });
    screen.signal.addEventListener("abort", () => this.want(false));
  }

  want(isWanted) {
    this.#isWanted = isWanted;
    if (isWanted && !document.hidden) {
      if (!this.#connection && !this.isComplete)
        this.#follow((this.#connection = new AbortController()).signal);
    } else {
      this.#connection?.abort();
      this.#connection = null;
      showTrouble(this, null);
    }
  }

  async #follow(signal) {
    const { address, hasEnded, changed } = this.#options;
    while (!signal.aborted) {
      // A server that shuts down closes a stream just as it does at the run's end.
      const hadEnded = hasEnded();
      const before = this.#lastId;
      try {
        await readEvents(
          address,
          this.#lastId,
          signal,
          (events) => signal.aborted || this.#add(events),
        );
        showTrouble(this, null);
        this.isComplete = hadEnded && before === this.#lastId;
        if (this.isComplete) return changed();
        if (hasEnded()) continue;
      } catch (error) {
        if (!signal.aborted) showTrouble(this, error);
      }
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  #add(events) {
    showTrouble(this, null);
    for (const { id, data } of events) {
      this.#lastId = id;
      for (const row of this.#options.rowsOf(data)) {
        this.rows.push(row);
        this.#characters += row.text.length;
      }
    }
    while (
      this.rows.length > MOST_ROWS ||
      (this.#characters > MOST_CHARACTERS && this.rows.length > 1)
    ) {
      const oldest = this.rows.splice(0, Math.ceil(this.rows.length / 5));
      this.dropped += oldest.length;
      for (const row of oldest) this.#characters -= row.text.length;
    }
    this.#options.changed();
  }
}
