// The sessions, each with its workflows.

import { get, getAll, orRefusal, path, remove } from "../core/api.js";
import { may } from "../core/caller.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { go, links } from "../core/links.js";
import { openForm } from "../parts/dialogs.js";
import { icon } from "../parts/icons.js";
import { download } from "../parts/json-view.js";
import { pretty } from "../core/json.js";
import { Pager } from "../parts/pager.js";
import { askToStart } from "../parts/start-dialog.js";
import { statusBadge } from "../parts/status.js";
import { button, checkbox, empty, facts, heading, labelled, searchBox } from "../parts/widgets.js";
import { runHistory } from "./runs.js";

const PAGE_SIZE = 10;
const workflowsOf = async (sessionId) => get(path`api/sessions/${sessionId}/workflows`);

export async function showSessions(screen) {
  const pager = new Pager();
  let sought = "";
  const live = await screen.poll(async () => {
    const text = sought.trim().toLowerCase();
    const all = await getAll("api/sessions/summaries");
    const found = text ? await getAll("api/sessions/summaries", { text }) : all;
    const holdsText = (name) => name?.toLowerCase().includes(text);
    const matching =
      ({ sessionId, name }) =>
      (workflows) =>
        [sessionId, name].some(holdsText)
          ? workflows
          : workflows.filter(({ workflowId }) => holdsText(workflowId));
    const first = pager.cursor ?? 0;
    const withWorkflows = async (session) => ({
      ...session,
      workflows: await workflowsOf(session.sessionId).then(matching(session), orRefusal),
    });
    const shown = await Promise.all(found.slice(first, first + PAGE_SIZE).map(withWorkflows));
    return { all, shown, next: first + PAGE_SIZE < found.length ? first + PAGE_SIZE : null };
  }, 4);
  const oninput = ({ target }) => {
    sought = target.value;
    pager.reset();
    live.refresh();
  };
  const card = (session) =>
    h(
      "section.card",
      { key: session.sessionId },
      h(
        "header",
        h(
          "h2",
          h(
            "a.plain",
            { href: links.session(session.sessionId) },
            session.name ?? session.sessionId,
          ),
        ),
        session.name && session.name !== session.sessionId && h("code", session.sessionId),
        h("p.muted.clip", session.description),
      ),
      workflowRows(session.sessionId, session.workflows),
    );
  screen.show("Workflows", () => {
    const { all, shown } = live.data;
    const add = newWorkflowButton(all.map((each) => each.sessionId));
    const advice = [
      "Load some with ",
      h("code", "yukta serve --workflows FILE"),
      may.edit() ? ", or build one here." : ".",
    ];
    return h(
      ".page",
      heading({
        title: "Workflows",
        about:
          all.length > 0 &&
          `${count(
            all.reduce((sum, each) => sum + each.workflowCount, 0),
            "workflow",
          )} in ${count(all.length, "session")}`,
        actions: all.length > 0 && [searchBox("Find a workflow", { oninput }), add],
      }),
      !all.length && empty("flow", "No workflows yet", h("p", advice), add),
      all.length > 0 &&
        !shown.length &&
        empty(
          "search",
          "Nothing matches",
          "Look for a part of a workflow's id, or of a session's.",
        ),
      shown.map(card),
      pager.controls(live),
    );
  });
}

export async function showSession(screen, sessionId) {
  const address = path`api/sessions/${sessionId}`;
  const session = await get(address);
  const [workflows, history] = await Promise.all([
    screen.poll(() => workflowsOf(sessionId), 4),
    runHistory(screen, { sessionId }),
  ]);
  const exportIt = async () =>
    download(`${sessionId}.json`, pretty(await get(`${address}/config`)));
  screen.show(sessionId, () =>
    h(
      ".page",
      heading({
        trail: [["Workflows", links.home]],
        title: session.name ?? sessionId,
        about: session.description,
        // Below ADMIN the credentials are masked, and such a file must never be loaded back.
        actions: [
          may.administer() && [
            button("Delete", () => askToDelete(`the session ${sessionId}`, address, links.home), {
              symbol: "trash",
            }),
            button("Export", exportIt, { symbol: "download" }),
          ],
          newWorkflowButton([sessionId]),
        ],
      }),
      facts([
        ["Id", session.name && sessionId],
        ["Initiator", session.initiator],
        ["Project", session.projectPath],
        ["Tags", session.tags.join(", ")],
      ]),
      h("section.card", workflowRows(sessionId, workflows.data)),
      h("h2", "Runs"),
      history(),
    ),
  );
}

function workflowRows(sessionId, workflows) {
  if (workflows instanceof Error) return h("p.muted.workflow-row", workflows.message);
  if (!workflows.length) return h("p.muted.workflow-row", "This session has no workflows.");
  return workflows.map(({ workflowId, description, nodeCount, status }) =>
    h(
      ".workflow-row",
      { key: workflowId },
      h("span.symbol.PROCESSOR", icon("flow")),
      h(
        ".workflow-name",
        h("a.plain.clip", { href: links.workflow(sessionId, workflowId) }, workflowId),
        h("p.muted.small.clip", description),
      ),
      h("span.muted.small", count(nodeCount, "node")),
      h(
        "a.plain",
        { href: links.workflow(sessionId, workflowId, "runs"), title: "The newest run" },
        status ? statusBadge(status) : h("span.muted.small", "Never run"),
      ),
      may.steer() &&
        button("Start", () => askToStart(sessionId, workflowId), {
          symbol: "play",
          "aria-label": `Start ${workflowId}`,
        }),
    ),
  );
}

function newWorkflowButton(sessionIds) {
  const id = { required: true, maxlength: 256, autocomplete: "off" };
  const ask = () =>
    openForm({
      title: "New workflow",
      verb: "Create",
      fields: () => [
        labelled("Workflow id", h("input", { name: "workflow", ...id })),
        labelled(
          "Session",
          h("input", {
            name: "session",
            list: "sessions",
            value: sessionIds.length === 1 ? sessionIds[0] : "",
            ...id,
          }),
          "A group of workflows. A new id makes a new session.",
        ),
        h(
          "datalist",
          { id: "sessions" },
          sessionIds.map((value) => h("option", { value })),
        ),
      ],
      submit(given) {
        const ids = [given.session.trim(), given.workflow.trim()];
        if (ids.some((each) => /[/\\]|\.\.|^\.?$/.test(each)))
          throw new Error("An id cannot be blank, or hold /, \\ or ..");
        go(links.newWorkflow(...ids));
      },
    });
  return may.edit() && button("New workflow", ask, { symbol: "plus", kind: "primary" });
}

export const askToDelete = (what, address, afterwards) =>
  openForm({
    title: `Delete ${what}?`,
    verb: "Delete",
    kind: "danger",
    fields: () => [
      h(
        "p",
        "Only the history of its runs stays. Versions, schedules and whatever else it holds are gone for good.",
      ),
      checkbox("Cancel its unfinished runs", { name: "force" }),
    ],
    async submit({ force }) {
      await remove(address, { force }).catch((error) => {
        if (error.status !== 409 || force) throw error;
        throw new Error("It has unfinished runs. Let them end, or tick the box to cancel them.");
      });
      go(afterwards);
    },
  });
