// Which screen each address shows.

import { ApiError } from "./core/api.js";
import { showEditor, showNewWorkflow } from "./editor/view.js";
import { showRun } from "./run/view.js";
import { showApprovals } from "./views/approvals.js";
import { showAudit } from "./views/audit.js";
import { showPlugins } from "./views/plugins.js";
import { showRuns } from "./views/runs.js";
import { showSchedules } from "./views/schedules.js";
import { showSession, showSessions } from "./views/sessions.js";
import { showSystem } from "./views/system.js";
import { showVersions } from "./views/versions.js";
import { showWorkflow, showWorkflowRuns } from "./views/workflow.js";

const VIEWS = Object.entries({
  "": showSessions,
  "sessions/*": showSession,
  "sessions/*/workflows/*": showWorkflow,
  "sessions/*/workflows/*/runs": showWorkflowRuns,
  "sessions/*/workflows/*/versions": showVersions,
  "sessions/*/workflows/*/edit": showEditor,
  new: showNewWorkflow,
  runs: showRuns,
  "runs/*": showRun,
  approvals: showApprovals,
  schedules: showSchedules,
  plugins: showPlugins,
  "plugins/*": showPlugins,
  system: showSystem,
  audit: showAudit,
}).map(([pattern, view]) => [pattern.split("/").filter(Boolean), view]);

const unknown = () => new ApiError(404, "No page has this address");

/** A view is called with its screen, and then with each part of the address that `*` stands for. */
export function viewAt({ parts }) {
  const fits = (pattern) =>
    pattern.length === parts.length &&
    pattern.every((each, place) => each === "*" || each === parts[place]);
  const [pattern, view] = VIEWS.find(([each]) => fits(each)) ?? [];
  if (!view) throw unknown();
  try {
    const ids = parts.filter((_, place) => pattern[place] === "*").map(decodeURIComponent);
    return (screen) => view(screen, ...ids);
  } catch {
    throw unknown();
  }
}
