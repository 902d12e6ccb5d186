// The commands that were applied or refused.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { badge } from "../parts/status.js";
import { empty, heading, runLink, searchBox, select, table, time } from "../parts/widgets.js";

const MOST = 500;
const isRunId = (id) => /^[0-9a-f-]{36}$/.test(id);

/** `PauseNodeCommand` reads "Pause node". What follows a name, in brackets, stays as it is. */
const commandName = (command) =>
  command.replace(/^\w+/, (name) =>
    name.replace(/Command$/, "").replace(/\B[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`),
  );

export const loadAudit = (executionId) => get("api/control/audit", { executionId, limit: MOST });

export const auditTable = (entries, { withRuns }) =>
  table(
    entries,
    () => null,
    [
      ["When", (each) => time(each.time)],
      [
        "Command",
        (each) => [
          h("b", commandName(each.command)),
          each.reason && h("p.muted.small", each.reason),
        ],
      ],
      withRuns && ["Run", ({ executionId }) => isRunId(executionId) && runLink(executionId)],
      ["Node", (each) => each.nodeId],
      ["By", (each) => each.actor],
      [
        "Outcome",
        (each) =>
          each.applied ? badge("good", "check", "Applied") : badge("bad", "close", "Refused"),
      ],
    ].filter(Boolean),
  );

export async function showAudit(screen) {
  const live = await screen.poll(() => loadAudit(), 3);
  const chosen = { text: "", applied: "" };
  const bound = (name) => ({
    value: chosen[name],
    oninput: screen.changing(({ target }) => (chosen[name] = target.value)),
  });
  const matches = ({ command, executionId, nodeId, actor, reason, applied }) =>
    [commandName(command), executionId, nodeId, actor, reason]
      .join(" ")
      .toLowerCase()
      .includes(chosen.text.toLowerCase()) && ["", String(applied)].includes(chosen.applied);
  screen.show("Audit", () => {
    const entries = live.data.filter(matches);
    const outcomes = [
      ["", "Any outcome"],
      ["true", "Applied"],
      ["false", "Refused"],
    ];
    return h(
      ".page",
      heading({
        title: "Audit",
        about: `The newest ${MOST} commands that people, programs and supervisors sent`,
        actions: [
          searchBox("Filter", bound("text")),
          select({ "aria-label": "Outcome", ...bound("applied") }, outcomes),
        ],
      }),
      entries.length
        ? auditTable(entries, { withRuns: true })
        : empty(
            "list",
            live.data.length ? "No command matches" : "No commands yet",
            "Each pause, stop, restart and answer is recorded here.",
          ),
    );
  });
}
