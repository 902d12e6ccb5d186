"""What a store adds, as its attribute `sharing`, so that several engines can have it open.

Opening the store enrols an engine under a new id, with a lease. The runs that it writes are its
own. Once it has been struck off the roll, the store takes no more commits under that id.
"""

from collections.abc import Sequence
from datetime import timedelta
from typing import Literal, Protocol

import attrs
import msgspec
from attrs.validators import ge

from yukta.errors import Unavailable
from yukta.settings import setting


@attrs.frozen(kw_only=True)
class SharingSettings:
    mode: Literal["postgres"] | None = attrs.field(
        default=None,
        metadata=setting("yukta.ha.mode", "`postgres`: one engine is active, and others stand by"),
    )
    lease: timedelta = attrs.field(
        default=timedelta(seconds=15),
        validator=ge(timedelta(milliseconds=500)),
        metadata=setting("yukta.ha.lease", "How long a silent engine keeps its runs, and the lead"),
    )
    instance_id: str = attrs.field(
        default="", metadata=setting("yukta.ha.instance-id", "This engine's name in others' logs")
    )


class Deposed(Unavailable):
    """Raised by `Store.commit`. The queue is void, and the next commit enrols under a new id."""


class Letter(msgspec.Struct, frozen=True):
    """It goes when its recipient discards it, or once both have been struck off."""

    id: str
    asker: str
    recipient: str
    data: bytes


class Member(msgspec.Struct, frozen=True):
    id: str
    name: str
    leads: bool
    is_gone: bool
    """It has closed or died, or its lease has ended."""


class Sharing(Protocol):
    @property
    def engine_id(self) -> str: ...

    @property
    def can_lead(self) -> bool:
        """Whether it serves `yukta.ha.mode`."""

    async def renew(self) -> None:
        """Extend this engine's lease."""

    async def roll(self) -> Sequence[Member]:
        """All that are enrolled."""

    async def take_over(self, *, lead: bool) -> Sequence[str] | None:
        """Strike off those that are gone, free their locks, and offer their runs to this engine.

        Returns their names. With *lead* it also becomes the leader; if another is that, it does
        nothing and returns None.
        """

    def offer(self, execution_id: str, engine_id: str) -> None:
        """Queued. `Store.claim_runs` gives the runs that were offered to this engine."""

    def accept(self, execution_ids: Sequence[str]) -> None:
        """Queued. They are then no longer on offer."""

    async def owner_of(self, execution_id: str) -> str | None:
        """None if the run is over, or does not exist."""

    async def try_lock(self, name: str, token: str) -> bool:
        """False also if this engine is not on the roll."""

    def unlock(self, name: str, token: str) -> None:
        """Queued, so that the next holder sees all that this one wrote."""

    def post(self, letter: Letter) -> None:
        """Queued."""

    def discard(self, letter_id: str) -> None:
        """Queued."""

    async def withdraw(self, letter_id: str) -> bool:
        """Whether it was still there."""

    async def letters(self) -> Sequence[Letter]:
        """Those for this engine, in the order of their ids."""

    async def wait(self, at_most: float, *, alone: bool, expectant: bool) -> None:
        """Return when there may be a letter, or a change in the roll."""
