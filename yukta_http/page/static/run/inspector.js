// The panel beside a run's graph: what needs a person, and the facts of the run or of one node.

import { may } from "../core/caller.js";
import { h } from "../core/dom.js";
import { count, dateTime, elapsed, number } from "../core/format.js";
import { pretty } from "../core/json.js";
import { portName } from "../graph/shapes.js";
import { approvalCard } from "../parts/approval-card.js";
import { icon } from "../parts/icons.js";
import { jsonView } from "../parts/json-view.js";
import { askToStart } from "../parts/start-dialog.js";
import { statusBadge } from "../parts/status.js";
import { button, callout, facts, iconButton, runLink } from "../parts/widgets.js";

const MOST_CARDS = 5;

const folded = (title, value, ...more) =>
  h("details", { key: title }, h("summary", title), jsonView(value, title), more);
const hasKeys = (object) => Object.keys(object ?? {}).length > 0;

function failureCard(task, { commands, select }) {
  return h(
    "article.card.attention.bad",
    { key: `failed ${task.nodeId}` },
    h(
      "header",
      h("span.symbol.bad", icon("alert")),
      h("h3", nodeButton(task, select), " failed"),
      h(".actions", may.steer() && commands.retry(task)),
    ),
    h("pre.error", task.metadata.error),
  );
}

function heldCard(task, { commands, select }) {
  const { held, waiting } = task.gate;
  return h(
    "article.card.attention.warn",
    { key: `held ${task.nodeId}` },
    h(
      "header",
      h("span.symbol.warn", icon("pause")),
      h(
        "div",
        h("h3", "Held at ", nodeButton(task, select)),
        h("p.muted.small", `${count(waiting, "message")} waiting`),
      ),
      h(".actions", may.steer() && commands.release(task)),
    ),
    jsonView(held.payload, "Held message"),
    hasKeys(held.metadata) && folded("Its metadata", held.metadata),
  );
}

const nodeButton = ({ nodeId }, select) =>
  h("button.link", { onclick: () => select(nodeId) }, nodeId);

function attention(tasks, approvals, context) {
  const cards = [
    ...tasks.filter((task) => task.metadata.error).map((task) => () => failureCard(task, context)),
    ...tasks.filter((task) => task.gate?.held).map((task) => () => heldCard(task, context)),
    ...approvals.map((approval) => () => approvalCard(approval, context.refresh)),
  ];
  return h(
    ".stack",
    cards.slice(0, MOST_CARDS).map((card) => card()),
    cards.length > MOST_CARDS && h("p.muted.small", "More will show as you deal with these."),
  );
}

export function aboutRun(progress, approvals, payload, context) {
  const {
    executionId,
    sessionId,
    workflowId,
    tasks,
    error,
    held,
    startTime,
    parentExecutionId,
    restartOf,
    continuedAs,
  } = progress;
  const startAgain = () => askToStart(sessionId, workflowId, pretty(payload));
  return [
    held && callout("warn", "alert", held),
    error &&
      !tasks.some((task) => task.metadata.error) &&
      callout(progress.status === "STOPPED" ? "idle" : "bad", "alert", error),
    attention(tasks, approvals, context),
    facts([
      ["Run", h("span.mono", executionId)],
      ["Started", dateTime(startTime)],
      [
        "Nodes",
        `${number(tasks.filter((task) => task.endTime).length)} of ${number(tasks.length)} ended`,
      ],
      ["Child of", parentExecutionId && runLink(parentExecutionId)],
      ["Repeats", restartOf && runLink(restartOf)],
      ["Continued as", continuedAs && runLink(continuedAs)],
    ]),
    folded(
      "Payload",
      payload,
      may.steer() &&
        button("Start another run from it", startAgain, { kind: "small", symbol: "play" }),
    ),
  ];
}

export function aboutNode({ task, state, box, config }, approvals, context) {
  const { nodeId, module, received, gate } = task;
  const { error, ...metadata } = task.metadata;
  return [
    h(
      ".spread",
      h(".actions", h("h2", nodeId), statusBadge(state)),
      iconButton("Back to the run", "close", () => context.select(null)),
    ),
    may.steer() && h(".actions", { key: "commands" }, context.commands.ofNode(task, box.category)),
    attention(
      [task],
      approvals.filter((each) => each.nodeId === nodeId),
      context,
    ),
    facts([
      ["Type", module],
      ["Received", count(received, "message")],
      ["Waiting", gate?.waiting > 0 && count(gate.waiting, "message")],
      ["Duration", elapsed(task)],
      ["Ports", box.ports.map(portName).join(", ")],
      ["Breakpoint", gate?.breakpoint && h("code", gate.breakpoint.join(" = "))],
      ["Skipping", gate?.skipping && "Its input passes through untouched"],
    ]),
    hasKeys(metadata) && folded("Metadata", metadata),
    hasKeys(config) && folded("Config", config),
  ];
}
