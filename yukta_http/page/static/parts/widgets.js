// Small pieces that every screen uses.

import { h } from "../core/dom.js";
import { dateTime, fromNow, shortId } from "../core/format.js";
import { links } from "../core/links.js";
import { icon } from "./icons.js";
import { toast } from "./notices.js";

/** An event handler that takes no second click while `action` is at work, and tells if it fails. */
export const guarded = (action) => async (event) => {
  event.preventDefault();
  const element = event.currentTarget;
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await action(event);
  } catch (error) {
    toast(error.message, "bad");
  } finally {
    element.ariaBusy = null;
  }
};

export const button = (label, action, { symbol, kind, ...props } = {}) =>
  h(
    "button.button",
    { type: "button", class: kind, onclick: guarded(action), ...props },
    symbol && icon(symbol),
    label,
  );

export const iconButton = (label, symbol, onclick, props) =>
  h(
    "button.quiet",
    { type: "button", "aria-label": label, title: label, onclick, ...props },
    icon(symbol),
  );

export const linkButton = (label, href, symbol) =>
  h("a.button", { href }, symbol && icon(symbol), label);

export const time = (value) =>
  value && h("time", { datetime: value, title: dateTime(value) }, fromNow(value));

export const runLink = (id) => h("a.mono", { href: links.run(id), title: id }, shortId(id));

export const workflowLink = ({ sessionId, workflowId }) =>
  h(
    "a.plain",
    { href: links.workflow(sessionId, workflowId) },
    h("span.muted", `${sessionId} / `),
    workflowId,
  );

export const empty = (symbol, title, ...advice) =>
  h(
    ".empty",
    h(".empty-symbol", icon(symbol)),
    h("h2", title),
    advice.map((each) => (each?.tag ? each : each && h("p", each))),
  );

export const callout = (tone, symbol, ...content) =>
  h(".callout", { class: tone }, icon(symbol), h("div", content));

/** Descriptions of node types are Markdown, whose links lead to docs that are not served here. */
export const prose = (text) =>
  text
    .replace(/\[([^\]]+)\]\([^)]+\)/g, "$1")
    .split("`")
    .map((part, index) => (index % 2 ? h("code", part) : part));

export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.map(([name, value]) => (value || value === 0) && [h("dt", name), h("dd", value)]),
  );

/** Each column is a heading, and a function from an item to its cell. */
export const table = (items, keyOf, columns) =>
  h(
    ".table-frame",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          columns.map(([heading]) => h("th", { scope: "col" }, heading)),
        ),
      ),
      h(
        "tbody",
        items.map((item) =>
          h(
            "tr",
            { key: keyOf(item) },
            columns.map(([, cell]) => h("td", [cell(item)])),
          ),
        ),
      ),
    ),
  );

/** `trail` holds the text and address of each page above this one. */
export const heading = ({ trail = [], title, beside, about, actions }) =>
  h(
    "header.heading",
    h(
      ".heading-text",
      h(
        ".heading-line",
        trail.map(([text, href]) => [
          h("a.crumb", { href }, text),
          h("span.crumb-mark", { "aria-hidden": true }, "/"),
        ]),
        h("h1", title),
        beside,
      ),
      about && h("p.muted", about),
    ),
    h(".actions", actions),
  );

export const labelled = (label, control, hint) =>
  h("label.field", h("span.label", label), control, hint && h("small", hint));

/** Each option is a value, or a value and its text. */
export const select = (props, options) =>
  h(
    "select",
    props,
    options
      .map((each) => (Array.isArray(each) ? each : [each, each]))
      .map(([value, text]) => option(value, text)),
  );

const option = (value, text) => h("option", { key: value, value }, text);

export const checkbox = (label, props) =>
  h("label.check", h("input", { type: "checkbox", ...props }), label);

export const searchBox = (label, props) =>
  h(
    ".search",
    icon("search"),
    h("input", { type: "search", placeholder: label, "aria-label": label, ...props }),
  );

export function tabs(names, chosen, choose) {
  const onkeydown = ({ key, currentTarget }) => {
    const step = { ArrowLeft: names.length - 1, ArrowRight: 1 }[key];
    if (!step) return;
    const place = (names.indexOf(chosen) + step) % names.length;
    choose(names[place]);
    currentTarget.children[place].focus();
  };
  const tab = (name) =>
    h(
      "button",
      {
        role: "tab",
        "aria-selected": name === chosen,
        tabindex: name === chosen ? 0 : -1,
        onclick: () => choose(name),
      },
      name,
    );
  return h(".tabs", { role: "tablist", onkeydown }, names.map(tab));
}
