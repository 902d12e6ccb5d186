// How each state of a run or a node looks. Each has a symbol too, so colour is never the only sign.

import { h } from "../core/dom.js";
import { words } from "../core/format.js";
import { icon } from "./icons.js";

const LOOKS = {
  QUEUED: ["idle", "clock"],
  RUNNING: ["busy", "spinner"],
  SUCCESS: ["good", "check"],
  FAILURE: ["bad", "close"],
  ERROR: ["bad", "alert"],
  TIMED_OUT: ["bad", "clock"],
  ABORTED: ["bad", "alert"],
  STOPPED: ["idle", "stop"],
  CANCELLED: ["idle", "minus"],
  PENDING: ["idle", "ring"],
  SKIPPED: ["idle", "skip"],
  UPSTREAM_FAILED: ["idle", "minus"],
  // The engine calls these RUNNING.
  PAUSED: ["warn", "pause"],
  HELD: ["warn", "breakpoint"],
  STEPPING: ["warn", "step"],
  NEEDS_APPROVAL: ["warn", "inbox"],
};

export const RUN_STATUSES = Object.keys(LOOKS).slice(0, Object.keys(LOOKS).indexOf("PENDING"));

export function lookOf(status) {
  const [tone, symbol] = LOOKS[status] ?? LOOKS.PENDING;
  return { tone, symbol, text: words(status) };
}

export const badge = (tone, symbol, text) =>
  h("span.badge", { class: tone }, symbol && icon(symbol), text);

export function statusBadge(status) {
  const { tone, symbol, text } = lookOf(status);
  return badge(tone, symbol, text);
}
