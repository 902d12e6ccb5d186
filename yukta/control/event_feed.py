"""Handing events to subscribers. An event is built only if one of them wants its type."""

from collections import deque
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from time import perf_counter
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import trio

from yukta import events
from yukta.errors import Invalid, OverLimit
from yukta.progress import node_progress
from yukta.runtime.clock import Clock
from yukta.runtime.scheduler import Scheduler
from yukta.values import copy_json

if TYPE_CHECKING:
    from yukta.runtime.run import Run

BUFFER = 10_000
_SHARED_WITH_RUN = {"payload", "outputs", "metadata"}  # copied, as a reader may change them
ALL_TYPES = [
    kind
    for kind in vars(events).values()
    if isinstance(kind, type) and issubclass(kind, events.Event)
]


class Subscription:
    """Listens from the moment it is made. Leave its `with` block, or `close` it, to stop.

    A reader that falls 10,000 events behind is cut off: after those it gets `OverLimit`.
    """

    def __init__(
        self,
        feed: "EventFeed",
        kinds: frozenset[type],
        accepts: Callable[[events.Event], bool] | None,
        lossy: bool,
    ) -> None:
        self._feed, self.kinds, self._accepts, self._lossy = feed, kinds, accepts, lossy
        self._events: deque[events.Event] = deque()
        self._arrived = trio.lowlevel.ParkingLot()
        self._closed, self.dropped = False, 0

    def offer(self, event: events.Event) -> None:
        if type(event) not in self.kinds or (self._accepts and not self._accepts(event)):
            return
        if len(self._events) < BUFFER:
            self._events.append(event)
            if self._arrived:
                self._arrived.unpark_all()
        else:
            self.dropped += 1
            if not self._lossy:
                self.close()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._feed.remove(self)
            self._arrived.unpark_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, *_: type[BaseException] | BaseException | TracebackType | None
    ) -> None:
        self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> events.Event:
        if perf_counter() > self._feed.scheduler.slice_end:
            await self._feed.scheduler.breathe()
        while not self._events:
            if self._closed and self.dropped and not self._lossy:
                raise OverLimit(f"the reader fell {BUFFER} events behind", "slow_reader")
            if self._closed:
                raise StopAsyncIteration
            await self._arrived.park()
        return self._events.popleft()


class EventFeed:
    def __init__(self, clock: Clock, scheduler: Scheduler) -> None:
        self._clock, self.scheduler = clock, scheduler
        self._subscriptions: tuple[Subscription, ...] = ()
        self.wanted: frozenset[type] = frozenset()
        self.per_message = False

    def subscribe(
        self,
        types: Collection[type[events.Event]] | None,
        accepts: Callable[[events.Event], bool] | None = None,
        lossy: bool = False,
    ) -> Subscription:
        if types is None:
            kinds = {kind for kind in ALL_TYPES if not issubclass(kind, events.MessageEvent)}
        elif isinstance(types, Collection) and all(kind in ALL_TYPES for kind in types):
            kinds = {kind for kind in ALL_TYPES if issubclass(kind, tuple(types))}
        else:
            raise Invalid("types is a list of classes from yukta.events")
        subscription = Subscription(self, frozenset(kinds), accepts, lossy)
        self._update((*self._subscriptions, subscription))
        return subscription

    def remove(self, subscription: Subscription) -> None:
        self._update(tuple(each for each in self._subscriptions if each is not subscription))

    def _update(self, subscriptions: tuple[Subscription, ...]) -> None:
        self._subscriptions = subscriptions
        self.wanted = frozenset().union(*(each.kinds for each in subscriptions))
        self.per_message = any(issubclass(kind, events.MessageEvent) for kind in self.wanted)

    def close(self) -> None:
        for subscription in self._subscriptions:
            subscription.close()

    def time(self, from_now: float = 0) -> datetime:
        return datetime.fromtimestamp(self._clock.now() + from_now, UTC)

    def publish(self, event: events.Event) -> None:
        for subscription in self._subscriptions:
            subscription.offer(event)

    def of_run(self, kind: type[events.RunEvent], run: "Run", **fields: Any) -> None:
        if kind in self.wanted:
            for name in fields.keys() & _SHARED_WITH_RUN:
                fields[name] = copy_json(fields[name])
            outline = run.record.outline
            ids = {"session_id": outline.session_id, "workflow_id": outline.workflow_id}
            self.publish(kind(time=self.time(), execution_id=run.record.id, **ids, **fields))

    def of_node(self, kind: type[events.NodeEvent], run: "Run", index: int, **fields: Any) -> None:
        if kind in self.wanted:
            node = run.record.outline.nodes[index]
            self.of_run(kind, run, node_id=node.id, module=node.type, **fields)

    def run_status(self, run: "Run") -> None:
        record = run.record
        facts = {"payload": record.payload, "error": record.fault.error if record.fault else None}
        self.of_run(events.WorkflowStatusChanged, run, status=record.status, **facts)

    def node_status(self, run: "Run", index: int) -> None:
        if events.NodeStatusChanged in self.wanted:
            now = node_progress(run.record, index)
            if now.status != "PENDING":
                fields = {"status": now.status, "metadata": now.metadata}
                self.of_node(events.NodeStatusChanged, run, index, **fields)
