// Telling what has happened: a toast for one event, and a bar for a trouble that lasts.

import { create, h, render } from "../core/dom.js";
import { icon } from "./icons.js";

const toasts = create(h(".toasts", { "aria-live": "polite" }));
const bar = create(h(".trouble", { role: "status" }));
const troubles = new Map();
const MOST_TOASTS = 3;

export const noticeAreas = [bar, toasts];

export function toast(message, tone = "good") {
  const isBad = tone === "bad";
  const dismiss = h(
    "button.quiet",
    { "aria-label": "Dismiss", onclick: () => element.remove() },
    icon("close"),
  );
  const element = create(
    h(
      ".toast",
      { class: tone, role: isBad && "alert" },
      icon(isBad ? "alert" : "check"),
      h("span", message),
      dismiss,
    ),
  );
  toasts.append(element);
  if (toasts.children.length > MOST_TOASTS) toasts.firstChild.remove();
  setTimeout(() => element.remove(), isBad ? 12_000 : 3000);
}

/** Without an error, the trouble of `source` is over. */
export function showTrouble(source, error) {
  if (error) troubles.set(source, error);
  else troubles.delete(source);
  const [first] = troubles.values();
  render(
    bar,
    first && [icon("alert"), `${first.message}. What you see may be out of date; trying again.`],
  );
}
