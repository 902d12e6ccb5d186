"""What a store keeps about a run."""

import enum

import msgspec

from yukta.nodes import Role
from yukta.status import Status
from yukta.values import Json


class NodeOutline(msgspec.Struct, frozen=True, array_like=True):
    id: str
    type: str
    role: Role
    report: dict[str, Json]


class Outline(msgspec.Struct, frozen=True):
    """The graph that a run began with. Records refer to a node by its place in `nodes`."""

    session_id: str
    workflow_id: str
    hash: str
    definition: Json
    nodes: tuple[NodeOutline, ...]


class Fault(msgspec.Struct, frozen=True, array_like=True):
    node_id: str | None
    error: str
    traceback: str | None = None


class NodeEnd(msgspec.Struct, frozen=True, gc=False, array_like=True):
    status: Status
    time: float
    fault: Fault | None = None


class RunRecord(msgspec.Struct):
    """A run's facts. The engine that owns the run updates them in place."""

    id: str
    seed: str  # of message ids and idempotency keys
    outline: Outline
    payload: Json
    started: float
    parent_id: str | None = None
    depth: int = 0
    status: Status = Status.RUNNING
    ended: float | None = None
    control_state: str | None = None
    fault: Fault | None = None
    cause: BaseException | None = None  # never stored
    received: dict[int, int] = {}
    began: dict[int, float] = {}
    ends: dict[int, NodeEnd] = {}
    tallies: dict[int, dict[str, int]] = {}
    result_count: int = 0
    log_count: int = 0


class Feed(enum.IntEnum):
    """A run's append-only sequences."""

    RESULTS = 0
    LOG = 1


class Chunk(msgspec.Struct, frozen=True, gc=False):
    """`count` consecutive items of a feed, from `position` on, as one JSON array."""

    position: int
    count: int
    node: int
    time: float
    data: bytes
