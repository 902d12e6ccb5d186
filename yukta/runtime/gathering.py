"""The station of a collector, which gathers messages into batches."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import attrs

from yukta.definition.graph import GraphNode
from yukta.messages import Envelope, Message
from yukta.nodes import Collector
from yukta.outcomes import Directive
from yukta.runtime.combining import Combining
from yukta.runtime.deliveries import Delivery, Parked, Progress
from yukta.runtime.flow import is_node_error
from yukta.runtime.scheduler import Timer
from yukta.values import encode

if TYPE_CHECKING:
    from yukta.runtime.run import Run


@attrs.define
class _Batch:
    members: list[Delivery] = attrs.field(factory=list)
    timer: Timer | None = None


class Gathering(Combining):
    __slots__ = ("_batches", "_collector")

    def __init__(self, run: "Run", node: GraphNode) -> None:
        super().__init__(run, node)
        assert isinstance(node.behaviour, Collector)
        self._collector = node.behaviour
        self._batches: dict[bytes, _Batch] = {}

    def handle(self, deliveries: list[Delivery]) -> None:
        if self.run.runtime.events.per_message:
            self.report_started(deliveries)
        for place, delivery in enumerate(deliveries):
            try:
                group = self._collector.group(self.message(delivery))
                key = encode(group.key)
            except BaseException as error:
                if not is_node_error(error):
                    raise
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
        except BaseException as error:
            if not is_node_error(error):
                raise
            return self.run.fail_node(self.node, error)
        del self._batches[key]
        if batch.timer is not None:
            batch.timer.cancel()
        return self.retire(batch.members)

    def _emit_new(self, outcome: Any, first: Message, members: Iterable[Delivery]) -> None:
        if not isinstance(outcome, Message | Directive):
            outcome = first.derive(outcome, metadata={})
        self.send(self.outputs_of(outcome, first, members), first.turns)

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
