"""Where messages wait. A run has a station for each node that has had to hold one."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from yukta.definition.graph import Edge, GraphNode
from yukta.messages import Envelope, Message, Turns
from yukta.runtime.context import Place
from yukta.runtime.deliveries import NOT_BEGUN, Delivery
from yukta.runtime.scheduler import Timer
from yukta.status import Status
from yukta.values import Json

if TYPE_CHECKING:
    from yukta.runtime.lane import Lane
    from yukta.runtime.run import Run


class Station(Place):
    """On its own, it stands for a node that has ended and takes nothing more."""

    __slots__ = ("_deadline", "_feeders", "ended", "input_ended", "open")

    def __init__(self, run: "Run", node: GraphNode) -> None:
        self.run, self.node = run, node
        self.ended = self.input_ended = False
        self.open = 0  # deliveries that are not done
        self._feeders: tuple[Lane, ...] = ()  # those that it holds back
        self._deadline: Timer | None = None
        if node.policy.deadline_ms:
            seconds = node.policy.deadline_ms / 1000
            self._deadline = run.runtime.scheduler.later(seconds, self._miss_deadline, seconds)

    def receive(
        self,
        edge: Edge,
        payloads: Sequence[Json],
        envelopes: Sequence[Envelope],
        turns: Turns,
        dropped_by: int | None = None,
    ) -> bool:
        """Take a batch. True asks the feeder to hold back until `let_feeders_go`."""
        if self.ended:
            return False
        run, deliveries, position = self.run, [], edge.position
        id = run.last_delivery
        for offset, payload in enumerate(payloads):
            id += 1
            envelope = envelopes[offset]
            deliveries.append(
                Delivery(id, position, payload, envelope, turns, NOT_BEGUN, dropped_by)
            )
        run.last_delivery = id
        run.open += len(deliveries)
        self.open += len(deliveries)
        return self.take(deliveries)

    def take(self, deliveries: list[Delivery]) -> bool:
        return False

    def emit_ready(self) -> None:
        """Called, if `run.ready_stations` lists it, once no batch is pending."""

    def retire(self, deliveries: Sequence[Delivery]) -> None:
        """These are done. Their output must be sent in the same step."""
        self.open -= len(deliveries)
        self.run.open -= len(deliveries)

    def end_input(self) -> None:
        self.input_ended = True
        if not self.open:
            self.run.end_node(self.node)

    def close(self) -> None:
        """Stop all work. Deliveries that are not done stay as they are."""
        self.ended = True
        self.run.open -= self.open
        if self._deadline is not None:
            self._deadline.cancel()
        if self._feeders:
            self.let_feeders_go()

    def hold(self, feeder: "Lane") -> None:
        self._feeders = (*self._feeders, feeder)

    def let_feeders_go(self) -> None:
        feeders, self._feeders = self._feeders, ()
        for feeder in feeders:
            feeder.let_go(self)

    def message(self, delivery: Delivery) -> Message:
        return Message(delivery.payload, delivery.envelope, delivery.turns, self)

    def messages(self, deliveries: Iterable[Delivery]) -> list[Message]:
        return [Message(d.payload, d.envelope, d.turns, self) for d in deliveries]

    def _miss_deadline(self, seconds: float) -> None:
        self.time_out(f"the node missed its deadline of {seconds:g} s")

    def time_out(self, reason: str) -> None:
        self.run.fail_node(self.node, TimeoutError(reason), Status.TIMED_OUT)
        self.run.advance()
