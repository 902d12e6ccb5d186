// One open approval, with its payload and its answers.

import { path, post } from "../core/api.js";
import { may } from "../core/caller.js";
import { h } from "../core/dom.js";
import { openForm } from "./dialogs.js";
import { icon } from "./icons.js";
import { jsonView } from "./json-view.js";
import { badge } from "./status.js";
import { button, labelled, runLink, time, workflowLink } from "./widgets.js";

const GIVEN = new Map([
  ["approve", ["good", "check", "Approved"]],
  ["reject", ["bad", "close", "Rejected"]],
]);

/** `answered(decision)` is called once an answer is stored. `given` is one that was. */
export function approvalCard(approval, answered, given) {
  const { approvalId, executionId, nodeId, name, decisions } = approval;
  const answer = async (decision, data) => {
    await post(path`api/executions/${executionId}/nodes/${nodeId}/signal`, {
      name,
      decision,
      data,
      approvalId,
    });
    dispatchEvent(new Event("approvalanswered"));
    await answered(decision);
  };
  const others = (decisions ?? []).filter((each) => !GIVEN.has(each));
  const answerAtLength = () =>
    openForm({
      title: `Answer ${name}`,
      verb: "Send answer",
      fields: () => [
        labelled(
          "Decision",
          h("input", { name: "decision", list: "decisions", required: true, autocomplete: "off" }),
          decisions
            ? `One of ${[...GIVEN.keys(), ...others].join(", ")}`
            : "approve, reject, or a word that the workflow reads",
        ),
        h(
          "datalist",
          { id: "decisions" },
          [...GIVEN.keys(), ...others].map((value) => h("option", { value })),
        ),
        labelled(
          "Comment",
          h("textarea", { name: "data", rows: 3 }),
          "The workflow gets it as the answer's data",
        ),
      ],
      submit: ({ decision, data }) => answer(decision, data),
    });
  // The second half of a double click may land on the card that has moved up into this one's place.
  const onFirstClick = (decision) => (event) => event.detail < 2 && answer(decision);
  const answers = () => [
    button("Approve", onFirstClick("approve"), { symbol: "check", kind: "primary" }),
    button("Reject", onFirstClick("reject"), { symbol: "close" }),
    others.map((decision) => button(decision, onFirstClick(decision))),
    button("Other answer…", answerAtLength, { kind: "ghost" }),
  ];
  return h(
    "article.card.approval",
    { key: approvalId, "aria-label": `Approval ${name}` },
    h(
      "header",
      h("span.symbol.warn", icon("inbox")),
      h(
        "div",
        h("h3", name),
        h(
          "p.small",
          workflowLink(approval),
          h("span.muted", ` · ${nodeId} · `),
          runLink(executionId),
        ),
      ),
      h(
        "p.muted.small.when",
        "Asked ",
        time(approval.since),
        approval.expires && [h("br"), "Expires ", time(approval.expires)],
      ),
    ),
    jsonView(approval.payload, "Payload"),
    may.steer() &&
      h(
        "footer.actions",
        given ? badge(...(GIVEN.get(given) ?? ["idle", "check", given])) : answers(),
      ),
  );
}
