// A run's log and its results: long lists that grow, with filters.

import { h } from "../core/dom.js";
import { clipped, clock, count, number } from "../core/format.js";
import { compact, parse } from "../core/json.js";
import { openDialog } from "../parts/dialogs.js";
import { download, jsonView } from "../parts/json-view.js";
import { LongList } from "../parts/long-list.js";
import { checkbox, empty, iconButton, searchBox } from "../parts/widgets.js";
import { Feed } from "./feed.js";

const LONGEST_ROW = 400;

export const LOG = {
  route: "logs/entries",
  noun: "line",
  file: "log",
  none: "Nodes write here with ctx.log(), and so do retries, failures and CONSOLE_TERMINAL.",
  rowsOf(data) {
    const { pluginId, level, timestamp, message } = JSON.parse(data);
    return message.split("\n").map((text) => ({ node: pluginId, level, timestamp, text }));
  },
  whole: ({ text }) => h("pre.whole", text),
  saved: ({ timestamp, level, node, text }) => `${timestamp} ${level} [${node}] ${text}`,
};

export const RESULTS = {
  route: "results",
  noun: "result",
  file: "jsonl",
  none: "A message that reaches a terminal shows here.",
  rowsOf(data) {
    const { kind, nodeId, timestamp, payload, truncated } = parse(data);
    if (kind === "RESULT") return [{ node: nodeId, timestamp, text: compact(payload) }];
    const cut = {
      node: nodeId,
      timestamp,
      level: "WARN",
      text: compact("A cap on results has removed some"),
    };
    return truncated && kind === "EXECUTION_END" ? [cut] : [];
  },
  whole: ({ text }) => jsonView(parse(text), "Result"),
  saved: ({ node, text }) => `{"nodeId":${compact(node)},"payload":${text}}`,
};

export class Output {
  #kind;
  #list;
  #screen;
  #name;
  #sought = "";
  #isOfOneNode = false;
  #found = { rows: [], read: 0 };

  constructor(screen, kind, runAddress, hasEnded) {
    this.#screen = screen;
    this.#kind = kind;
    this.#name = `${runAddress.split("/").at(-1)}.${kind.file}`;
    this.#list = new LongList({ label: `The ${kind.noun}s`, rowHeight: 22, follows: true });
    this.feed = new Feed(screen, {
      address: `${runAddress}/${kind.route}`,
      rowsOf: kind.rowsOf,
      hasEnded,
      changed: screen.redraw,
    });
  }

  /** While the filter stays the same, only the new rows are read. */
  #matching(node) {
    const { rows, dropped } = this.feed;
    const sought = this.#sought.toLowerCase();
    if (!sought && node === null) return rows;
    const print = compact([sought, node, dropped]);
    if (this.#found.print !== print) this.#found = { print, rows: [], read: 0 };
    for (const row of rows.slice(this.#found.read)) {
      const holdsIt =
        row.text.toLowerCase().includes(sought) || row.level?.toLowerCase() === sought;
      if (holdsIt && (node === null || row.node === node)) this.#found.rows.push(row);
    }
    this.#found.read = rows.length;
    return this.#found.rows;
  }

  describe(selected) {
    const { noun, none, whole, saved } = this.#kind;
    const { rows, dropped, isComplete } = this.feed;
    const shown = this.#matching(this.#isOfOneNode ? selected : null);
    const { changing } = this.#screen;
    const row = (each) =>
      h(
        "button.output-row",
        {
          class: each.level,
          onclick: () => openDialog(each.node || "The run", () => whole(each), "wide"),
        },
        h("span.muted", clock(each.timestamp)),
        each.level && h("span.level", each.level),
        h("span.source.clip", each.node),
        h("span.text.clip", clipped(each.text, LONGEST_ROW)),
      );
    const total = count(rows.length, noun);
    if (!rows.length) return empty("list", isComplete ? `No ${noun}s` : `No ${noun}s yet`, none);
    return [
      h(
        ".output-tools",
        { key: noun },
        searchBox(`Filter ${noun}s`, {
          value: this.#sought,
          oninput: changing(({ target }) => (this.#sought = target.value)),
        }),
        selected !== null &&
          checkbox("This node only", {
            checked: this.#isOfOneNode,
            onchange: changing(({ target }) => (this.#isOfOneNode = target.checked)),
          }),
        h(
          "span.muted.small.total",
          shown === rows ? total : `${number(shown.length)} of ${total}`,
          dropped > 0 && `, after ${number(dropped)} not kept here`,
        ),
        iconButton(`Download these ${noun}s`, "download", () =>
          download(this.#name, shown.map((each) => `${saved(each)}\n`).join("")),
        ),
      ),
      this.#list.show(shown, row),
    ];
  }
}
