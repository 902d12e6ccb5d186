// The stored schedules of each session.

import { call, get, getAll, getPage, orRefusal, path, remove } from "../core/api.js";
import { may } from "../core/caller.js";
import { h } from "../core/dom.js";
import { duration } from "../core/format.js";
import { compact, pretty } from "../core/json.js";
import { confirm, openForm } from "../parts/dialogs.js";
import { Pager } from "../parts/pager.js";
import { payloadField } from "../parts/start-dialog.js";
import {
  button,
  callout,
  empty,
  heading,
  iconButton,
  labelled,
  runLink,
  select,
  table,
  time,
  workflowLink,
} from "../parts/widgets.js";

const SESSIONS_A_PAGE = 50;
const MISSED = [
  ["latest", "Make up the latest"],
  ["all", "Make up all"],
  ["skip", "Skip them"],
];
const OVERLAP = [
  ["skip", "Skip the tick"],
  ["queue", "Queue the tick"],
  ["allow", "Run both"],
];
const listOf = async (sessionId) =>
  (await get(path`api/sessions/${sessionId}/schedules`)).map((each) => ({ ...each, sessionId }));
const addressOf = (sessionId, id) => path`api/sessions/${sessionId}/schedules/${id}`;

export async function showSchedules(screen) {
  const pager = new Pager();
  const live = await screen.poll(async () => {
    const { items, next } = await getPage("api/sessions", {
      limit: SESSIONS_A_PAGE,
      cursor: pager.cursor,
    });
    const lists = await Promise.all(items.map((id) => listOf(id).catch(orRefusal)));
    const unread = items.filter((_, place) => lists[place] instanceof Error);
    return {
      schedules: lists.filter(Array.isArray).flat(),
      unread,
      hasSessions: items.length > 0,
      next,
    };
  }, 5);
  const edit = (schedule) => askForSchedule(schedule).then(live.refresh);
  const deleteIt = ({ sessionId, id }) =>
    confirm(`Delete the schedule ${id}?`, "A run that it has started goes on.", "Delete", () =>
      remove(addressOf(sessionId, id)).then(live.refresh),
    );
  const controls = (schedule) =>
    may.administer() &&
    h(
      ".actions.end",
      button("Edit", () => edit(schedule), {
        kind: "ghost small",
        "aria-label": `Edit ${schedule.id}`,
      }),
      iconButton(`Delete ${schedule.id}`, "trash", () => deleteIt(schedule)),
    );
  screen.show("Schedules", () => {
    const { schedules, unread, hasSessions } = live.data;
    const add =
      may.administer() &&
      hasSessions &&
      button("New schedule", () => edit(), { symbol: "plus", kind: "primary" });
    return h(
      ".page",
      heading({ title: "Schedules", about: "Each tick starts one run", actions: add }),
      unread.length > 0 &&
        callout("warn", "alert", `The schedules of ${unread.join(", ")} could not be read.`),
      schedules.length
        ? table(schedules, ({ sessionId, id }) => `${sessionId}/${id}`, [
            ["Schedule", ({ id }) => h("b", id)],
            ["Workflow", workflowLink],
            [
              "When",
              ({ cron, zone, every }) =>
                cron
                  ? [h("code", cron), h("span.muted", ` ${zone}`)]
                  : `Every ${duration(1000 * compact(every))}`,
            ],
            ["Next", ({ nextTick }) => time(nextTick)],
            [
              "Last run",
              ({ lastExecutionId }) =>
                lastExecutionId ? runLink(lastExecutionId) : h("span.muted", "None yet"),
            ],
            ["", controls],
          ])
        : empty(
            "clock",
            "No schedules",
            "A schedule starts a workflow by a cron expression, or at an interval.",
          ),
      pager.controls(live),
    );
  });
}

async function askForSchedule(old) {
  const sessionIds = old ? [old.sessionId] : await getAll("api/sessions");
  const workflowsOf = async (id) => (await get(path`api/sessions/${id}`)).workflowIds;
  const zone = old?.zone ?? Intl.DateTimeFormat().resolvedOptions().timeZone;
  const chosen = {
    sessionId: sessionIds[0],
    missed: "latest",
    overlap: "skip",
    ...old,
    kind: old?.every ? "every" : "cron",
  };
  let workflowIds = await workflowsOf(chosen.sessionId);
  chosen.workflowId ??= workflowIds[0];
  const payload = payloadField(pretty(old ? old.payload : {}));
  const bound = (name) => ({
    value: chosen[name],
    onchange: ({ target }) => (chosen[name] = target.value),
  });
  const chooseSession = async ({ target }) => {
    const id = (chosen.sessionId = target.value);
    const found = await workflowsOf(id).catch(() => []);
    if (id === chosen.sessionId) [chosen.workflowId] = workflowIds = found;
    target.form.dispatchEvent(new Event("change"));
  };
  return openForm({
    title: old ? `Edit ${old.id}` : "New schedule",
    verb: "Save schedule",
    fields: () => [
      !old &&
        labelled("Schedule id", h("input", { name: "id", required: true, autocomplete: "off" })),
      h(
        ".columns",
        labelled(
          "Session",
          select({ value: chosen.sessionId, onchange: chooseSession }, sessionIds),
        ),
        labelled("Workflow", select({ required: true, ...bound("workflowId") }, workflowIds)),
        labelled(
          "Kind",
          select(bound("kind"), [
            ["cron", "Cron expression"],
            ["every", "Interval"],
          ]),
        ),
        chosen.kind === "cron"
          ? labelled(
              "Cron",
              h("input.mono", {
                key: "cron",
                name: "cron",
                required: true,
                placeholder: "0 9 * * MON-FRI",
                value: old?.cron,
              }),
            )
          : labelled(
              "Seconds",
              h("input", {
                key: "every",
                name: "every",
                type: "number",
                step: "any",
                min: 0,
                required: true,
                value: old?.every && Number(compact(old.every)),
              }),
            ),
        labelled("Ticks missed while down", select(bound("missed"), MISSED)),
        labelled("While the last run goes on", select(bound("overlap"), OVERLAP)),
      ),
      chosen.kind === "cron" &&
        labelled("Time zone", h("input", { name: "zone", required: true, value: zone })),
      payload.field,
    ],
    async submit({ id = old.id, cron, every, zone = old?.zone }) {
      const { sessionId, workflowId, missed, overlap } = chosen;
      const body = payload.bodyWith({
        workflowId,
        cron,
        every: every && Number(every),
        zone,
        missed,
        overlap,
      });
      if (!old && (await listOf(sessionId)).some((each) => each.id === id))
        throw new Error(`The schedule ${id} exists already`);
      await call("PUT", addressOf(sessionId, id), { body });
    },
  });
}
