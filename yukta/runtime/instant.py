"""Stations that deal with a message the moment it enters, and so hold one only at a gate."""

import itertools
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from yukta.definition.graph import Edge, GraphNode
from yukta.journal import RunRecord
from yukta.messages import Envelope, Turns
from yukta.nodes import DEFAULT_PORT
from yukta.runtime.deliveries import NOT_BEGUN, Delivery, Progress
from yukta.runtime.flow import Loose, send, strand_unhandled
from yukta.runtime.gates import admits, has_gate
from yukta.runtime.station import Station
from yukta.runtime.watched import run_frame_watched, shown
from yukta.status import Status

if TYPE_CHECKING:
    from yukta.runtime.run import Run

_NOTHING_HELD: deque[Delivery] = deque(maxlen=0)
_HELD, _HELD_WITHOUT_PAYLOAD = Progress(held=True), Progress(held=True, lost=True)
_RELEASED_AT_ONCE = 256


class Instant(Station):
    __slots__ = ("_held",)

    def __init__(self, run: "Run", node: GraphNode) -> None:
        Station.__init__(self, run, node)
        self._held = _NOTHING_HELD

    def handle(self, deliveries: list[Delivery]) -> None:
        """Deal with messages that are through the gate."""

    def finish_input(self) -> None:
        """No more will come through the gate."""

    def take(self, deliveries: list[Delivery]) -> bool:
        if self._held or (self.run.gated and has_gate(self.run, self.node)):
            return self._hold(deliveries)
        self.handle(deliveries)
        return False

    def _hold(self, deliveries: list[Delivery]) -> bool:
        if self._held is _NOTHING_HELD:
            self._held = deque()
        for delivery in deliveries:
            delivery.progress = delivery.progress if delivery.progress.held else _HELD
        self._held += deliveries
        self.look_at_gate()
        return self.is_full(len(self._held), deliveries)

    def adopt(self, deliveries: list[Delivery], children: Mapping[str, RunRecord]) -> None:
        self.run.open += len(deliveries)
        self.open += len(deliveries)
        self.handle([delivery for delivery in deliveries if not delivery.progress.held])
        self._hold([delivery for delivery in deliveries if delivery.progress.held])

    def look_at_gate(self) -> None:
        if self not in self.run.ready_stations:
            self.run.ready_stations = (*self.run.ready_stations, self)

    def emit_ready(self) -> None:
        run, node, held = self.run, self.node, self._held
        if held and run.memory(node).skipping:
            self.finish_input()  # or what it has gathered would come after what passes
        admitted: list[Delivery] = []
        while held and not self.ended and len(admitted) < _RELEASED_AT_ONCE:
            if held[0].dropped_by is None and not admits(run, node, held[0]):
                break
            admitted.append(held.popleft())
        if admitted and run.memory(node).skipping:
            self._pass_untouched(admitted)
        elif admitted:
            self._let_in(admitted)
        if self.ended:
            return
        if len(admitted) == _RELEASED_AT_ONCE:
            self.look_at_gate()
        elif run.memory(node).stopping:
            self.finish_input()
            run.end_node(node, Status.STOPPED)
        elif not held and self.input_ended:
            self.end_input()
        if len(held) <= self.capacity // 2:
            self.let_feeders_go()

    def _let_in(self, admitted: list[Delivery]) -> None:
        for delivery in admitted:
            delivery.progress = NOT_BEGUN
            if self.run.journal is not None:
                self.run.journal.progressed(delivery)
        self.handle(admitted)

    def _pass_untouched(self, admitted: list[Delivery]) -> None:
        self.retire(admitted)
        for delivery in admitted:
            if delivery.dropped_by is None:
                self.send([(DEFAULT_PORT, delivery.payload, delivery.envelope)], delivery.turns)

    def end_input(self) -> None:
        self.input_ended = True
        if not self._held:
            self.finish_input()
            Station.end_input(self)

    def deliveries(self) -> Iterable[Delivery]:
        return self._held

    def forget_deliveries(self) -> None:
        self._held = _NOTHING_HELD

    def waiting(self) -> Sequence[Delivery]:
        return self._held


class Passage(Instant):
    """Stands before a pure node while it has a gate, and then gets out of the way."""

    __slots__ = ("_loose",)

    def __init__(self, run: "Run", node: GraphNode) -> None:
        super().__init__(run, node)
        # A gate must not change what the node is given, so loose values are kept as they are.
        self._loose: dict[int, tuple[Any, Loose]] = {}

    def receive_loose(
        self,
        edge: Edge,
        values: Sequence[Any],
        envelopes: Sequence[Envelope],
        turns: Turns,
        loose: Loose,
    ) -> bool:
        if self.ended:
            return super().receive_loose(edge, values, envelopes, turns, loose)
        payloads = [shown(self.run, value) for value in values]
        first = self.run.record.last_delivery + 1
        self._loose.update((id, (value, loose)) for id, value in enumerate(values, first))
        full = self.receive(edge, payloads, envelopes, turns)
        for delivery in itertools.islice(reversed(self._held), len(values)):
            if delivery.payload is None and self._loose[delivery.id][0] is not None:
                delivery.progress = _HELD_WITHOUT_PAYLOAD
        return full

    def take(self, deliveries: list[Delivery]) -> bool:
        return self._hold(deliveries)

    def adopt(self, deliveries: list[Delivery], children: Mapping[str, RunRecord]) -> None:
        Station.adopt(self, deliveries, children)

    def _let_in(self, admitted: list[Delivery]) -> None:
        run, node = self.run, self.node
        frame = run.plan.frames[node.index]
        assert frame is not None
        for values, envelopes, turns, loose in self._batches(admitted):
            if self.ended:
                strand_unhandled(run, node, values, envelopes, turns, loose)
            elif run.runtime.events.watches(run):
                run_frame_watched(run, node, frame, values, envelopes, turns, loose)
            else:
                frame(run, values, envelopes, turns, loose)

    def _pass_untouched(self, admitted: list[Delivery]) -> None:
        for values, envelopes, turns, loose in self._batches(admitted):
            if not self.ended:
                send(self.run, self.node, values, envelopes, turns, None, loose)

    def _batches(
        self, admitted: list[Delivery]
    ) -> Iterable[tuple[list[Any], list[Envelope], Turns, Loose | None]]:
        self.retire(admitted)
        given = [(each, *self._loose.pop(each.id, (each.payload, None))) for each in admitted]
        for _, group in itertools.groupby(given, lambda one: (one[0].turns, id(one[2]))):
            deliveries, values, (loose, *_) = zip(*group, strict=True)
            yield list(values), [each.envelope for each in deliveries], deliveries[0].turns, loose

    def emit_ready(self) -> None:
        super().emit_ready()
        run, index = self.run, self.node.index
        if not (self.ended or self._held or has_gate(run, self.node)):
            run.stations.pop(index, None)
