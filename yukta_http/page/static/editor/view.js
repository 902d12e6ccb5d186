// The editor: a graph, a form and the JSON, which are three views of one draft.

import { ApiError, get, path } from "../core/api.js";
import { may } from "../core/caller.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { compact } from "../core/json.js";
import { here, links } from "../core/links.js";
import { Canvas } from "../graph/canvas.js";
import { CodeEditor } from "../parts/code-editor.js";
import { toast } from "../parts/notices.js";
import { askToStart } from "../parts/start-dialog.js";
import { badge } from "../parts/status.js";
import { button, callout, heading, iconButton } from "../parts/widgets.js";
import { Draft } from "./draft.js";
import * as edits from "./edits.js";
import { nodeForm } from "./node-form.js";
import { chooseType } from "./palette.js";
import { landmarks, marksOf, problemList } from "./problems.js";
import { save } from "./saving.js";
import { edgeForm, workflowForm } from "./workflow-form.js";

// Below ADMIN a definition comes with its credentials masked, and must never be saved back.
function requireEditor() {
  if (!may.edit())
    throw new ApiError(
      403,
      "Editing needs a key with the role ADMIN that is not limited to sessions",
    );
}

export async function showEditor(screen, sessionId, workflowId) {
  requireEditor();
  const { definition, version } = await get(
    path`api/sessions/${sessionId}/workflows/${workflowId}/drawing`,
  );
  await new Editor(screen, sessionId, definition, version).open();
}

export async function showNewWorkflow(screen) {
  requireEditor();
  const { session, workflow } = here().query;
  if (!session || !workflow)
    throw new ApiError(404, "This address names no session, or no workflow");
  await new Editor(screen, session, edits.starter(workflow), null).open();
}

class Editor {
  asJson = new Set();
  #screen;
  #sessionId;
  #saved;
  #types;
  #canvas;
  #code;
  #nodeId = null;
  #edgeNumber = null;
  #selections = 0;
  #showsJson = true;

  constructor(screen, sessionId, workflow, version) {
    this.#screen = screen;
    this.#sessionId = sessionId;
    this.#saved = { workflowId: workflow.workflowId, version };
    this.redraw = screen.redraw;
    this.draft = new Draft(screen, sessionId, workflow);
    this.#code = new CodeEditor("Workflow JSON", this.draft.text, (text) =>
      this.draft.type(text, "the JSON"),
    );
    this.#canvas = new Canvas({
      onSelect: (id) => this.#form.reportValidity() && this.select(id),
      onSelectLine: ({ source, target, port }) =>
        this.#form.reportValidity() &&
        this.select(
          null,
          edits
            .edgesOf(this.draft.workflow)
            .findIndex(
              (edge) => edge.source === source && edge.target === target && edits.isOn(edge, port),
            ),
        ),
      onConnect: (...ends) => this.draft.edit((workflow) => edits.connect(workflow, ...ends)),
    });
  }

  async open() {
    [this.#types] = await Promise.all([get("api/catalogue"), this.draft.settled()]);
    this.#screen.hasUnsavedWork = () =>
      this.draft.isChanged || this.#form?.checkValidity() === false;
    addEventListener("keydown", (event) => this.#onKey(event), { signal: this.#screen.signal });
    this.#screen.show(`Edit ${this.#saved.workflowId}`, () => this.#describe());
  }

  /** While it is invalid, a field holds text that is not in the draft, and is lost with the form. */
  get #form() {
    return this.#screen.root.querySelector("form.panel");
  }

  get #node() {
    return this.draft.workflow.nodes.find((node) => node.nodeId === this.#nodeId);
  }

  get #edge() {
    return edits.edgesOf(this.draft.workflow)[this.#edgeNumber];
  }

  select = (nodeId, edgeNumber = null) => {
    [this.#nodeId, this.#edgeNumber] = [nodeId, edgeNumber];
    this.#selections++;
    this.asJson.clear();
    this.redraw();
    const { nodes, edges } = landmarks(this.#code.lines);
    const line = nodes.get(compact(nodeId)) ?? edges[edgeNumber];
    if (line) this.#code.reveal(line);
  };

  renamed(nodeId) {
    this.#nodeId = nodeId;
  }

  deleteSelected = () => {
    const [node, edge] = [this.#node, this.#edge];
    if (node) this.draft.edit((workflow) => edits.removeNode(workflow, node.nodeId));
    else if (edge) this.draft.edit((workflow) => edits.disconnect(workflow, edge));
    this.select(null);
  };

  addNode = async () => {
    const type = this.#form.reportValidity() && (await chooseType(this.#types));
    if (!type) return;
    await this.draft.settled(); // the ports of the selected node come from the check
    const node = { nodeId: edits.freeId(this.draft.workflow, type.type), type: type.type };
    this.draft.edit((workflow) => this.#withNewNode(workflow, node, type.category));
    this.select(node.nodeId);
    this.#canvas.reveal(node.nodeId);
    this.#form.querySelector("input").select();
  };

  /** It takes a free port of the selected node, or goes into the one edge that is meant. */
  #withNewNode(workflow, node, category) {
    const [id, edges] = [this.#node?.nodeId, edits.edgesOf(workflow)];
    const ports = this.draft.drawing.boxes.find((box) => box.nodeId === id)?.ports ?? [];
    const out = edges.filter((edge) => edge.source === id);
    const free = ports.find((port) => !out.some((edge) => edits.isOn(edge, port)));
    const near = this.#edge
      ? [this.#edge]
      : id === undefined
        ? edges
        : ports.length
          ? out
          : edges.filter((edge) => edge.target === id);
    if (category === "PROCESSOR" && !free && near.length === 1)
      return edits.insertInto(workflow, near[0], node);
    const added = edits.addNode(workflow, node);
    return category !== "TRIGGER" && ports.length
      ? edits.connect(added, id, free ?? ports[0], node.nodeId)
      : added;
  }

  #save = async () => {
    const { draft } = this;
    if (!this.#form.reportValidity()) return;
    await draft.settled();
    const {
      text,
      faults,
      workflow: { workflowId },
    } = draft;
    if (faults.length) {
      this.#visit(faults[0]);
      throw new Error(`Not saved: the draft has ${count(faults.length, "problem")}`);
    }
    // Under another id it is a copy, and the first workflow stays as it was.
    const version = await save(
      this.#sessionId,
      workflowId,
      text,
      workflowId === this.#saved.workflowId ? this.#saved.version : null,
    );
    if (!version) return;
    this.#saved = { workflowId, version };
    draft.markSaved(text);
    if (!this.#screen.signal.aborted)
      history.replaceState(null, "", links.workflow(this.#sessionId, workflowId, "edit"));
    toast(`Saved ${workflowId}`);
    this.redraw();
  };

  #visit = ({ nodeId = null, line }) => {
    this.select(nodeId);
    this.#canvas.reveal(nodeId);
    if (line) this.#code.reveal(line);
  };

  #onKey(event) {
    if (document.querySelector("dialog[open]")) return;
    const isTyping = event.target.matches("input, textarea, select");
    const shortcut = (event.ctrlKey || event.metaKey) && event.key.toLowerCase();
    if (shortcut === "s") this.#screen.root.querySelector("button.save").click();
    else if (shortcut === "z" && !isTyping) (event.shiftKey ? this.draft.redo : this.draft.undo)();
    else if (["Delete", "Backspace"].includes(event.key) && event.target.matches(".node, main"))
      this.deleteSelected();
    else return;
    event.preventDefault();
  }

  #describe() {
    const { draft } = this;
    const { workflow, drawing, problems, isReadable } = draft;
    const [node, edge] = [this.#node, this.#edge];
    this.#code.text = draft.text;
    this.#code.mark(marksOf(problems, this.#code.lines));
    const byNode = Map.groupBy(problems, (problem) => problem.nodeId);
    const lookOf = (id) => {
      const [first] = byNode.get(id) ?? [];
      return first
        ? {
            tone: first.isWarning ? "warn" : "bad",
            symbol: "alert",
            text: count(byNode.get(id).length, "problem"),
          }
        : {};
    };
    const kindOf = ({ source, target, port }) =>
      edge?.source === source && edge.target === target && edits.isOn(edge, port) ? "chosen" : null;
    const form = node
      ? nodeForm(
          node,
          this.#types.find(({ type }) => type === node.type),
          this,
        )
      : edge
        ? edgeForm(edge, this)
        : workflowForm(this);
    return [
      h(".bar", this.#describeHeading()),
      h(
        ".workspace.editor",
        h(
          ".editor-graph",
          this.#canvas.show({
            drawing,
            definition: workflow,
            selected: node?.nodeId,
            lookOf,
            kindOf,
          }),
          problemList(problems, this.#visit),
        ),
        h(
          "form.panel",
          {
            key: this.#selections,
            "aria-label": "Settings",
            autocomplete: "off",
            onsubmit: (event) => event.preventDefault(),
          },
          !isReadable && callout("bad", "code", "Mend the JSON, or undo, to use the forms again."),
          h("fieldset.stack", { disabled: !isReadable }, form),
        ),
        this.#showsJson && this.#code.element,
      ),
    ];
  }

  #describeHeading() {
    const { draft } = this;
    const { workflowId, version } = this.#saved;
    const isSaved = Boolean(version) && !draft.isChanged;
    const faults = draft.faults.length;
    const state = faults
      ? badge("bad", "alert", count(faults, "problem"))
      : isSaved
        ? badge("good", "check", "Saved")
        : badge("warn", "edit", "Not saved");
    const toggleJson = this.#screen.changing(() => (this.#showsJson = !this.#showsJson));
    return heading({
      trail: version
        ? [
            [this.#sessionId, links.session(this.#sessionId)],
            [workflowId, links.workflow(this.#sessionId, workflowId)],
          ]
        : [["Workflows", links.home]],
      title: version ? "Edit" : workflowId,
      beside: h("span", { role: "status", "aria-label": "Draft status" }, state),
      actions: [
        iconButton("Undo", "undo", draft.undo, { disabled: !draft.canUndo }),
        iconButton("Redo", "redo", draft.redo, { disabled: !draft.canRedo }),
        button("Add node", this.addNode, { symbol: "plus", disabled: !draft.isReadable }),
        button("JSON", toggleJson, { symbol: "code", "aria-pressed": this.#showsJson }),
        button("Start", () => askToStart(this.#sessionId, workflowId), {
          symbol: "play",
          disabled: !isSaved,
          title: isSaved ? null : "Save first",
        }),
        button("Save", this.#save, { kind: "primary save" }),
      ],
    });
  }
}
