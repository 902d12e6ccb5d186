// The server as a whole: limits, supervisors and remote workers.

import { get, post } from "../core/api.js";
import { may } from "../core/caller.js";
import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { openForm } from "../parts/dialogs.js";
import { badge } from "../parts/status.js";
import { button, empty, heading, labelled, table, time } from "../parts/widgets.js";

const CAPS = [
  ["maxConcurrent", "Runs at once"],
  ["maxPerWorkflow", "For each workflow"],
  ["maxPerSession", "For each session"],
];

export async function showSystem(screen) {
  const live = await screen.poll(
    () =>
      Promise.all(["scheduler/limits", "supervisors", "workers"].map((each) => get(`api/${each}`))),
    2,
  );
  const changeLimits = (limits) =>
    openForm({
      title: "Change the limits",
      verb: "Save limits",
      fields: () => [
        CAPS.map(([name, label]) =>
          labelled(
            label,
            h("input", { name, type: "number", min: 0, required: true, value: limits[name] }),
          ),
        ),
        h("p.muted.small", "0 is no limit. They apply at once, and outlast a restart."),
      ],
      submit: (caps) => post("api/scheduler/limits", caps).then(live.refresh),
    });
  const figure = (label, value) => h(".card.figure", h("span.muted.small", label), h("b", value));
  screen.show("System", () => {
    const [limits, supervisors, workers] = live.data;
    return h(
      ".page",
      heading({ title: "System", about: "What this server is doing, and what is attached to it" }),
      h(
        ".spread",
        h("h2", "Limits"),
        may.administer() && button("Change limits", () => changeLimits(limits), { symbol: "edit" }),
      ),
      h(
        ".figures",
        figure("Running", number(limits.running)),
        figure("Queued", [
          number(limits.queued),
          limits.queueCapacity > 0 && h("small.muted", ` of ${number(limits.queueCapacity)}`),
        ]),
        CAPS.map(([name, label]) =>
          figure(label, limits[name] ? number(limits[name]) : "No limit"),
        ),
      ),
      h("h2", "Supervisors"),
      supervisors.length
        ? table(supervisors, (each) => each.id, [
            [
              "Supervisor",
              (each) => [h("b", each.id), " ", each.dryRun && badge("warn", null, "Dry run")],
            ],
            ["Kind", (each) => [each.kind, h("span.muted", ` ${each.type}`)]],
            ["Order", (each) => each.order],
            ...[
              ["Applied", "applied"],
              ["Rejected", "rejected"],
              ["Recorded", "recorded"],
              ["Rate limited", "rateLimited"],
            ].map(([title, name]) => [title, (each) => number(each[name])]),
          ])
        : empty(
            "list",
            "No supervisors",
            "A supervisor watches runs, and may veto commands. Plugins and rule files add them.",
          ),
      h("h2", "Workers"),
      workers.length
        ? table(workers, (each) => each.workerId, [
            ["Worker", (each) => h("b", each.workerId)],
            [
              "State",
              (each) =>
                each.draining
                  ? badge("warn", "pause", "Draining")
                  : badge("good", "check", "Ready"),
            ],
            ["Pools", (each) => each.pools.join(", ")],
            ["Slots in use", (each) => `${each.usedSlots} of ${each.capacity}`],
            [
              "Node types",
              (each) => h("span", { title: each.pluginTypes.join(", ") }, each.pluginTypes.length),
            ],
            ["Joined", (each) => time(each.registeredAt)],
          ])
        : empty(
            "server",
            "No remote workers",
            h(
              "p",
              "Every node runs in this server. Start ",
              h("code", "yukta worker"),
              " to run some elsewhere.",
            ),
          ),
    );
  });
}
