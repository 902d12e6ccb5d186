// The saved versions of a workflow: what each changed, notes, and rolling back.

import { get, path, post } from "../core/api.js";
import { may } from "../core/caller.js";
import { h } from "../core/dom.js";
import { dateTime, shortId } from "../core/format.js";
import { compact } from "../core/json.js";
import { loadChanges } from "../parts/changes.js";
import { confirm, openForm } from "../parts/dialogs.js";
import { toast } from "../parts/notices.js";
import { badge } from "../parts/status.js";
import { button, empty, guarded, labelled, select } from "../parts/widgets.js";
import { workflowHeading } from "./workflow.js";

export async function showVersions(screen, sessionId, workflowId) {
  const address = path`api/sessions/${sessionId}/workflows/${workflowId}`;
  const live = await screen.poll(() => get(`${address}/versions`), 10);
  let shown;
  let turns = 0;
  const compare = async (
    version,
    base = live.data[live.data.findIndex(({ id }) => id === version.id) + 1]?.id,
  ) => {
    const turn = ++turns;
    const changes = base && (await loadChanges(sessionId, workflowId, base, version.id));
    if (turn === turns) shown = { id: version.id, base, changes };
    screen.redraw();
  };
  await compare(live.data[0]);

  const rollBack = ({ id }) =>
    confirm(
      `Roll back to ${shortId(id)}?`,
      "It is saved again as the newest version, for new runs. Runs under way keep their graphs.",
      "Roll back",
      async () => {
        await post(`${address}/rollback`, { version: id });
        await live.refresh();
        await compare(live.data[0]);
        toast("Rolled back");
      },
      "primary",
    );
  const editNote = ({ id, note }) =>
    openForm({
      title: `Note on ${shortId(id)}`,
      verb: "Save note",
      fields: () =>
        labelled("Note", h("textarea", { name: "note", rows: 3, maxlength: 1000, value: note })),
      submit: (given) =>
        post(`${address}/versions/note`, {}, compact({ version: id, note: given.note })).then(
          live.refresh,
        ),
    });
  const entry = (version, place) =>
    h(
      "button.choice",
      {
        key: version.id,
        "aria-pressed": version.id === shown.id,
        onclick: guarded(() => compare(version)),
      },
      h(
        "span.spread",
        h("b.mono", shortId(version.id)),
        place === 0 && badge("good", null, "Current"),
      ),
      h("span.muted.small", dateTime(version.savedAt)),
      version.note && h("span.small", version.note),
    );
  screen.show(`Versions of ${workflowId}`, () => {
    const versions = live.data;
    const version = versions.find(({ id }) => id === shown.id) ?? versions[0];
    const others = versions
      .filter((each) => each !== version)
      .map(({ id, savedAt }) => [id, `${shortId(id)} · ${dateTime(savedAt)}`]);
    const onchange = guarded(({ target }) => compare(version, target.value));
    return [
      workflowHeading(sessionId, workflowId, "Versions"),
      h(
        ".page",
        h(
          ".master-detail",
          h("nav.choices", { "aria-label": "Versions" }, versions.map(entry)),
          h(
            ".stack",
            h(
              ".spread",
              h(
                ".actions",
                h("h2.mono", shortId(version.id)),
                others.length > 0 &&
                  h(
                    "label.inline",
                    "compared with",
                    select({ value: shown.base ?? "", onchange }, [["", "nothing"], ...others]),
                  ),
              ),
              may.administer() &&
                h(
                  ".actions",
                  button("Note", () => editNote(version), { symbol: "edit" }),
                  version !== versions[0] &&
                    button("Roll back to this", () => rollBack(version), {
                      symbol: "undo",
                      kind: "primary",
                    }),
                ),
            ),
            shown.changes ||
              empty(
                "clock",
                "Nothing to compare with",
                "Each save that changes the workflow adds a version, and the newest 20 are kept.",
              ),
          ),
        ),
      ),
    ];
  });
}
