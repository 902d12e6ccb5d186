"""The engine's events in the protocol's words: a run is a flow, a node a step, a message work."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import attrs

from yukta import Status, events
from yukta.plugin import Json

Told = tuple[str, dict[str, Any]]  # an event's type and data

_RUN, _NODE = (events.WorkflowStatusChanged,), (events.NodeStatusChanged,)
_OUTPUTS = (events.WorkSucceeded, events.ItemsYielded)
# What the engine has to report for each type. Single messages cost it time, so ask for no more.
SOURCES: dict[str, tuple[type[events.Event], ...]] = {
    **dict.fromkeys(("flow_started", "flow_completed", "flow_failed"), _RUN),
    "flow_deactivated": (events.RunOver,),
    "step_started": (*_NODE, events.NodeReached),
    "step_completed": (*_NODE, *_OUTPUTS),
    **dict.fromkeys(("step_failed", "step_skipped"), _NODE),
    "attribute_set": _OUTPUTS,
    "work_started": (events.WorkStarted,),
    "work_succeeded": (events.WorkSucceeded,),
    **dict.fromkeys(("work_failed", "work_not_completed", "retry_scheduled"), (events.WorkFailed,)),
    "dispatch_deferred": (events.DispatchDeferred,),
    "comp_started": (events.UndoStarted,),
    "comp_succeeded": (events.UndoSucceeded,),
    **dict.fromkeys(("comp_failed", "comp_retry_scheduled"), (events.UndoFailed,)),
}
OTHER_NAMES = {"work_retry_scheduled": "retry_scheduled"}
_STEP_STATUSES = {Status.PENDING: "pending", Status.RUNNING: "active", Status.SUCCESS: "completed"}
_STEP_STATUSES |= dict.fromkeys((Status.SKIPPED, Status.STOPPED, Status.CANCELLED), "skipped")


def step_status(status: Status) -> str:
    return _STEP_STATUSES.get(status, "failed")


def flow_status(status: Status) -> str:
    return "completed" if status is Status.SUCCESS else "failed" if status.is_final else "active"


def health(error: str | None) -> dict[str, str]:
    return {"status": "healthy"} if error is None else {"status": "unhealthy", "error": error}


def as_object(value: Json, name: str) -> dict[str, Json]:
    """The protocol's inputs and outputs are objects, and a payload need not be."""
    return value if isinstance(value, dict) else {name: value}


def milliseconds(since: datetime | None, until: datetime) -> int:
    return int((until - (since or until)).total_seconds() * 1000)


@attrs.define
class StepMemo:
    """What a step's later events repeat of its earlier ones."""

    began: datetime | None = None
    first: events.NodeReached | None = None
    outputs: dict[str, Json] = attrs.Factory(dict)


def of_run(event: events.RunEvent) -> Iterator[Told]:
    match event:
        case events.RunOver(status=status):
            yield "flow_deactivated", {"status": flow_status(status), "yukta_status": status}
        case events.WorkflowStatusChanged(status=Status.RUNNING):
            init = {key: [value] for key, value in as_object(event.payload, "input").items()}
            yield "flow_started", {"init": init}
        case events.WorkflowStatusChanged(status=Status.SUCCESS):
            yield "flow_completed", {"yukta_status": event.status}
        case events.WorkflowStatusChanged(status=status) if status.is_final:
            yield "flow_failed", {"error": event.error or status, "yukta_status": status}


def of_step(event: events.NodeStatusChanged, memo: StepMemo) -> Iterator[Told]:
    status, known = step_status(event.status), {"yukta_status": event.status}
    inputs = as_object(memo.first.payload, "input") if memo.first else {}
    if status == "active":
        work_items = {memo.first.token: inputs} if memo.first else {}
        yield "step_started", {"inputs": inputs, "work_items": work_items}
    elif status == "completed":
        duration = milliseconds(memo.began, event.time)
        yield "step_completed", known | {"outputs": memo.outputs, "duration": duration}
    elif status == "skipped":
        yield "step_skipped", known | {"reason": event.status}
    else:
        yield "step_failed", known | {"error": event.metadata.get("error", event.status)}


def of_work(event: events.MessageEvent, memo: StepMemo) -> Iterator[Told]:
    token: dict[str, Any] = {"token": event.token}
    match event:
        case events.NodeReached():
            memo.first = event
        case events.WorkStarted():
            yield "work_started", token | {"inputs": as_object(event.payload, "input")}
        case events.WorkSucceeded(outputs=outputs):
            told = as_object(outputs[0], "output") if len(outputs) == 1 else {"outputs": outputs}
            yield "work_succeeded", token | {"outputs": told if outputs else {}}
        case events.WorkFailed(retry_at=None):
            yield "work_failed", token | {"error": event.error}
        case events.WorkFailed():
            yield "work_not_completed", token | {"error": event.error}
            yield "retry_scheduled", token | _retry(event)
        case events.UndoStarted():
            yield "comp_started", token
        case events.UndoSucceeded():
            yield "comp_succeeded", token
        case events.UndoFailed(retry_at=None):
            yield "comp_failed", token | {"error": event.error}
        case events.UndoFailed():
            yield "comp_retry_scheduled", token | _retry(event)
    for output in getattr(event, "outputs", ()):
        memo.outputs = as_object(output, "output")
        yield "attribute_set", {"key": event.node_id, "value": output}


def _retry(event: events.WorkFailed | events.UndoFailed) -> dict[str, Any]:
    return {"retry_count": event.attempt, "next_retry_at": event.retry_at, "error": event.error}
