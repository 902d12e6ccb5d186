"""The stations of collectors and joins. Their members stay open deliveries until combined."""

import itertools
from collections.abc import Iterable
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import attrs

from yukta import events
from yukta.definition.graph import Edge, GraphNode
from yukta.messages import Envelope, Lineage, Message, Turns
from yukta.nodes import Collector, Joiner
from yukta.outcomes import Directive
from yukta.runtime.context import Context
from yukta.runtime.deliveries import Delivery, Output, Parked, Progress
from yukta.runtime.flow import NODE_ERRORS, drop
from yukta.runtime.instant import Instant
from yukta.runtime.outputs import shape_all
from yukta.runtime.scheduler import Timer
from yukta.runtime.station import Station
from yukta.runtime.watched import report
from yukta.values import Json, encode

if TYPE_CHECKING:
    from yukta.runtime.run import Run


def _report_started(station: Station, deliveries: list[Delivery]) -> None:
    for one in deliveries:
        if one.dropped_by is None:
            report(
                events.WorkStarted, station.run, station.node, one, attempt=1, payload=one.payload
            )


def _outputs_of(
    station: Station, outcome: Any, like: Message, members: Iterable[Delivery]
) -> list[Output]:
    """What *outcome* gives, as though the node had been given the message *like*."""
    ctx = Context(station)
    ctx.message = like
    outputs = shape_all(outcome, ctx, like.envelope)
    if station.run.runtime.events.per_message:
        payloads = [output[1] for output in outputs]
        for one in members:
            if one.dropped_by is None:
                report(events.WorkSucceeded, station.run, station.node, one, outputs=payloads)
    if not outputs:
        drop(station.run, station.node, [like.envelope], like.turns, station.node)
    return outputs


@attrs.define
class _Batch:
    members: list[Delivery] = attrs.field(factory=list)
    timer: Timer | None = None


class Gathering(Instant):
    __slots__ = ("_batches", "_collector")

    def __init__(self, run: "Run", node: GraphNode) -> None:
        super().__init__(run, node)
        assert isinstance(node.behaviour, Collector)
        self._collector = node.behaviour
        self._batches: dict[bytes, _Batch] = {}

    def handle(self, deliveries: list[Delivery]) -> None:
        if self.run.runtime.events.per_message:
            _report_started(self, deliveries)
        for place, delivery in enumerate(deliveries):
            try:
                group = self._collector.group(self.message(delivery))
                key = encode(group.key)
            except NODE_ERRORS as error:
                self.run.fail_node(self.node, error)
            if self.ended:
                self._batches[b""] = _Batch(deliveries[place:])
                break
            if (batch := self._batches.get(key)) is None:
                batch = self._batches[key] = _Batch()
                if group.timeout is not None:
                    batch.timer = self._start_timer(key, delivery, group.timeout)
            batch.members.append(delivery)
            if group.size is not None and len(batch.members) >= group.size:
                self._combine(key, complete=True)

    def _start_timer(self, key: bytes, first: Delivery, seconds: float) -> Timer:
        run, now = self.run, self.run.runtime.clock.now()
        if (parked := first.progress.parked) is None:
            first.progress = Progress(parked=(parked := Parked(now, now + seconds)))
            if run.journal is not None:
                run.journal.progressed(first)
        return run.runtime.scheduler.later((parked.until or now) - now, self._expire, key)

    def _expire(self, key: bytes) -> None:
        self._combine(key, complete=False)
        self.run.advance(self.feeder)

    def deliveries(self) -> Iterable[Delivery]:
        return [*(one for batch in self._batches.values() for one in batch.members), *self._held]

    def forget_deliveries(self) -> None:
        super().forget_deliveries()
        self._batches = {}

    def _combine(self, key: bytes, complete: bool) -> None:
        batch = self._batches[key]
        messages = self.messages(batch.members)
        try:
            outcome = self._collector.combine(messages, complete)
            self._emit_new(outcome, messages[0], batch.members)
        except NODE_ERRORS as error:
            return self.run.fail_node(self.node, error)
        del self._batches[key]
        if batch.timer is not None:
            batch.timer.cancel()
        return self.retire(batch.members)

    def _emit_new(self, outcome: Any, first: Message, members: Iterable[Delivery]) -> None:
        if not isinstance(outcome, Message | Directive):
            outcome = first.derive(outcome, metadata={})
        self.send(_outputs_of(self, outcome, first, members), first.turns)

    def finish_input(self) -> None:
        for key in list(self._batches):
            if not self.ended:
                self._combine(key, complete=False)
        record, index = self.run.record, self.node.index
        if index not in record.received and self.node in self.run.plan.speak_when_empty:
            now = self.run.runtime.clock.now()
            record.received[index], record.began[index] = 0, now
            nothing = Message(None, Envelope((index,), None, now, {}, {}), (), self)
            self._emit_new(self._collector.when_empty(), nothing, ())

    def close(self) -> None:
        super().close()
        for batch in self._batches.values():
            if batch.timer is not None:
                batch.timer.cancel()


class Pairing(Instant):
    __slots__ = ("_given_up", "_joiner", "_origins", "_ready", "_width")

    def __init__(self, run: "Run", node: GraphNode) -> None:
        super().__init__(run, node)
        assert isinstance(node.behaviour, Joiner)
        self._joiner, self._width = node.behaviour, len(node.in_edges)
        self._origins: dict[tuple[Lineage, Turns], dict[int, Delivery]] = {}
        self._ready: set[tuple[Lineage, Turns]] = set()
        self._given_up: set[int] = set()  # edges on which nothing more will come

    def handle(self, deliveries: list[Delivery]) -> None:
        if self.run.runtime.events.per_message:
            _report_started(self, deliveries)
        for delivery in deliveries:
            origin = delivery.envelope.lineage, delivery.turns
            if (parts := self._origins.get(origin)) is None:
                parts = self._origins[origin] = {}
            parts[delivery.edge] = delivery
            if len(parts) == self._width or self._given_up:
                self._check(origin)

    def _check(self, origin: tuple[Lineage, Turns]) -> None:
        if len(self._origins[origin].keys() | self._given_up) == self._width:
            if not self._ready:
                self.look_at_gate()
            self._ready.add(origin)

    def parent_gave_up(self, edge: Edge) -> None:
        self._given_up.add(edge.position)
        for origin in self._origins:
            self._check(origin)

    def deliveries(self) -> Iterable[Delivery]:
        return [*(part for parts in self._origins.values() for part in parts.values()), *self._held]

    def forget_deliveries(self) -> None:
        super().forget_deliveries()
        self._origins = {}

    def emit_ready(self) -> None:
        self._pair_ready()
        if self._held or self.run.gated:
            super().emit_ready()

    def _pair_ready(self) -> None:
        # Sorted, so that which path happened to be heard first does not decide the order.
        ready, self._ready = sorted(self._ready), set()
        for turns, origins in itertools.groupby(ready, itemgetter(1)):
            outputs: list[Output] = []
            try:
                for origin in () if self.ended else origins:
                    outputs += self._pair(origin)
            except NODE_ERRORS as error:
                self.send(outputs, turns)
                return self.run.fail_node(self.node, error)
            self.send(outputs, turns)
        return None

    def _pair(self, origin: tuple[Lineage, Turns]) -> list[Output]:
        arrivals = self._origins[origin]
        parts: list[Message | None] = [None] * self._width
        droppers = []
        for position, delivery in arrivals.items():
            if delivery.dropped_by is None:
                parts[position] = self.message(delivery)
            else:
                droppers.append(self.run.plan.graph.nodes[delivery.dropped_by])
        present = [part for part in parts if part is not None]
        first = present[0] if present else self.message(arrivals[min(arrivals)])
        outputs = []
        if present or not self.node.before_join.isdisjoint(droppers):
            metadata: dict[str, Json] = {}
            for part in present:
                metadata |= part.envelope.metadata
            like = first.replace(metadata=metadata) if metadata else first
            outputs = _outputs_of(self, self._joiner.combine(parts), like, arrivals.values())
        else:  # the message never set out for this join
            drop(self.run, self.node, [first.envelope], first.turns, droppers[0])
        self.retire(list(self._origins.pop(origin).values()))
        return outputs

    def finish_input(self) -> None:
        # What is left lacks the part of a node further up that failed or was stopped.
        self._ready = set(self._origins)
        self._pair_ready()
