// The forms of the workflow itself, and of one edge.

import { h } from "../core/dom.js";
import { withValue } from "../core/json.js";
import { button, callout, facts, iconButton, labelled } from "../parts/widgets.js";
import { replaceEdge } from "./edits.js";
import { formField } from "./fields.js";

const FIELDS = [
  { name: "description", label: "Description", type: "STRING" },
  {
    name: "timeoutSeconds",
    label: "Time limit",
    type: "NUMBER",
    description: "Seconds of work in one run. 0 is none",
  },
];

export function workflowForm(editor) {
  const { draft } = editor;
  const describe = (field) => {
    const set = (value) =>
      draft.edit((workflow) => withValue(workflow, [field.name], value), field.name);
    const problems = draft.problems.filter(
      (problem) => !problem.nodeId && problem.field === field.name,
    );
    return formField(field, draft.workflow[field.name], set, problems, editor);
  };
  return [
    h("h2", "Workflow"),
    draft.workflow.nodes.some((node) => node.type === "PYTHON") &&
      callout(
        "warn",
        "code",
        "This workflow comes from a Python program. You can save changes, but the program saves its own version again when it next starts.",
      ),
    FIELDS.map(describe),
    h(
      "ul.hints.muted.small",
      h("li", "Select a node or an edge to change it."),
      h("li", "A new node goes after the selected one."),
      h("li", "Drag from a port to a node to connect them."),
    ),
  ];
}

export function edgeForm(edge, editor) {
  const oninput = ({ target }) => {
    const changed = { ...edge, sourcePort: target.value || undefined };
    editor.draft.edit((workflow) => replaceEdge(workflow, edge, changed), "a port");
  };
  return [
    h(
      ".spread",
      h("h2", "Edge"),
      iconButton("Back to the workflow", "close", () => editor.select(null)),
    ),
    facts([
      ["From", edge.source],
      ["To", edge.target],
    ]),
    labelled(
      "Port",
      h("input.mono", { value: edge.sourcePort ?? "", placeholder: "default", oninput }),
      "The port of the source whose messages it carries",
    ),
    h(
      ".actions",
      button("Insert a node", editor.addNode, { symbol: "plus" }),
      button("Remove", editor.deleteSelected, { symbol: "trash" }),
    ),
  ];
}
