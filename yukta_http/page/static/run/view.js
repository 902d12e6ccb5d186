// One run, live: its graph, its controls and what it puts out.

import { get, path } from "../core/api.js";
import { may } from "../core/caller.js";
import { h } from "../core/dom.js";
import { elapsed, shortId } from "../core/format.js";
import { links } from "../core/links.js";
import { Canvas } from "../graph/canvas.js";
import { lookOf, statusBadge } from "../parts/status.js";
import { empty, heading, tabs } from "../parts/widgets.js";
import { auditTable, loadAudit } from "../views/audit.js";
import { Commands } from "./commands.js";
import { aboutNode, aboutRun } from "./inspector.js";
import { LOG, Output, RESULTS } from "./output.js";
import { nodeState, runState } from "./states.js";
import { Timeline } from "./timeline.js";

const TABS = ["Timeline", "Log", "Results", "Audit"];
const MOST_APPROVALS = 100;

export async function showRun(screen, executionId) {
  const address = path`api/executions/${executionId}`;
  let tab = TABS[0];
  let selected = null;
  // The status stream has neither gates nor counts between two statuses, and it repeats the whole
  // progress at each change. Reading the run at a steady pace has both, at a cost that is bounded.
  const load = async () => {
    const progress = await get(address);
    const [approvals, audit] = await Promise.all([
      progress.endTime
        ? []
        : get(path`api/sessions/${progress.sessionId}/approvals`, {
            executionId,
            limit: MOST_APPROVALS,
          }),
      tab === "Audit" && loadAudit(executionId),
    ]);
    return { progress, approvals, audit };
  };
  const [live, { definition, drawing, payload }] = await Promise.all([
    screen.poll(load, ({ progress }) => (progress.endTime ? 5 : 0.4)),
    get(`${address}/drawing`),
  ]);
  const { sessionId, workflowId } = live.data.progress;
  const hasEnded = () => Boolean(live.data.progress.endTime);
  const streams = path`api/sessions/${sessionId}/executions/${executionId}`;
  const outputs = {
    Log: new Output(screen, LOG, streams, hasEnded),
    Results: new Output(screen, RESULTS, streams, hasEnded),
  };
  const linesInto = Map.groupBy(drawing.lines, (line) => line.target);
  const timeline = new Timeline();
  const canvas = new Canvas({ onSelect: screen.changing((id) => (selected = id)) });
  const select = screen.changing((id) => canvas.reveal((selected = id)));
  const context = { commands: new Commands(live), select, refresh: live.refresh };
  const chooseTab = screen.changing((name) => {
    tab = name;
    for (const [each, output] of Object.entries(outputs)) output.feed.want(each === tab);
    if (tab === "Audit") live.refresh();
  });

  screen.show(`${workflowId} ${shortId(executionId)}`, () => {
    const { progress, approvals, audit } = live.data;
    const tasks = new Map(progress.tasks.map((task) => [task.nodeId, task]));
    const ownApprovals = approvals.filter((each) => each.executionId === executionId);
    const stateOf = (task) => nodeState(task, ownApprovals);
    const lookOfNode = (id) => {
      const task = tasks.get(id);
      const look = lookOf(stateOf(task));
      const note =
        task.metadata.error?.slice(0, 200) ??
        (task.gate?.skipping ? "Skipping" : look.tone === "warn" ? look.text : undefined);
      return { ...look, note, count: task.received, hasBreakpoint: Boolean(task.gate?.breakpoint) };
    };
    // Counts are by node, so of several lines into one node, none is known to have carried a message.
    const kindOf = ({ source, target }) => {
      if (!(
        tasks.get(source).received &&
        (tasks.get(target).received || tasks.get(target).gate?.waiting)
      ))
        return "unused";
      if (linesInto.get(target).length > 1) return null;
      return stateOf(tasks.get(target)) === "RUNNING" && !progress.paused ? "flowing" : "used";
    };
    const inspected = () => {
      const isIt = ({ nodeId }) => nodeId === selected;
      const task = tasks.get(selected);
      return {
        task,
        state: stateOf(task),
        box: drawing.boxes.find(isIt),
        config: definition.nodes.find(isIt).config,
      };
    };
    const pane = () => {
      if (tab === "Timeline") return timeline.describe(progress, stateOf, selected, select);
      if (tab !== "Audit") return outputs[tab].describe(selected);
      return (
        audit &&
        (audit.length
          ? auditTable(audit, { withRuns: false })
          : empty("list", "Nobody has steered this run"))
      );
    };
    return [
      h(
        ".bar",
        heading({
          trail: [
            [sessionId, links.session(sessionId)],
            [workflowId, links.workflow(sessionId, workflowId)],
          ],
          title: h("span.mono", shortId(executionId)),
          beside: [
            h(
              "span",
              { role: "status", "aria-label": "Run status" },
              statusBadge(runState(progress, approvals)),
            ),
            h("span.muted.small", elapsed(progress)),
          ],
          actions: may.steer() && context.commands.ofRun(),
        }),
      ),
      h(
        ".workspace.run",
        canvas.show({ drawing, definition, selected, lookOf: lookOfNode, kindOf }),
        h(
          "aside.run-side",
          h(
            "section.panel",
            { key: `about ${selected}`, "aria-label": "Details" },
            selected === null
              ? aboutRun(progress, approvals, payload, context)
              : aboutNode(inspected(), ownApprovals, context),
          ),
          tabs(TABS, tab, chooseTab),
          h(".pane", { role: "tabpanel", "aria-label": tab }, pane()),
        ),
      ),
    ];
  });
  const { tasks } = live.data.progress;
  canvas.reveal(
    tasks.find((task) => task.metadata.error || task.gate?.held)?.nodeId ??
      live.data.approvals[0]?.nodeId,
  );
}
