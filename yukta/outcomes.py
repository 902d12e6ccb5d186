"""What a node can give back besides a payload, and what wakes it after a wait."""

from collections.abc import Sequence
from typing import Any, Final

import attrs
import msgspec

from yukta.values import Json


class Directive:
    """An outcome that tells the engine what to do, instead of being a payload."""

    __slots__ = ()


class Skip(Directive):
    """The type of `SKIP`."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "yukta.SKIP"


SKIP: Final = Skip()


@attrs.frozen
class Route(Directive):
    """Send `value` out on `port`."""

    port: str
    value: Any


@attrs.frozen
class Many(Directive):
    """Several outputs, released together: each a payload, a `Message` or a `Route`."""

    outputs: Sequence[Any]


@attrs.frozen
class Wait(Directive):
    """Parks the message without a task. `process` is then called again, with `ctx.wake` set.

    `memo` is any JSON value, and comes back as `ctx.wake.memo`. The message keeps its slot.
    `notes` are added to `ctx.wake.notes`. Each is stored once, and a memo whole at every wait.
    """

    memo: Any = attrs.field(default=None, kw_only=True)
    notes: Sequence[Any] = attrs.field(default=(), kw_only=True)


@attrs.frozen
class Sleep(Wait):
    seconds: float


@attrs.frozen
class Checkpoint(Wait):
    """Stores `memo`, and goes on at once. A crash or a retry takes up from the last one."""


@attrs.frozen
class AwaitSignal(Wait):
    """Opens an approval. The node must list `name` in `Traits.signals`.

    Whoever answers sees `shown`, or else the message's payload.
    """

    name: str
    timeout: float | None = None
    shown: Any = attrs.field(default=None, kw_only=True)


@attrs.frozen
class RunWorkflow(Wait):
    """Runs a workflow of the same session as a child. An overdue child is cancelled."""

    workflow_id: str
    payload: Any
    timeout: float | None = None


class Answer(msgspec.Struct, frozen=True):
    """`decision` is spelt as the node lists it; `approve` and `reject` are in lower case."""

    decision: str
    data: Json = None
    by: str | None = None


class ChildEnd(msgspec.Struct, frozen=True):
    """How a child run ended. `reports` holds `Traits.report` of each terminal that it reached."""

    execution_id: str
    status: str
    error: str | None = None
    reports: list[dict[str, Json]] = []
    traceback: str | None = None


class Wake(msgspec.Struct, frozen=True, omit_defaults=True):
    """Why a wait ended. `timed_out` is set when the timeout of a signal or a child ran out."""

    memo: Json = None
    timed_out: bool = False
    answer: Answer | None = None
    child: ChildEnd | None = None
    checkpoint: bool = False
    notes: Sequence[Json] = ()
    """Those of all this message's waits since it came with no wake. Never change them."""
