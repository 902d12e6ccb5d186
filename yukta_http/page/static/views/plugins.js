// The node types that the server's plugins offer.

import { ApiError, get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, words } from "../core/format.js";
import { compact } from "../core/json.js";
import { links } from "../core/links.js";
import { portName } from "../graph/shapes.js";
import { icon } from "../parts/icons.js";
import { badge } from "../parts/status.js";
import { empty, facts, heading, prose, searchBox, table } from "../parts/widgets.js";

const CATEGORIES = ["TRIGGER", "PROCESSOR", "TERMINAL"];

export const summaryOf = ({ description }) => description.split(/(?<=\.)\s/)[0];

const plain = (text) => text.toLowerCase().replaceAll("_", " ").trim();

/** By category or, if a text is sought, the best matches first. */
export function grouped(types, sought) {
  const text = plain(sought);
  const rank = ({ type, description }) =>
    [
      plain(type).startsWith(text),
      plain(type).includes(text),
      plain(description).includes(text),
    ].indexOf(true);
  const groups = text
    ? [["Matches", types.filter((each) => rank(each) >= 0).sort((a, b) => rank(a) - rank(b))]]
    : CATEGORIES.map((category) => [
        `${words(category)}s`,
        types.filter((each) => each.category === category),
      ]);
  return groups.filter(([, some]) => some.length);
}

export const typeSummary = (type) => [
  h("span.symbol", { class: type.category }, icon(type.category)),
  h("span.type-text", h("b", type.type), h("span.muted.small", prose(summaryOf(type)))),
];

export async function showPlugins(screen, name) {
  const types = await get("api/catalogue");
  if (name !== undefined)
    return showType(
      screen,
      types.find((each) => each.type === name),
      name,
    );
  let sought = "";
  const tile = (type) =>
    h("a.card.type", { key: type.type, href: links.plugin(type.type) }, typeSummary(type));
  screen.show("Plugins", () => {
    const groups = grouped(types, sought);
    const oninput = screen.changing(({ target }) => (sought = target.value));
    return h(
      ".page",
      heading({
        title: "Plugins",
        about: `${count(types.length, "node type")} that workflows can use`,
        actions: searchBox("Find a node type", { oninput }),
      }),
      groups.length
        ? groups.map(([title, some]) => [h("h2", title), h(".tiles", some.map(tile))])
        : empty("search", "No node type matches"),
    );
  });
}

function showType(screen, type, name) {
  if (!type) throw new ApiError(404, `No plugin offers the node type ${name}`);
  const defaultOf = ({ required, defaultValue }) =>
    required
      ? badge("warn", null, "Required")
      : defaultValue !== null && h("code", compact(defaultValue));
  screen.show(name, () =>
    h(
      ".page",
      heading({
        trail: [["Plugins", "#/plugins"]],
        title: name,
        beside: badge("idle", type.category, words(type.category)),
      }),
      type.description.split("\n\n").map((paragraph) => h("p.prose", prose(paragraph))),
      facts([["Ports", type.outputPorts.map(portName).join(", ")]]),
      type.configSchema.length
        ? table(type.configSchema, (field) => field.name, [
            ["Key", (field) => h("b.mono", field.name)],
            [
              "Kind",
              (field) => (field.options.length ? field.options.join(", ") : words(field.type)),
            ],
            ["Default", defaultOf],
            ["Meaning", (field) => prose(field.description)],
          ])
        : h("p.muted", "It takes no config."),
    ),
  );
}
