"""The JSON that passes between a placed node's stand-in and its worker."""

from collections.abc import Callable
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from yukta.messages import Envelope, Turns
from yukta.outcomes import Wake
from yukta.values import Json

PYTHON = "PYTHON"
MAX_START_BYTES = 64 << 10


class NodeSpec(Struct):
    """What a worker needs to prepare the node."""

    session_id: str
    workflow_id: str
    node_id: str
    type: str
    config: dict[str, Json]
    kind: str
    receives_failures: bool
    prefers_asyncio: bool


class Call(Struct, omit_defaults=True):
    node: Raw  # a NodeSpec, whose text is also the key of the worker's cache
    execution_id: str
    seed: str
    payload: Json
    envelope: Envelope
    turns: Turns
    path: list[tuple[str, str]]
    attempt: int
    epoch: int = 0
    rounds: tuple[int, ...] = ()
    undo: bool = False
    state: Json = None
    wake: Wake | None = None
    start: list[Raw] = []  # the start payload, unless it was left out
    scheduled_at: float | None = None
    totals: dict[str, float] | None = None


class Output(Struct, tag=True, omit_defaults=True):
    """`form` says whether the node gave a bare payload, a message, or `SKIP`."""

    payload: Json = None
    port: str | None = None
    form: Literal["payload", "message", "skip"] = "payload"
    envelope: Envelope | None = None


class Outputs(Struct, tag=True):
    outputs: list[Output]


class Waiting(Struct, tag=True):
    name: Literal["Sleep", "Checkpoint", "AwaitSignal", "RunWorkflow"]
    fields: dict[str, Json]


Outcome = Output | Outputs | Waiting


class Yielded(Struct, tag=True, omit_defaults=True):
    outcome: Outcome
    state: Json = None


class Returned(Struct, tag=True, omit_defaults=True):
    outcome: Outcome | None = None
    state: Json = None
    cut_short: bool = False  # the node knew that it was cancelled, so this may be half a result


class Raised(Struct, tag=True):
    """Classes go by module and qualified name: the error's ancestry, and that of its causes."""

    classes: tuple[tuple[str, str], ...]
    causes: tuple[tuple[str, str], ...]
    text: str
    traceback: str | None
    retry_after: float


class Logged(Struct, tag=True):
    text: str
    level: Literal["DEBUG", "INFO", "WARN", "ERROR"]
    stream: str


class Measured(Struct, tag=True):
    name: str
    value: float
    tags: dict[str, str]


class Added(Struct, tag=True):
    total: str
    amount: float


class Heartbeat(Struct, tag=True):
    pass


Reply = Yielded | Returned | Raised | Logged | Measured | Added | Heartbeat

read_call = msgspec.json.Decoder(Call).decode
read_reply: Callable[[bytes], Reply] = msgspec.json.Decoder(Reply).decode
