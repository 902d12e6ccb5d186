"""A delivery is one message waiting at one node. All of a run's unfinished work is such data.

These shapes are stored in journals: changing one needs a migration.
"""

from collections.abc import Sequence
from typing import TypeAlias

import msgspec

from yukta.messages import Envelope, Turns
from yukta.outcomes import Wake
from yukta.values import Json

Output: TypeAlias = tuple[str, Json, Envelope]  # port, sealed payload, envelope


class Parked(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a delivery waits for. Times are on the calendar, so they outlast the process."""

    since: float
    until: float | None = None
    memo: Json = None
    signal: str | None = None
    child_id: str | None = None
    shown: Json = None  # to whoever answers the signal, in place of the payload
    checkpoint: bool = False
    backoff: bool = False
    left: float | None = None  # in place of `until`, while a pause holds the timeout on a child


class Progress(msgspec.Struct, gc=False, omit_defaults=True):
    """How far the node has come with a delivery."""

    begun: bool = False
    running: bool = False  # found set after a restart, it means that the process died meanwhile
    deaths: int = 0
    held: bool = False  # at a gate, before a node that has no inbox
    lost: bool = False  # and its payload, which has no JSON form, is only in that process
    stepped: bool = False  # let in by a step, so a pause does not halt it
    attempt: int = 1
    outputs: Sequence[Output] = ()  # held back until the deliveries before it are done
    done: bool = False
    parked: Parked | None = None
    waits: int = 0
    wake: Wake | None = None
    # Of a generator. A new attempt starts at item `mark`, and must repeat those up to `sent`.
    state: Json = None
    mark: int = 0
    sent: int = 0
    digest: int = 0


NOT_BEGUN = Progress()


class Delivery(msgspec.Struct, eq=False, gc=False, array_like=True, omit_defaults=True):
    id: int
    edge: int  # its position among the node's incoming edges
    payload: Json
    envelope: Envelope
    turns: Turns
    progress: Progress
    dropped_by: int | None = None  # at a join: the node at which this path lost the message
    notes: Sequence[Json] = ()  # apart from its progress, which is stored anew at each change
