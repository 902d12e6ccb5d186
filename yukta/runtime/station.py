"""Where messages wait. A run has a station for each node that has had to hold one."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from yukta.definition.graph import Edge, GraphNode
from yukta.journal.records import INCOMPLETE, RunRecord
from yukta.messages import Envelope, Message, Turns
from yukta.runtime.context import Place
from yukta.runtime.deliveries import NOT_BEGUN, Delivery, Output
from yukta.runtime.flow import Loose, seal_batch, send_outputs, strand, strand_unhandled
from yukta.runtime.gates import clocks_are_held
from yukta.runtime.outputs_kept import BUFFERED_MESSAGES, BYTES_LIKE_A_MESSAGE, Sent, store_outputs
from yukta.runtime.scheduler import Timer
from yukta.status import Status
from yukta.values import Json, encode

if TYPE_CHECKING:
    from yukta.runtime.lane import Lane
    from yukta.runtime.run import Run

_INBOX_SIZE, _INBOX_BYTES, _SMALLEST_INBOX = 1000, 64 << 20, 8


class Station(Place):
    """On its own, it stands for a node that has ended and takes nothing more."""

    __slots__ = ("_deadline", "_feeders", "capacity", "ended", "feeder", "input_ended", "open")

    is_muted = False  # in a replay, the record speaks for the node

    def __init__(self, run: "Run", node: GraphNode) -> None:
        self.run, self.node = run, node
        self.ended = self.input_ended = False
        self.open = 0  # deliveries that are not done
        self.capacity = _INBOX_SIZE  # fewer, while its messages are large
        self._feeders: tuple[Lane, ...] = ()  # those that it holds back
        self.feeder: Lane | None = None  # of a collector: the latest
        self._deadline: Timer | None = None
        if node.policy.deadline_ms:
            Station.hold_clocks(self, clocks_are_held(run, node))

    def hold_clocks(self, held: bool) -> None:
        """Stop the node's clocks, or let them go on from where they stood."""
        run, node = self.run, self.node
        if not node.policy.deadline_ms or self.ended:
            return
        seconds, now, memory = (
            node.policy.deadline_ms / 1000,
            run.runtime.clock.now(),
            run.memory(node),
        )
        due = memory.deadline_at or run.record.began.get(node.index, now) + seconds
        left = due - now if memory.deadline_left is None else memory.deadline_left
        if self._deadline is not None:
            self._deadline.cancel()
        if held:
            run.remember(node, deadline_left=left)
            return
        if memory.deadline_left is not None:
            run.remember(node, deadline_left=None, deadline_at=now + left)
        self._deadline = run.runtime.scheduler.later(left, self._miss_deadline, seconds)

    def look_at_gate(self) -> None:
        """Its gate has changed. The caller advances the run."""

    def waiting(self) -> Sequence[Delivery]:
        """Those that have not entered the node yet, the next one first."""
        return ()

    def receive(
        self,
        edge: Edge,
        payloads: Sequence[Json],
        envelopes: Sequence[Envelope],
        turns: Turns,
        dropped_by: int | None = None,
    ) -> bool:
        """Take a batch. True asks the feeder to hold back until `let_feeders_go`."""
        run, deliveries, position = self.run, [], edge.position
        if self.ended:
            strand(run, self.node, payloads, envelopes, turns, position, dropped_by)
            return False
        id = run.record.last_delivery
        for offset, payload in enumerate(payloads):
            id += 1
            envelope = envelopes[offset]
            deliveries.append(
                Delivery(id, position, payload, envelope, turns, NOT_BEGUN, dropped_by)
            )
        run.record.last_delivery = id
        if run.journal is not None:
            run.journal.opened(self.node.index, deliveries)
        run.open += len(deliveries)
        self.open += len(deliveries)
        return self.take(deliveries)

    def receive_loose(
        self,
        edge: Edge,
        values: Sequence[Any],
        envelopes: Sequence[Envelope],
        turns: Turns,
        loose: Loose,
    ) -> bool:
        if self.ended:
            strand_unhandled(self.run, self.node, values, envelopes, turns, loose)
            return False
        return self.receive(edge, seal_batch(self.run, loose, values, envelopes), envelopes, turns)

    def adopt(self, deliveries: list[Delivery], children: Mapping[str, RunRecord]) -> None:
        """Take deliveries back from a journal. *children* are the runs that they may wait for."""
        self.run.open += len(deliveries)
        self.open += len(deliveries)
        self.take(deliveries)

    def take(self, deliveries: list[Delivery]) -> bool:
        return False

    def is_full(self, waiting: int, arrived: list[Delivery]) -> bool:
        """Fit the capacity to the mean size of the *waiting* messages, of which some *arrived*."""
        if waiting < _SMALLEST_INBOX:
            return False
        newest = [delivery.payload for delivery in arrived[-waiting:]]
        weight = len(encode(newest)) + (waiting - len(newest)) * _INBOX_BYTES / self.capacity
        fitting = math.ceil(waiting * _INBOX_BYTES / weight)
        self.capacity = max(_SMALLEST_INBOX, min(fitting, _INBOX_SIZE))
        return waiting >= self.capacity

    def deliveries(self) -> Iterable[Delivery]:
        """Those that are not done."""
        return ()

    def forget_deliveries(self) -> None:
        """Free them, whoever may still refer to this station."""

    def hand_over(self) -> None:
        """Queue any output that is waiting to make a batch."""

    def parent_gave_up(self, edge: Edge) -> None:
        """Hear that the source of *edge* has ended, perhaps without handling every message."""

    def send(self, outputs: Sequence[Output], turns: Turns) -> None:
        if outputs:
            self.note_sent(Sent(self.node.index, turns, outputs), len(outputs))
            send_outputs(self.run, self.node, outputs, turns)

    def note_sent(self, batch: Sent, count: int) -> None:
        run = self.run
        if run.record.recorded.get(batch.node, INCOMPLETE) != INCOMPLETE and self.node.out_edges:
            run.sent.append(batch)
            run.sent_count += count
            # Output is sent soon after it is sealed, so this is a free guess at its size.
            if (codec := run.runtime.codec).bulk:
                run.sent_count += codec.bulk // BYTES_LIKE_A_MESSAGE
                codec.bulk = 0
            if run.sent_count >= BUFFERED_MESSAGES:
                store_outputs(run)

    def emit_ready(self) -> None:
        """Called, if `run.ready_stations` lists it, once no batch is pending."""

    def retire(self, deliveries: Sequence[Delivery]) -> None:
        """These are done. Their output must be sent in the same step."""
        self.open -= len(deliveries)
        self.run.open -= len(deliveries)
        if self.run.journal is not None:
            self.run.journal.closed(deliveries)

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
