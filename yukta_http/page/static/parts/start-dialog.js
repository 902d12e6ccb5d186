// Starting a run with a payload.

import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { compact, tryParse } from "../core/json.js";
import { go, links } from "../core/links.js";
import { CodeEditor } from "./code-editor.js";
import { openForm } from "./dialogs.js";
import { checkbox } from "./widgets.js";

const lastPayloads = new Map();

export function payloadField(text) {
  const editor = new CodeEditor("Payload", text, (typed) => {
    const { error, line = editor.lines.length } = tryParse(typed.trim() ? typed : "{}");
    editor.mark(new Map(error ? [[line, { tone: "bad", message: error }]] : []));
  });
  return {
    field: h(".field.payload", h("span.label", "Payload, in JSON"), editor.element),
    /** JSON text of `fields` and the payload, which goes as it was typed. */
    bodyWith(fields) {
      const payload = editor.text.trim() ? editor.text : "{}";
      const { error } = tryParse(payload);
      if (error) throw new Error(`The payload is not JSON: ${error}`);
      return `${compact(fields).slice(0, -1)},"payload":${payload}}`;
    },
    editor,
  };
}

export async function askToStart(sessionId, workflowId, payloadText) {
  const name = `${sessionId}/${workflowId}`;
  const payload = payloadField(payloadText ?? lastPayloads.get(name) ?? "{}");
  const closed = openForm({
    title: `Start ${workflowId}`,
    verb: "Start run",
    fields: () => [
      payload.field,
      checkbox("Start paused, to set breakpoints first", { name: "paused" }),
    ],
    async submit({ paused }) {
      const body = payload.bodyWith({ sessionId, workflowId });
      const { executionId } = await call("POST", "api/workflow/start", { query: { paused }, body });
      go(links.run(executionId));
    },
  });
  if (payload.editor.text === "{}") payload.editor.selectAll();
  await closed;
  lastPayloads.set(name, payload.editor.text); // also when it was closed by mistake
}
