// What to call a run or a node that the engine counts as running, when it waits for a person.

export function nodeState({ nodeId, status, endTime, gate }, approvals) {
  if (endTime) return status;
  if (gate?.stepMode) return "STEPPING";
  if (gate?.paused || gate?.held) return "PAUSED";
  return approvals.some((each) => each.nodeId === nodeId) ? "NEEDS_APPROVAL" : status;
}

export function runState({ status, paused, tasks }, approvals) {
  if (status !== "RUNNING") return status;
  if (paused) return "PAUSED";
  if (tasks.some((task) => task.gate?.held)) return "HELD";
  return approvals.length ? "NEEDS_APPROVAL" : status;
}
