"""Replies about runs."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal, Self

from msgspec.structs import astuple

import yukta
from yukta import Status
from yukta_http.records import Record


class ExecutionId(Record):
    execution_id: str


class ExecutionIds(Record):
    execution_ids: list[str]


class RunSummary(ExecutionId):
    session_id: str
    workflow_id: str
    status: Status
    start_time: datetime
    end_time: datetime | None
    parent_execution_id: str | None


class HeldMessage(Record):
    payload: Any
    metadata: dict[str, Any]


class Gate(Record):
    paused: bool
    step_mode: bool
    skipping: bool
    breakpoint: tuple[str, str] | None
    waiting: int
    held: HeldMessage | None


class Task(Record, omit_defaults=True):
    node_id: str
    module: str
    status: Status
    start_time: datetime | None
    end_time: datetime | None
    metadata: dict[str, Any]
    received: int
    gate: Gate | None = None

    @classmethod
    def of(cls, node: yukta.NodeProgress) -> Self:
        gated = node.paused or node.step_mode or node.skipping or node.breakpoint or node.waiting
        times, gate = (node.start_time, node.end_time), Gate.of(node) if gated else None
        return cls(node.node_id, node.type, node.status, *times, node.metadata, node.received, gate)


class Progress(RunSummary, omit_defaults=True):
    root_execution_id: str
    tasks: list[Task]
    control_state: str | None
    definition_version: str
    restart_of: str | None
    continued_as: str | None
    error: str | None
    held: str | None
    paused: bool = False
    """Like the gates, it shows only in the plain read."""

    @classmethod
    def of(cls, run: yukta.Progress, show: Callable[[yukta.NodeProgress], Any] = Task.of) -> Self:
        return cls(
            run.execution_id,
            run.session_id,
            run.workflow_id,
            run.status,
            run.start_time,
            run.end_time,
            run.parent_execution_id,
            run.root_execution_id,
            list(map(show, run.nodes.values())),
            run.control_state,
            run.definition_version,
            run.restart_of,
            run.continued_as,
            run.error,
            # The engine's own reason may quote an exception.
            run.held and "This server lacks code that the run needs, or will recover it alone",
        )


class Approval(ExecutionId):
    approval_id: str
    session_id: str
    workflow_id: str
    node_id: str
    name: str
    since: datetime
    expires: datetime | None
    decisions: tuple[str, ...] | None
    payload: Any

    @classmethod
    def of(cls, wait: yukta.Approval) -> Self:
        ids = wait.execution_id, wait.id, wait.session_id, wait.workflow_id, wait.node_id
        return cls(*ids, wait.name, wait.since, wait.expires, wait.decisions, wait.payload)


class ResultEvent(Record):
    kind: Literal["RESULT", "NODE_END", "EXECUTION_END"]
    node_id: str | None
    sequence: int
    payload: Any
    status: Status | None
    truncated: bool
    timestamp: datetime

    @classmethod
    def of(cls, event: yukta.ResultEvent) -> Self:
        kind, sequence, time, node_id, payload, status, truncated = astuple(event)
        return cls(kind, node_id, sequence, payload, status, truncated, time)


class Results(ExecutionId):
    """Until it is `complete`, there is more to read from `nextCursor` on."""

    complete: bool
    status: Status | None
    truncated: bool
    next_cursor: int
    events: list[ResultEvent]


class Outcome(ExecutionId):
    """If it is `truncated`, the results route has the rest."""

    status: Status
    error: str | None
    results: dict[str, list[Any]]
    truncated: bool


class LogEntry(ExecutionId):
    plugin_id: str
    plugin_name: str
    stream: str
    message: str
    level: str
    timestamp: datetime


class FeedEvent(Record):
    type: str
    severity: Literal["INFO", "WARN", "ERROR"]
    event: dict[str, Any]
