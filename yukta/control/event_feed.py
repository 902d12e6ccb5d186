"""Handing events to listeners. An event is built only if one of them wants its type and its run."""

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from time import perf_counter
from typing import TYPE_CHECKING, Any, Self

import attrs
import trio

from yukta import events
from yukta.errors import Invalid, OverLimit
from yukta.journal import RunRecord
from yukta.progress import end_of, node_progress
from yukta.runtime.clock import Clock
from yukta.runtime.scheduler import Scheduler
from yukta.values import copy_json

if TYPE_CHECKING:
    from yukta.runtime.run import Run

BUFFER, _BATCH, _LOG_CHARACTERS = 10_000, 256, 32 << 20
_SHARED_WITH_RUN = {"payload", "outputs", "metadata"}  # copied, as a reader may change them
ALL_TYPES = [
    kind
    for kind in vars(events).values()
    if isinstance(kind, type) and issubclass(kind, events.Event)
]
_PER_MESSAGE = frozenset(kind for kind in ALL_TYPES if issubclass(kind, events.MessageEvent))
_USUAL = frozenset(ALL_TYPES) - _PER_MESSAGE - {events.Measurement}

Topic = str | tuple[str] | None  # a run's id, a session's id in a tuple, or everything
Types = Collection[type[events.Event]] | None


def _kinds(types: Types) -> frozenset[type]:
    if types is None:
        return _USUAL
    if not (isinstance(types, Collection) and all(kind in ALL_TYPES for kind in types)):
        raise Invalid("types is a list of classes from yukta.events")
    return frozenset(kind for kind in ALL_TYPES if issubclass(kind, tuple(types)))


class Observation:
    """Listens from the moment it is made. Leave its `with` block, or `close` it, to stop."""

    def __init__(
        self, feed: "EventFeed", types: Types, topic: Topic, hear: Callable[[Any], object]
    ) -> None:
        self._feed, self.kinds, self.topic, self.hear = feed, _kinds(types), topic, hear
        self.closed = False
        feed.add(self)

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._feed.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


class Subscription(Observation):
    """A reader that falls 10,000 events behind is cut off: after those it gets `OverLimit`."""

    def __init__(
        self,
        feed: "EventFeed",
        types: Types,
        run_id: str | None = None,
        accepts: Callable[[events.Event], bool] | None = None,
        lossy: bool = False,
        payloads: bool = True,
    ) -> None:
        self._accepts, self._lossy, self.dropped = accepts, lossy, 0
        self._payloads, self._characters = payloads, 0
        self._events: deque[events.Event] = deque()
        self._arrived = trio.lowlevel.ParkingLot()
        super().__init__(feed, types, run_id, self._offer)

    def _offer(self, event: events.Event) -> None:
        if self._accepts and not self._accepts(event):
            return
        if len(self._events) < BUFFER and self._characters < _LOG_CHARACTERS:
            if isinstance(event, events.LogLine):
                self._characters += len(event.line)
            elif not self._payloads and isinstance(event, events.WorkflowStatusChanged):
                event = attrs.evolve(event, payload=None)
            self._events.append(event)
            if self._arrived:
                self._arrived.unpark_all()
            return
        self.dropped += 1
        if not self._lossy:
            self.close()
        if not isinstance(event, events.Measurement):
            self._feed.measure("yukta.tracker.dropped", type=type(event).__name__)

    def close(self) -> None:
        super().close()
        self._arrived.unpark_all()

    async def _has_more(self) -> bool:
        if perf_counter() > self._feed.scheduler.slice_end:
            await self._feed.scheduler.breathe()
        while not self._events:
            if self.closed and self.dropped and not self._lossy:
                raise OverLimit(
                    f"the reader fell {BUFFER} events, or 32 MiB of log, behind", "slow_reader"
                )
            if self.closed:
                return False
            await self._arrived.park()
        return True

    def _take(self) -> events.Event:
        if isinstance(event := self._events.popleft(), events.LogLine):
            self._characters -= len(event.line)
        return event

    async def next_batch(self) -> list[events.Event]:
        """Some of the events that are waiting, once there are any. Empty when it is closed."""
        await self._has_more()
        return [self._take() for _ in range(min(len(self._events), _BATCH))]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> events.Event:
        if not await self._has_more():
            raise StopAsyncIteration
        return self._take()


def _covers(topics: Collection[Topic], run: "Run") -> bool:
    record = run.record
    return None in topics or record.id in topics or (record.outline.session_id,) in topics


class EventFeed:
    def __init__(self, clock: Clock, scheduler: Scheduler) -> None:
        self._clock, self.scheduler = clock, scheduler
        self._listeners: dict[type, dict[Topic, dict[Observation, None]]] = {}
        self._all: set[Observation] = set()
        self._watched = Counter[Topic]()  # those whose single messages someone wants
        self.wanted = self._listeners.keys()
        self.per_message = False
        self.far_reaching: set[Observation] = set()  # these hear of other engines' runs too
        self.on_wishes: Callable[[], None] = lambda: None

    def reach_out(self, listener: Observation) -> None:
        self.far_reaching.add(listener)
        self.on_wishes()

    def add(self, listener: Observation) -> None:
        self._all.add(listener)
        for kind in listener.kinds:
            self._listeners.setdefault(kind, {}).setdefault(listener.topic, {})[listener] = None
        self._count_watcher(listener, +1)

    def remove(self, listener: Observation) -> None:
        self._all.remove(listener)
        if listener in self.far_reaching:
            self.far_reaching.remove(listener)
            self.on_wishes()
        for kind in listener.kinds:
            by_topic = self._listeners[kind]
            del by_topic[listener.topic][listener]
            if not by_topic[listener.topic]:
                del by_topic[listener.topic]
            if not by_topic:
                del self._listeners[kind]
        self._count_watcher(listener, -1)

    def _count_watcher(self, listener: Observation, change: int) -> None:
        if listener.kinds & _PER_MESSAGE:
            self._watched[listener.topic] += change
            if not self._watched[listener.topic]:
                del self._watched[listener.topic]
            self.per_message = bool(self._watched)

    def watches(self, run: "Run") -> bool:
        """Whether anyone wants to hear of this run's single messages."""
        return self.per_message and _covers(self._watched, run)

    def wants(self, kind: type, run: "Run") -> bool:
        return kind in self._listeners and _covers(self._listeners[kind], run)

    def close(self) -> None:
        for listener in list(self._all):
            listener.close()

    def time(self, from_now: float = 0) -> datetime:
        return datetime.fromtimestamp(self._clock.now() + from_now, UTC)

    def publish(self, event: events.Event, *topics: Topic, from_afar: bool = False) -> None:
        by_topic = self._listeners.get(type(event), {})
        for listener in [each for topic in (None, *topics) for each in by_topic.get(topic, ())]:
            if from_afar and listener not in self.far_reaching:
                continue
            try:
                listener.hear(event)
            except Exception:
                logging.getLogger("yukta").exception("An observer failed on %s", type(event))

    def measure(self, name: str, value: float = 1, **tags: str) -> None:
        if events.Measurement in self._listeners:
            self.publish(events.Measurement(time=self.time(), name=name, value=value, tags=tags))

    def of_run(self, kind: type[events.RunEvent], run: "Run", **fields: Any) -> None:
        if self.wants(kind, run) and not run.record.elsewhere:
            for name in fields.keys() & _SHARED_WITH_RUN:
                fields[name] = copy_json(fields[name])
            id, outline = run.record.id, run.record.outline
            ids = {"session_id": outline.session_id, "workflow_id": outline.workflow_id}
            self.publish(
                kind(time=self.time(), execution_id=id, **ids, **fields), id, (outline.session_id,)
            )

    def of_node(self, kind: type[events.NodeEvent], run: "Run", index: int, **fields: Any) -> None:
        if kind in self._listeners:
            node = run.record.outline.nodes[index]
            self.of_run(kind, run, node_id=node.id, module=node.type, **fields)

    def run_status(self, run: "Run") -> None:
        record = run.record
        if record.ended is not None:
            seconds = record.ended - record.started
            self.measure("yukta.execution.duration", seconds, status=record.status)
        if events.WorkflowStatusChanged in self._listeners:
            facts = {"payload": record.payload, "error": record.fault and record.fault.error}
            self.of_run(events.WorkflowStatusChanged, run, status=record.status, **facts)

    def node_statuses(self, run: "Run", indexes: Sequence[int]) -> None:
        record = run.record
        if events.Measurement in self._listeners:
            self._measure_nodes(record, indexes)
        for index in indexes if self.wants(events.NodeStatusChanged, run) else ():
            now = node_progress(record, index)
            if now.status != "PENDING":
                fields = {"status": now.status, "metadata": now.metadata}
                self.of_node(events.NodeStatusChanged, run, index, **fields)

    def _measure_nodes(self, record: RunRecord, indexes: Sequence[int]) -> None:
        """Alike ones together, as an event for each would cost more than a pure node does."""
        nodes, began, alike = record.outline.nodes, record.began, defaultdict(list)
        for index in indexes:
            if end := end_of(record, index):
                alike[nodes[index].type, end.status].append(end.time - began.get(index, end.time))
        name, time = "yukta.node.duration", self.time()
        for (module, status), parts in alike.items():
            tags = {"module": module, "status": status}
            self.publish(
                events.Measurement(time=time, name=name, value=sum(parts), tags=tags, parts=parts)
            )
