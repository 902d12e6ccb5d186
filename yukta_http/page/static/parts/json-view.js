// Showing a JSON value, in colour.

import { h } from "../core/dom.js";
import { clipped, number } from "../core/format.js";
import { pretty } from "../core/json.js";
import { toast } from "./notices.js";
import { button } from "./widgets.js";

const TOKEN = /("(?:[^"\\\n]|\\.)*"(?:\s*:)?|-?\d[\d.eE+-]*|true|false|null)/;
const MOST_SHOWN = 20_000;
const views = new Map();
const MOST_REMEMBERED = 50;
const texts = new WeakMap();

export const coloured = (text) =>
  text.split(TOKEN).map((part, index) => {
    if (index % 2 === 0) return part;
    return h(
      "span",
      { class: part.endsWith(":") ? "json-key" : part[0] === '"' ? "json-text" : "json-word" },
      part,
    );
  });

export function download(name, text) {
  const link = Object.assign(document.createElement("a"), {
    download: name,
    href: URL.createObjectURL(new Blob([text])),
  });
  link.click();
  URL.revokeObjectURL(link.href);
}

export async function copy(text) {
  // Browsers offer the clipboard only to pages on HTTPS or loopback.
  if (!navigator.clipboard)
    throw new Error("The browser allows copying only over HTTPS; select the text instead");
  await navigator.clipboard.writeText(text);
  toast("Copied");
}

/** A screen may be drawn at each frame, and a large value takes longer than that to write out. */
function textOf(value) {
  if (value !== Object(value)) return pretty(value);
  if (!texts.has(value)) texts.set(value, pretty(value));
  return texts.get(value);
}

export function jsonView(value, label) {
  const text = textOf(value);
  // Live screens ask again at each refresh, and the same description is not drawn twice.
  if (!views.has(label + text)) {
    if (views.size >= MOST_REMEMBERED) views.clear();
    views.set(label + text, describe(text, label));
  }
  return views.get(label + text);
}

const describe = (text, label) =>
  h(
    ".json-view",
    h(
      "pre",
      { tabindex: 0, role: "group", "aria-label": label },
      coloured(clipped(text, MOST_SHOWN)),
    ),
    button("", () => copy(text), {
      symbol: "copy",
      kind: "copy",
      "aria-label": `Copy: ${label}`,
      title: "Copy",
    }),
    text.length > MOST_SHOWN &&
      button(`Download all ${number(text.length)} characters`, () => download("value.json", text), {
        symbol: "download",
        kind: "small",
      }),
  );
