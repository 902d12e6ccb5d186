"""The station of a join, which pairs the messages that came from one origin."""

import itertools
from collections.abc import Iterable
from operator import itemgetter
from typing import TYPE_CHECKING

from yukta.definition.graph import Edge, GraphNode
from yukta.messages import Lineage, Message, Turns
from yukta.nodes import Joiner
from yukta.runtime.combining import Combining
from yukta.runtime.deliveries import Delivery, Output
from yukta.runtime.drops import drop
from yukta.runtime.flow import is_node_error
from yukta.values import Json

if TYPE_CHECKING:
    from yukta.runtime.run import Run

INCOMPLETE_PAIRS = "incompletePairs"


class Pairing(Combining):
    __slots__ = ("_given_up", "_joiner", "_last_parts", "_origins", "_ready", "_width")

    def __init__(self, run: "Run", node: GraphNode) -> None:
        super().__init__(run, node)
        assert isinstance(node.behaviour, Joiner)
        self._joiner, self._width = node.behaviour, len(node.in_edges)
        self._origins: dict[tuple[Lineage, Turns], dict[int, Delivery]] = {}
        self._ready: set[tuple[Lineage, Turns]] = set()
        self._given_up: set[int] = set()  # edges on which nothing more will come
        self._last_parts: tuple[int, ...] = ()  # at the gate, from parents that have given up

    def handle(self, deliveries: list[Delivery]) -> None:
        if self.run.runtime.events.per_message:
            self.report_started(deliveries)
        for delivery in deliveries:
            origin = delivery.envelope.lineage, delivery.turns
            if (parts := self._origins.get(origin)) is None:
                parts = self._origins[origin] = {}
            parts[delivery.edge] = delivery
            if delivery.id in self._last_parts:
                self._give_up(delivery.edge)
            elif len(parts) == self._width or self._given_up:
                self._check(origin)

    def _check(self, origin: tuple[Lineage, Turns]) -> None:
        if len(self._origins[origin].keys() | self._given_up) == self._width:
            if not self._ready:
                self.look_at_gate()
            self._ready.add(origin)

    def parent_gave_up(self, edge: Edge) -> None:
        if last := next((d for d in reversed(self._held) if d.edge == edge.position), None):
            self._last_parts += (last.id,)
        else:
            self._give_up(edge.position)

    def _give_up(self, position: int) -> None:
        self._given_up.add(position)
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
            except BaseException as error:
                if not is_node_error(error):
                    raise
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
            outputs = self.outputs_of(self._joiner.combine(parts), like, arrivals.values())
        else:  # the message never set out for this join
            drop(self.run, self.node, [first.envelope], first.turns, droppers[0])
        if len(arrivals) < self._width:
            self.run.tally(self.node, INCOMPLETE_PAIRS)
        self.retire(list(self._origins.pop(origin).values()))
        return outputs

    def finish_input(self) -> None:
        # What is left lacks the part of a node further up that failed or was stopped.
        self._ready = set(self._origins)
        self._pair_ready()
