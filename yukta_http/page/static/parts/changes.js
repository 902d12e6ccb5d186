// What changed between two saved versions of a workflow.

import { get, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { clipped } from "../core/format.js";
import { isObject, pretty } from "../core/json.js";
import { badge } from "./status.js";
import { empty } from "./widgets.js";

const MOST_SHOWN = 4000;

/** The server says which nodes and edges came and went. The definitions say what is in them. */
export async function loadChanges(sessionId, workflowId, from, to) {
  const address = path`api/sessions/${sessionId}/workflows/${workflowId}`;
  const [diff, older, newer] = await Promise.all([
    get(`${address}/versions/diff`, { from, to }),
    ...[from, to].map(async (version) => (await get(`${address}/drawing`, { version })).definition),
  ]);
  const [before, after] = [older, newer].map(
    ({ nodes }) => new Map(nodes.map((node) => [node.nodeId, node])),
  );
  const own = ({ nodes, edges, ...fields }) => fields;
  const parts = ({ nodeId, config = {}, ...fields } = {}) => ({ ...fields, config });
  const nodeChange = (id) => {
    const lines = changedLines(parts(before.get(id)), parts(after.get(id)));
    if (diff.addedNodes.includes(id)) return section(id, badge("good", "plus", "Added"), lines);
    if (diff.removedNodes.includes(id)) return section(id, badge("bad", "minus", "Removed"), lines);
    const unseen = diff.changedNodes.includes(id)
      ? [h(".change", "A hidden credential, or the order of keys")]
      : [];
    return section(id, badge("warn", "edit", "Changed"), lines.length ? lines : unseen);
  };
  const sections = [
    section("Workflow", null, changedLines(own(older), own(newer))),
    ...[...new Set([...after.keys(), ...before.keys()])].map(nodeChange),
    section("Edges", null, [...diff.removedEdges.map(removed), ...diff.addedEdges.map(added)]),
  ].filter(Boolean);
  return h(
    ".stack",
    sections.length
      ? sections
      : empty("check", "No differences", "These versions have the same nodes, edges and settings."),
  );
}

const added = (text) =>
  h(".change.good", h("b", { "aria-label": "Added" }, "+"), h("span", clipped(text, MOST_SHOWN)));
const removed = (text) =>
  h(".change.bad", h("b", { "aria-label": "Removed" }, "−"), h("span", clipped(text, MOST_SHOWN)));
const section = (title, beside, lines) =>
  lines.length > 0 && h("section.card.changes", h("header", h("h3", title), beside), lines);

/** It goes into objects that both have, so that one changed key of many is one line. */
function changedLines(before, after, prefix = "") {
  const [older, newer] = [before, after].map((each) => new Map(Object.entries(each)));
  return [...new Set([...older.keys(), ...newer.keys()])].flatMap((name) => {
    const [key, values] = [prefix + name, [older.get(name), newer.get(name)]];
    if (values.every(isObject)) return changedLines(...values, `${key}.`);
    const [was, is] = values.map(pretty);
    return was === is
      ? []
      : [was && removed(`${key}: ${was}`), is && added(`${key}: ${is}`)].filter(Boolean);
  });
}
