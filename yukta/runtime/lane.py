"""The station of a node that takes its messages one by one: inbox, slots, and ordered output."""

from collections import OrderedDict, deque
from time import perf_counter
from typing import TYPE_CHECKING

from yukta.definition.graph import GraphNode
from yukta.messages import Turns
from yukta.runtime.attempt import Attempt
from yukta.runtime.deliveries import Delivery, Output, Progress
from yukta.runtime.flow import drop, send_outputs
from yukta.runtime.scheduler import SLICE_SECONDS, Timer
from yukta.runtime.station import Station
from yukta.runtime.waits import abandon_wait
from yukta.status import Status
from yukta.values import Json

if TYPE_CHECKING:
    from yukta.runtime.run import Run

INBOX_SIZE, MAX_BATCH = 1000, 256


class Lane(Station):
    state: Json = None  # the node's `ctx.state`
    slots_used = 0
    batch_size = 16  # grows while the pure nodes downstream keep within a time slice
    last_activity = 0.0
    failure_times: tuple[float, ...] = ()
    has_waited = False
    _flush_scheduled = False

    def __init__(self, run: "Run", node: GraphNode) -> None:
        super().__init__(run, node)
        self.idle_timeout = node.idle_timeout
        self.inbox: deque[Delivery] = deque()
        self.active: OrderedDict[int, Delivery] = OrderedDict()  # begun, and not yet released
        self.attempts: dict[int, Attempt] = {}
        self.timers: dict[int, Timer] = {}
        self.held_back_by: list[Station] = []
        self._outbox: list[Output] = []
        self._outbox_turns: Turns = ()
        self._released: list[Delivery] = []

    def take(self, deliveries: list[Delivery]) -> bool:
        self.inbox.extend(deliveries)
        self.dispatch()
        if (buffer := self.node.policy.edge_buffer) is None:
            return len(self.inbox) >= INBOX_SIZE
        pop = self.inbox.popleft if buffer.overflow == "DROP_OLDEST" else self.inbox.pop
        if dropped := [pop() for _ in range(len(self.inbox) - buffer.size)]:
            self.run.tally(self.node, "bufferDropped", len(dropped))
            self.retire(dropped)
            for delivery in dropped:
                drop(self.run, self.node, [delivery.envelope], delivery.turns, self.node)
        return False

    def dispatch(self) -> None:
        """Begin as many waiting messages as there are slots and room for."""
        inbox, concurrency = self.inbox, self.node.concurrency
        while (
            inbox
            and self.slots_used < concurrency
            and not self.held_back_by
            and len(self.active) < concurrency + INBOX_SIZE
        ):
            delivery = inbox.popleft()
            delivery.progress = Progress()
            self.active[delivery.id] = delivery
            self.slots_used += 1
            self.attempt(delivery)
        if self._held_back and len(inbox) <= INBOX_SIZE // 2:
            self.let_feeders_go()

    def attempt(self, delivery: Delivery) -> None:
        Attempt(self, delivery).begin()

    def note_activity(self) -> None:
        self.last_activity = self.run.runtime.scheduler.monotonic()

    def has_room_for(self, delivery: Delivery) -> bool:
        """Whether a generator may go on."""
        return not self.held_back_by and len(delivery.progress.outputs) < MAX_BATCH

    def hold_back(self, station: Station) -> None:
        if station not in self.held_back_by:
            self.held_back_by.append(station)
            station.hold(self)

    def let_go(self, station: Station) -> None:
        self.held_back_by.remove(station)
        if not self.held_back_by:
            self.run.work(+1)  # or the run would look idle until the call
            self.run.runtime.scheduler.soon(self._go_on)

    def _go_on(self) -> None:
        if not self.ended:
            self.dispatch()
            self._resume_generators()
        self.run.work(-1)

    def _resume_generators(self) -> None:
        for attempt in list(self.attempts.values()):
            if attempt.stream is not None:
                attempt.stream.resume()

    def complete(self, delivery: Delivery) -> None:
        delivery.progress.done = True
        self.slots_used -= 1

    def release(self, delivery: Delivery) -> None:
        """Move to the outbox whatever *delivery*'s progress has made due."""
        if self.node.traits.ordered and next(iter(self.active)) != delivery.id:
            return
        while True:
            progress = delivery.progress
            if progress.outputs:
                if delivery.turns != self._outbox_turns:
                    self._send_outbox()
                    self._outbox_turns = delivery.turns
                self._outbox += progress.outputs
                progress.sent = progress.sent or 1
                progress.outputs = []
            if not progress.done:
                return
            del self.active[delivery.id]
            self._released.append(delivery)
            if not (self.active and self.node.traits.ordered):
                return
            delivery = next(iter(self.active.values()))
            attempt = self.attempts.get(delivery.id)
            if attempt is not None and attempt.stream is not None:
                self.run.runtime.scheduler.soon(attempt.stream.resume)

    def move_on(self) -> None:
        """After an attempt: begin the next, and pass output on now or as soon as that one waits."""
        began_more = bool(self.inbox) and self.slots_used < self.node.concurrency
        if not began_more or max(len(self._outbox), len(self._released)) >= self.batch_size:
            self.flush()
        if self.ended:
            return
        self.dispatch()
        if (self._outbox or self._released) and not self._flush_scheduled:
            self._flush_scheduled = True
            self.run.work(+1)
            self.run.runtime.scheduler.soon(self._flush_later)

    def _flush_later(self) -> None:
        self._flush_scheduled = False
        if not self.ended:
            self.flush()
        self.run.work(-1)

    def flush(self) -> None:
        size = len(self._outbox)
        self.hand_over()
        self.end_if_done()
        if size < self.batch_size:
            return self.run.advance(self)
        began = perf_counter()
        self.run.advance(self)
        pace = SLICE_SECONDS / max(perf_counter() - began, 1e-6)
        self.batch_size = max(1, min(int(size * pace), 2 * size, MAX_BATCH))
        return None

    def hand_over(self) -> None:
        """Queue the outbox for delivery, and retire the deliveries that it came from."""
        self._send_outbox()
        if released := self._released:
            self._released = []
            self.retire(released)
            if self.node.joined_edges and not self.node.splits:
                for delivery in released:
                    if not delivery.progress.sent:
                        drop(self.run, self.node, [delivery.envelope], delivery.turns, self.node)

    def _send_outbox(self) -> None:
        if outbox := self._outbox:
            self._outbox = []
            send_outputs(self.run, self.node, outbox, self._outbox_turns)

    def stop(self) -> None:
        """End the node, after passing on what it has made. Children see a normal end of input."""
        for attempt in list(self.attempts.values()):
            if attempt.stream is not None:
                attempt.stream.publish()
        self.run.end_node(self.node, Status.STOPPED)
        self.run.advance()

    def close(self) -> None:
        if not self.run.record.ended:
            self.hand_over()
        super().close()
        for attempt in list(self.attempts.values()):
            attempt.abandon()
        for delivery in self.active.values():
            if delivery.progress.parked is not None:
                abandon_wait(self, delivery)
