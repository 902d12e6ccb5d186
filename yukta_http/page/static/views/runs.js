// The history of runs, with filters and pages.

import { getAll, getPage } from "../core/api.js";
import { h } from "../core/dom.js";
import { elapsed, words } from "../core/format.js";
import { here, rememberQuery } from "../core/links.js";
import { Pager } from "../parts/pager.js";
import { RUN_STATUSES, statusBadge } from "../parts/status.js";
import {
  button,
  empty,
  heading,
  runLink,
  searchBox,
  select,
  table,
  time,
  workflowLink,
} from "../parts/widgets.js";

const PAGE_SIZE = 25;
const FILTERS = ["sessionId", "workflowId", "status", "text", "since", "until"];

export async function showRuns(screen) {
  const history = await runHistory(screen, {});
  screen.show("Runs", () =>
    h(".page", heading({ title: "Runs", about: "The newest first" }), history()),
  );
}

/** A function that describes the list. The user cannot change the filters in `fixed`. */
export async function runHistory(screen, fixed) {
  const { query } = here();
  const chosen = Object.fromEntries(FILTERS.map((name) => [name, query[name] ?? ""]));
  const pager = new Pager();
  // The fields hold the browser's local time, and the server may be in another zone.
  const instant = (text, extraMs) =>
    Date.parse(text) ? new Date(Date.parse(text) + extraMs).toISOString() : null;
  const load = () => {
    const times = { since: instant(chosen.since, 0), until: instant(chosen.until, 59_999) };
    return getPage("api/executions", {
      ...chosen,
      ...fixed,
      ...times,
      limit: PAGE_SIZE,
      cursor: pager.cursor,
    });
  };
  const [live, sessions] = await Promise.all([
    screen.poll(load, 2),
    fixed.sessionId ? [] : getAll("api/sessions"),
  ]);
  const choose = (values) => {
    rememberQuery(Object.assign(chosen, values));
    pager.reset();
    return live.refresh();
  };
  const bound = (name, label) => ({
    "aria-label": label,
    value: chosen[name],
    oninput: ({ target }) => choose({ [name]: target.value.trim() }),
  });
  const clear = () => choose(Object.fromEntries(FILTERS.map((name) => [name, ""])));
  return () => {
    const isFiltered = Object.values(chosen).some(Boolean);
    const { items } = live.data;
    return h(
      ".stack",
      h(
        ".filters",
        { role: "search" },
        searchBox("Run id", bound("text", "Run id")),
        !fixed.sessionId &&
          select(bound("sessionId", "Session"), [
            ["", "Any session"],
            ...new Set([...sessions, chosen.sessionId].filter(Boolean)),
          ]),
        !fixed.workflowId &&
          h("input", { ...bound("workflowId", "Workflow id"), placeholder: "Workflow id" }),
        select(bound("status", "Status"), [
          ["", "Any status"],
          ...RUN_STATUSES.map((each) => [each, words(each)]),
        ]),
        h(
          "label.inline",
          "From",
          h("input", { type: "datetime-local", ...bound("since", "From") }),
        ),
        h("label.inline", "to", h("input", { type: "datetime-local", ...bound("until", "To") })),
        isFiltered && button("Clear", clear, { kind: "ghost" }),
      ),
      items.length
        ? table(items, (run) => run.executionId, [
            [
              "Run",
              (run) => [
                runLink(run.executionId),
                run.parentExecutionId &&
                  h("span.muted.small", " child of ", runLink(run.parentExecutionId)),
              ],
            ],
            ["Status", (run) => statusBadge(run.status)],
            ["Workflow", workflowLink],
            ["Started", (run) => time(run.startTime)],
            ["Duration", elapsed],
          ])
        : isFiltered
          ? empty("search", "No run matches", "Loosen the filters, or clear them.")
          : empty(
              "play",
              "No runs yet",
              "A run shows here as soon as a person, a schedule or a program starts it.",
            ),
      pager.controls(live),
    );
  };
}
