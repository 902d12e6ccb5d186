"""What a store keeps about a run. These shapes are stored: changing one needs a migration."""

import enum
import functools

import msgspec

from yukta.nodes import Role
from yukta.outcomes import Answer
from yukta.status import Status
from yukta.values import Json, encode

INCOMPLETE = -1
FATAL_DEATHS = 5  # of the process, with the same work in flight

_STOPPED = Status.STOPPED  # an enum's attributes are slow to read


class NodeOutline(msgspec.Struct, frozen=True, array_like=True):
    id: str
    type: str
    role: Role
    report: dict[str, Json]


class Outline(msgspec.Struct, frozen=True, dict=True):
    """The graph that a run began with. Records refer to a node by its place in `nodes`."""

    session_id: str
    workflow_id: str
    hash: str
    definition: Json
    nodes: tuple[NodeOutline, ...]

    @functools.cached_property
    def packed(self) -> bytes:
        return encode(self)

    @classmethod
    def unpack(cls, data: bytes) -> "Outline":
        return msgspec.json.decode(data, type=cls)


class Fault(msgspec.Struct, frozen=True, array_like=True):
    node_id: str | None
    error: str
    traceback: str | None = None


class NodeEnd(msgspec.Struct, frozen=True, gc=False, array_like=True):
    status: Status
    time: float
    fault: Fault | None = None

    @property
    def gave_up(self) -> bool:
        """Whether the node may have left some of its input unhandled."""
        return self.fault is not None or self.status is _STOPPED


class NodeMemory(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a node carries from one message to the next, and how its gate is set."""

    state: Json = None
    failure_times: tuple[float, ...] = ()
    has_waited: bool = False
    signalled: float | None = None  # when it last got an answer that named no approval
    early: tuple[str, Answer] | None = None
    paused: bool = False
    stepping: bool = False
    steps: int = 0
    skipping: bool = False
    stopping: bool = False
    breakpoint: tuple[str, str] | None = None  # a field, and the text that it must equal
    hit: int = 0  # the delivery at which the breakpoint last paused, and which may pass now
    deadline_at: float | None = None  # once a pause has moved it
    deadline_left: float | None = None  # during a pause


class Undoing(msgspec.Struct, frozen=True, omit_defaults=True):
    """How far the compensation of a failed run has come."""

    done: int = 0
    failed: int = 0
    attempt: int = 1
    not_before: float = 0
    deaths: int = 0


class RunFacts(msgspec.Struct, omit_defaults=True):
    """The engine that owns the run updates these in place."""

    id: str
    seed: str  # of message ids and idempotency keys
    payload: Json
    started: float
    key: str | None = None
    key_ttl: float | None = None  # how long after the run's end its key holds
    scheduled_at: float | None = None
    parent_id: str | None = None
    root_id: str | None = None  # of a child: the run at the top of its tree
    parent_node: int | None = None
    depth: int = 0
    restart_of: str | None = None
    replayed: tuple[int, ...] = ()
    epochs: dict[int, int] | None = None  # how often a node's work was undone; part of its keys

    status: Status = Status.RUNNING
    ended: float | None = None
    fault: Fault | None = None
    control_state: str | None = None
    paused: bool = False
    priority: float = 0
    queue_place: int = 0
    continued_as: str | None = None
    result_count: int = 0
    log_count: int = 0
    output_count: int = 0
    undo_count: int = 0
    last_delivery: int = 0
    worked: float = 0
    drain_until: float | None = None
    undoing: Undoing | None = None
    lost_work: bool = False  # some unfinished messages could not be kept for a retry
    terminal_ends: tuple[tuple[int, int], ...] = ()  # each with the count of results before it
    totals: dict[str, float] | None = None  # replaced whole, so that the journal sees a change
    status_count: int = 0
    told: str = ""  # how much of each node's story the status feed holds
    told_state: tuple[Status, str | None] | None = None

    received: dict[int, int] = {}
    began: dict[int, float] = {}
    ends: dict[int, NodeEnd] = {}
    tallies: dict[int, dict[str, int]] = {}
    memories: dict[int, NodeMemory] = {}
    recorded: dict[int, int] = {}  # bytes of output kept for restarts, or INCOMPLETE


_FIELDS = RunFacts.__struct_fields__
CHANGING = slice(_FIELDS.index("status"), _FIELDS.index("received"))
CHANGING_FACTS = _FIELDS[CHANGING]
_NODE_TABLES = _FIELDS[_FIELDS.index("received") :]


class NodeRow(msgspec.Struct, gc=False, array_like=True):
    """One node's value in each of the tables."""

    index: int
    received: int | None
    began: float | None
    end: NodeEnd | None
    tallies: dict[str, int] | None
    memory: NodeMemory | None
    recorded: int | None


class RunRecord(RunFacts, kw_only=True):
    outline: Outline
    cause: BaseException | None = None  # never stored
    sent_counts: dict[int, int] | None = None  # by node, in memory and under a cap alone
    elsewhere: bool = False  # never stored: it is a copy, and another engine owns the run

    def pack(self) -> bytes:
        """All but the outline, which runs share."""
        return encode(RunFacts(*msgspec.structs.astuple(self)[: len(_FIELDS)]))

    @classmethod
    def unpack(cls, data: bytes, outline: Outline) -> "RunRecord":
        facts = msgspec.json.decode(data, type=RunFacts)
        return cls(*msgspec.structs.astuple(facts), outline=outline)

    def node_row(self, index: int) -> NodeRow:
        return NodeRow(
            index,
            self.received.get(index),
            self.began.get(index),
            self.ends.get(index),
            self.tallies.get(index),
            self.memories.get(index),
            self.recorded.get(index),
        )

    def set_node_row(self, row: NodeRow) -> None:
        for table, value in zip(_NODE_TABLES, msgspec.structs.astuple(row)[1:], strict=True):
            if value is not None:
                getattr(self, table)[row.index] = value

    def row(self) -> "RunRow":
        ids = self.id, self.outline.session_id, self.outline.workflow_id, self.parent_id
        return RunRow(*ids, self.status, self.started, self.ended)


class RunRow(msgspec.Struct, frozen=True):
    """A run in a listing."""

    id: str
    session_id: str
    workflow_id: str
    parent_id: str | None
    status: Status
    started: float
    ended: float | None


class RunQuery(msgspec.Struct, frozen=True):
    """Which runs to list. *before* is an execution id, which need not exist any more."""

    session_id: str | None = None
    workflow_id: str | None = None
    status: Status | None = None
    before: str | None = None
    limit: int = 100
    text: str | None = None  # a part of the id, in lower case
    since: float | None = None
    until: float | None = None

    @property
    def lowest_id(self) -> str:
        """An id begins with the time at which its run started, or a later one."""
        stamp = f"{min(max(int((self.since or 0) * 1000) - 1, 0), 2**48 - 1):012x}"
        return f"{stamp[:8]}-{stamp[8:]}"


class Feed(enum.IntEnum):
    """A run's append-only sequences."""

    RESULTS = 0
    LOG = 1
    JOURNAL = 2  # its open deliveries: a snapshot, then changes
    OUTPUTS = 3  # what its nodes sent, for restarts
    UNDO = 4  # the work that a failure would undo
    STATUS = 5  # changes of status, as far as someone has seen them


class Chunk(msgspec.Struct, frozen=True, gc=False):
    """`count` consecutive items of a feed, from `position` on, as JSON."""

    position: int
    count: int
    node: int
    time: float
    data: bytes

    @property
    def end(self) -> int:
        return self.position + self.count
