// The form of one node: its id, its config, how it fails, and its edges.

import { h } from "../core/dom.js";
import { isObject } from "../core/json.js";
import { portName } from "../graph/shapes.js";
import { icon } from "../parts/icons.js";
import { callout, iconButton, labelled, prose, select } from "../parts/widgets.js";
import { summaryOf } from "../views/plugins.js";
import { connect, disconnect, edgesOf, rename, setInNode } from "./edits.js";
import { formField, refuse } from "./fields.js";

const field = (name, type, description, more) => ({
  name,
  type,
  description,
  options: [],
  ...more,
});
const POLICY = [
  field("engine.retry.maxAttempts", "NUMBER", "Tries for each message", { label: "Attempts" }),
  field(
    "engine.onError",
    "ENUM",
    "After the last attempt: fail, drop the message, or send it to the port `error`",
    { label: "On error", options: ["FAIL", "CONTINUE", "ROUTE"] },
  ),
  field("engine.concurrency", "NUMBER", "Messages in progress at once in a run", {
    label: "Concurrency",
  }),
  field("engine.elementTimeoutMs", "NUMBER", "Milliseconds for one attempt", { label: "Timeout" }),
];
const LOOKS = [
  field("group", "STRING", "", { label: "Group" }),
  field("color", "STRING", "Such as `teal` or `#0a7`", { label: "Colour" }),
];

export const keyOf = (problem) => problem.field?.replace(/^config\./, "") ?? "";

export function nodeForm(node, type, editor) {
  const { draft, select: choose } = editor;
  const { nodeId } = node;
  const unplaced = new Set(draft.problems.filter((problem) => problem.nodeId === nodeId));
  const describe = (each, path) => {
    const isOwn = (problem) =>
      keyOf(problem) === each.name ||
      [".", "["].some((mark) => keyOf(problem).startsWith(each.name + mark));
    const own = [...unplaced].filter((problem) => isOwn(problem) && unplaced.delete(problem));
    const value = path.reduce((object, key) => (isObject(object) ? object[key] : undefined), node);
    const set = (given) =>
      draft.edit((workflow) => setInNode(workflow, nodeId, path, given), `${nodeId} ${each.name}`);
    return formField(each, value, set, own, editor);
  };
  // FILTER has a key of its own named `engine`, which is text where the policy is an object.
  const hasPolicy = type?.category === "PROCESSOR" && typeof node.config?.engine !== "string";
  const policy =
    hasPolicy && POLICY.map((each) => describe(each, ["config", ...each.name.split(".")]));
  const schema = (type?.configSchema ?? []).filter(
    ({ name }) => !(name === "engine" && isObject(node.config?.engine)),
  );
  const config = schema
    .toSorted((a, b) => b.required - a.required)
    .map((each) => describe(each, ["config", each.name]));
  const looks = LOOKS.map((each) => describe(each, [each.name]));

  const renameTo = ({ target }) => {
    const id = target.value;
    const isTaken = id !== nodeId && draft.workflow.nodes.some((other) => other.nodeId === id);
    if (
      refuse(target, !id.trim() ? "A node needs an id" : isTaken ? "Another node has this id" : "")
    )
      return;
    editor.renamed(id);
    draft.edit((workflow) => rename(workflow, nodeId, id), "an id");
  };
  const isBound = node.type === "PYTHON";
  return [
    h(
      ".spread",
      h(
        ".actions",
        h("span.symbol", { class: type?.category }, icon(type?.category ?? "alert")),
        h("h2", node.type),
      ),
      h(
        ".actions",
        iconButton("Delete the node", "trash", editor.deleteSelected),
        iconButton("Back to the workflow", "close", () => choose(null)),
      ),
    ),
    type && h("p.muted.small", prose(summaryOf(type))),
    h(
      ".stack",
      [...unplaced].map((each) =>
        callout(
          each.isWarning ? "warn" : "bad",
          "alert",
          keyOf(each) && [h("code", keyOf(each)), " "],
          each.message,
        ),
      ),
    ),
    labelled(
      "Node id",
      h("input.mono", { value: nodeId, readonly: isBound, oninput: renameTo }),
      isBound && "Its function is bound by this id.",
    ),
    h(".stack", config),
    connections(node, editor),
    policy &&
      h("details", { key: "policy" }, h("summary", "Failures and limits"), h(".stack", policy)),
    h("details", { key: "looks" }, h("summary", "Looks"), h(".stack", looks)),
  ];
}

function connections({ nodeId }, { draft }) {
  const { boxes } = draft.drawing;
  const ports = boxes.find((box) => box.nodeId === nodeId)?.ports ?? [];
  const targets = boxes
    .filter((box) => box.nodeId !== nodeId && box.category !== "TRIGGER")
    .map((box) => box.nodeId);
  const edges = edgesOf(draft.workflow).filter(
    (edge) => edge.source === nodeId || edge.target === nodeId,
  );
  const row = (edge) => {
    const text = edge.source === nodeId ? `to ${edge.target}` : `from ${edge.source}`;
    return h(
      "li",
      h("span.clip", text),
      edge.sourcePort && h("code", String(edge.sourcePort)),
      iconButton(`Remove the edge ${text}`, "close", () =>
        draft.edit((workflow) => disconnect(workflow, edge)),
      ),
    );
  };
  const add = ({ currentTarget: { form } }) => {
    const { port, target } = form.elements;
    draft.edit((workflow) => connect(workflow, nodeId, port?.value ?? ports[0], target.value));
  };
  return h(
    ".field",
    { key: "edges" },
    h("span.label", "Edges"),
    h("ul.rows", edges.map(row)),
    ports.length > 0 &&
      targets.length > 0 &&
      h(
        ".entry",
        ports.length > 1 &&
          select(
            { name: "port", "aria-label": "From the port" },
            ports.map((port) => [port, portName(port)]),
          ),
        select({ name: "target", "aria-label": "To the node" }, targets),
        h("button.button", { type: "button", onclick: add }, "Connect"),
      ),
  );
}
