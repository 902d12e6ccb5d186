// Saving a draft, without writing over a save that its author has not seen.

import { get, path, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { loadChanges } from "../parts/changes.js";
import { openForm } from "../parts/dialogs.js";

/** The new version's id, or nothing if the user gave up. `base` is the version that was edited. */
export async function save(sessionId, workflowId, text, base) {
  const saveOver = async (replacing) =>
    (await post("api/drafts/save", { sessionId, replacing }, text)).id;
  try {
    return await saveOver(base);
  } catch (error) {
    if (error.status !== 409) throw error;
  }
  const unlessGone = (fallback) => (error) =>
    error.status === 404 ? fallback : Promise.reject(error);
  const [newest] = await get(
    path`api/sessions/${sessionId}/workflows/${workflowId}/versions`,
  ).catch(unlessGone([]));
  const theirs =
    base &&
    newest &&
    (await loadChanges(sessionId, workflowId, base, newest.id).catch(unlessGone(null)));
  const [title, advice] = !newest
    ? ["This workflow has been deleted", "Saving makes it anew."]
    : [
        base ? "Someone else has saved this workflow" : `${workflowId} exists already`,
        "If you save, yours becomes the current version without their changes. Theirs stays among the versions.",
      ];
  return openForm({
    title,
    size: theirs && "wide",
    verb: "Save mine anyway",
    kind: "danger",
    fields: () => [h("p", advice), theirs],
    submit: () => saveOver(newest?.id),
  });
}
