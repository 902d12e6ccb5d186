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


class Station:
    """On its own, it stands for a node that has ended and takes nothing more."""

    ended = False
    input_ended = False
    open = 0  # deliveries that are not done
    _deadline: Timer | None = None
    _held_back: "Sequence[Lane]" = ()

    def __init__(self, run: "Run", node: GraphNode) -> None:
        self.run, self.node, self.place = run, node, Place(run, node)
        if node.policy.deadline_ms:
            seconds = node.policy.deadline_ms / 1000
            self._deadline = run.runtime.scheduler.later(seconds, self._miss_deadline, seconds)

    def receive(
        self, edge: Edge, payloads: Sequence[Json], envelopes: Sequence[Envelope], turns: Turns
    ) -> bool:
        """Take a batch. True asks the feeder to hold back until `let_feeders_go`."""
        if self.ended or not payloads:
            return False
        first, position = self.run.count_deliveries(self, len(payloads)), edge.position
        return self.take(
            [
                Delivery(first + offset, position, payload, envelopes[offset], turns, NOT_BEGUN)
                for offset, payload in enumerate(payloads)
            ]
        )

    def take(self, deliveries: list[Delivery]) -> bool:
        return False

    def miss(self, edge: Edge, envelopes: Sequence[Envelope], turns: Turns, by: GraphNode) -> None:
        """Hear that these messages were dropped on their way to *edge*."""

    def emit_ready(self) -> None:
        """Called, if `run.ready_stations` lists it, once no batch is pending."""

    def retire(self, deliveries: Sequence[Delivery]) -> None:
        """These are done. Their output must be sent in the same step."""
        self.open -= len(deliveries)
        self.run.open -= len(deliveries)

    def end_input(self) -> None:
        self.input_ended = True
        self.end_if_done()

    def end_if_done(self) -> None:
        if self.input_ended and not self.open:
            self.run.end_node(self.node)

    def close(self) -> None:
        """Stop all work. Deliveries that are not done stay as they are."""
        self.ended = True
        self.run.open -= self.open
        if self._deadline is not None:
            self._deadline.cancel()
        self.let_feeders_go()

    def hold(self, feeder: "Lane") -> None:
        self._held_back = [*self._held_back, feeder]

    def let_feeders_go(self) -> None:
        feeders, self._held_back = self._held_back, ()
        for feeder in feeders:
            feeder.let_go(self)

    def message(self, delivery: Delivery) -> Message:
        return Message(delivery.payload, delivery.envelope, delivery.turns, self.place)

    def messages(self, deliveries: Iterable[Delivery]) -> list[Message]:
        return [Message(d.payload, d.envelope, d.turns, self.place) for d in deliveries]

    def _miss_deadline(self, seconds: float) -> None:
        self.time_out(f"the node missed its deadline of {seconds:g} s")

    def time_out(self, reason: str) -> None:
        self.run.fail_node(self.node, TimeoutError(reason), Status.TIMED_OUT)
        self.run.advance()
