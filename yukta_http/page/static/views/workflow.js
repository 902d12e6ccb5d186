// One saved workflow: its graph, and its runs.

import { get, path, post } from "../core/api.js";
import { may } from "../core/caller.js";
import { h } from "../core/dom.js";
import { count, duration } from "../core/format.js";
import { compact } from "../core/json.js";
import { links } from "../core/links.js";
import { Canvas } from "../graph/canvas.js";
import { jsonView } from "../parts/json-view.js";
import { toast } from "../parts/notices.js";
import { askToStart } from "../parts/start-dialog.js";
import { statusBadge } from "../parts/status.js";
import { button, facts, heading, linkButton, runLink, time } from "../parts/widgets.js";
import { askHowToStop } from "../run/commands.js";
import { runHistory } from "./runs.js";
import { askToDelete } from "./sessions.js";

const addressOf = (sessionId, workflowId) =>
  path`api/sessions/${sessionId}/workflows/${workflowId}`;

export function workflowHeading(sessionId, workflowId, current) {
  const tab = (name, ...part) =>
    h(
      "a",
      {
        href: links.workflow(sessionId, workflowId, ...part),
        "aria-current": name === current ? "page" : null,
      },
      name,
    );
  const deleteIt = () =>
    askToDelete(
      `the workflow ${workflowId}`,
      addressOf(sessionId, workflowId),
      links.session(sessionId),
    );
  return h(
    ".bar",
    heading({
      trail: [
        ["Workflows", links.home],
        [sessionId, links.session(sessionId)],
      ],
      title: workflowId,
      actions: [
        may.administer() && button("Delete", deleteIt, { symbol: "trash" }),
        may.edit() && linkButton("Edit", links.workflow(sessionId, workflowId, "edit"), "edit"),
        may.steer() &&
          button("Start", () => askToStart(sessionId, workflowId), {
            symbol: "play",
            kind: "primary",
          }),
      ],
    }),
    h(
      "nav.tabs",
      { "aria-label": "Workflow" },
      tab("Graph"),
      tab("Runs", "runs"),
      tab("Versions", "versions"),
    ),
  );
}

export async function showWorkflow(screen, sessionId, workflowId) {
  const [{ definition, drawing }, recent] = await Promise.all([
    get(`${addressOf(sessionId, workflowId)}/drawing`),
    screen.poll(() => get("api/executions", { sessionId, workflowId, limit: 8 }), 3),
  ]);
  let selected = null;
  const canvas = new Canvas({ onSelect: screen.changing((id) => (selected = id)) });
  const aboutNode = ({ nodeId, type, group, config = {} }) => [
    h("h2", nodeId),
    facts([
      ["Type", may.seeServer() ? h("a", { href: links.plugin(type) }, type) : type],
      ["Group", group],
    ]),
    h("h3", "Config"),
    jsonView(config, "Config"),
  ];
  const aboutWorkflow = () => [
    h("h2", "About"),
    definition.description && h("p", definition.description),
    facts([
      ["Size", `${count(definition.nodes.length, "node")}, ${count(drawing.lines.length, "edge")}`],
      [
        "Time limit",
        Number(compact(definition.timeoutSeconds)) > 0 &&
          duration(1000 * compact(definition.timeoutSeconds)),
      ],
    ]),
    h("h3", "Recent runs"),
    recent.data.length
      ? h(
          "ul.rows",
          recent.data.map((run) =>
            h(
              "li",
              runLink(run.executionId),
              statusBadge(run.status),
              h("span.muted.small", time(run.startTime)),
            ),
          ),
        )
      : h("p.muted", "It has not run yet."),
    h("p.muted.small", "Select a node to see its config."),
  ];
  screen.show(workflowId, () => [
    workflowHeading(sessionId, workflowId, "Graph"),
    h(
      ".workspace",
      canvas.show({ drawing, definition, selected }),
      h(
        "aside.panel",
        selected === null
          ? aboutWorkflow()
          : aboutNode(definition.nodes.find((node) => node.nodeId === selected)),
      ),
    ),
  ]);
}

export async function showWorkflowRuns(screen, sessionId, workflowId) {
  const [history] = await Promise.all([
    runHistory(screen, { sessionId, workflowId }),
    get(`${addressOf(sessionId, workflowId)}/versions`),
  ]);
  const stopAll = () =>
    askHowToStop(`Stop every unfinished run of ${workflowId}?`, async (query) => {
      const { executionIds } = await post(
        path`api/workflow/${sessionId}/${workflowId}/stop`,
        query,
      );
      toast(`Stopping ${count(executionIds.length, "run")}`);
    });
  screen.show(`Runs of ${workflowId}`, () => [
    workflowHeading(sessionId, workflowId, "Runs"),
    h(
      ".page",
      history(),
      may.steer() &&
        h(
          ".actions.end",
          button("Stop all unfinished runs", stopAll, { symbol: "stop", kind: "ghost" }),
        ),
    ),
  ]);
}
