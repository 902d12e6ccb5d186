"""What a plugin implements, and is given, to carry the attempts of placed nodes."""

from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Protocol, Self, TypeVar

import attrs

from yukta import events
from yukta.errors import NodeError
from yukta.hookspecs import hookimpl

if TYPE_CHECKING:
    from yukta.definition.builder import Workflow
    from yukta.placement.performer import Performer
    from yukta.runtime.runtime import Runtime

Result = TypeVar("Result")


@attrs.frozen(kw_only=True)
class Worker:
    id: str
    pools: tuple[str, ...]
    types: tuple[str, ...]
    capacity: int
    used_slots: int
    draining: bool
    registered_at: datetime
    last_seen: datetime
    lease_until: datetime


class WorkerLost(NodeError):
    """The worker vanished in the middle of an attempt."""


class Order(Protocol):
    """One attempt that is to be made in `pool`, by a worker whose `Performer` offers `kind`."""

    pool: str
    kind: str
    call: bytes
    """JSON, for a `Job`."""
    suspect: bool
    """A worker was lost on it. No worker may hold two suspects, or both would take the blame."""

    def began(self) -> None:
        """A worker has taken it. The node's clocks stand still until then."""

    def out_of_reach(self) -> None:
        """Its worker cannot be heard. The node's clocks stand still until `began` is called."""

    def deferred(self, unserved: bool) -> None:
        """It has to wait for a free slot or, if *unserved*, for any worker that could run it."""

    @property
    def needs_its_end(self) -> bool:
        """Whether, once cancelled, it must be waited for, since a late success has to be undone."""

    def end_unknown(self) -> None:
        """It was cancelled, and how it ended will never be heard."""

    def replied_late(self, reply: bytes) -> None:
        """Take a reply that was still unread when it was cancelled, or came after that."""


@attrs.frozen
class PlacementHost:
    """The engine, as its placement sees it."""

    _runtime: "Runtime"

    async def in_asyncio(self, function: Callable[[], Awaitable[Result]]) -> Result:
        return await self._runtime.asyncio.run(function)

    def health_changed(self, worker_id: str, type: str, error: str | None) -> None:
        feed = self._runtime.events
        facts = {"worker_id": worker_id, "type": type}
        feed.publish(events.WorkerHealthChanged(time=feed.time(), error=error, **facts))

    def performer(
        self, types: Collection[str], workflows: "Mapping[str, Sequence[Workflow]] | None" = None
    ) -> "Performer":
        """For the node *types*, and the placed functions of *workflows*, which go by session."""
        from yukta.placement.performer import Performer

        return Performer(self._runtime, types, workflows or {})


class Placement:
    """Override `carry`. As it stands, it is a plugin that runs placed nodes locally."""

    host: PlacementHost

    @hookimpl
    def yukta_placement(self) -> Self:
        return self

    @asynccontextmanager
    async def opened(self, host: PlacementHost) -> AsyncIterator[None]:
        """Entered before any run begins, and left after the last attempt."""
        self.host = host
        yield

    def workers(self) -> list[Worker]:
        return []

    def carry(self, order: Order) -> AsyncGenerator[bytes, None]:
        """Yield the replies of the order's `Job`, in order. Being closed cancels the job.

        If this ends before the job's last reply, or raises `WorkerLost`, the order is given again.
        """
        raise NotImplementedError
