"""The events of `Engine.events()`.

Payloads in an event are shared with the engine and with other subscribers: never change them.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import attrs

from yukta.status import Status
from yukta.values import Json


@attrs.frozen(kw_only=True)
class Event:
    time: datetime


@attrs.frozen(kw_only=True)
class NodeTypeChanged(Event):
    type: str
    change: Literal["registered", "updated", "unregistered"]


@attrs.frozen(kw_only=True)
class WorkerHealthChanged(Event):
    """A remote worker can run a node type or, for the reason in `error`, no longer can."""

    worker_id: str
    type: str
    error: str | None = None


@attrs.frozen(kw_only=True)
class Measurement(Event):
    """A count or a time in seconds, for metrics. Only asking by type gets these."""

    name: str
    value: float
    tags: dict[str, str]
    parts: Sequence[float] = ()
    """If it stands for several that came at once, their values. `value` is their sum."""


@attrs.frozen(kw_only=True)
class ControlOutcome(Event):
    """A command was applied or refused. These are also the entries of the audit.

    `execution_id` is `scheduler` for a change of limits, and for a deletion.
    """

    execution_id: str
    command: str
    node_id: str | None = None
    actor: str | None = None
    applied: bool
    reason: str | None = None
    session_id: str | None = None


@attrs.frozen(kw_only=True)
class RunEvent(Event):
    execution_id: str
    session_id: str
    workflow_id: str


@attrs.frozen(kw_only=True)
class WorkflowStatusChanged(RunEvent):
    """`payload` is the start payload."""

    status: Status
    payload: Json = None
    error: str | None = None


@attrs.frozen(kw_only=True)
class RunOver(RunEvent):
    """A run's last event: its nodes have cleaned up, its work is undone, and it is stored."""

    status: Status


@attrs.frozen(kw_only=True)
class NodeEvent(RunEvent):
    node_id: str
    module: str
    """The node's type."""


@attrs.frozen(kw_only=True)
class NodeStatusChanged(NodeEvent):
    status: Status
    metadata: dict[str, Json]


@attrs.frozen(kw_only=True)
class LogLine(NodeEvent):
    line: str
    level: str
    stream: str


@attrs.frozen(kw_only=True)
class ApprovalOpened(NodeEvent):
    approval_id: str
    name: str


@attrs.frozen(kw_only=True)
class DispatchDeferred(NodeEvent):
    """An attempt waits, because no worker of its pool has a slot for it."""

    pool: str


@attrs.frozen(kw_only=True)
class BreakpointHit(NodeEvent):
    payload: Json


@attrs.frozen(kw_only=True)
class MessageEvent(NodeEvent):
    """About one message at one node. These slow runs down, so only asking by type gets them."""

    token: str
    """The same for all events of this message at this node."""


@attrs.frozen(kw_only=True)
class NodeReached(MessageEvent):
    """A node's first message has arrived."""

    payload: Json


@attrs.frozen(kw_only=True)
class ItemsYielded(MessageEvent):
    """Some of what a generator makes of its message."""

    outputs: list[Json]


@attrs.frozen(kw_only=True)
class WorkStarted(MessageEvent):
    attempt: int
    payload: Json


@attrs.frozen(kw_only=True)
class WorkSucceeded(MessageEvent):
    outputs: list[Json]
    """At a terminal, the result. Empty for a generator, whose items were `ItemsYielded`."""


@attrs.frozen(kw_only=True)
class WorkFailed(MessageEvent):
    attempt: int
    error: str
    retry_at: datetime | None
    """When the next attempt is due, if there is to be one."""


@attrs.frozen(kw_only=True)
class UndoStarted(MessageEvent):
    attempt: int


@attrs.frozen(kw_only=True)
class UndoSucceeded(MessageEvent):
    pass


@attrs.frozen(kw_only=True)
class UndoFailed(MessageEvent):
    attempt: int
    error: str
    retry_at: datetime | None
