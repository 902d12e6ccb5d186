"""The station of a node that takes its messages one by one: inbox, slots, and ordered output."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from time import perf_counter
from typing import TYPE_CHECKING

from yukta.definition.graph import GraphNode
from yukta.journal import RunRecord
from yukta.messages import Turns
from yukta.nodes import DEFAULT_PORT
from yukta.runtime.attempt import Attempt
from yukta.runtime.caller import Caller
from yukta.runtime.deliveries import Delivery, Output, Progress
from yukta.runtime.drops import drop
from yukta.runtime.gates import admits, clocks_are_held, is_halted, spend_step
from yukta.runtime.scheduler import SLICE_SECONDS
from yukta.runtime.station import Station
from yukta.runtime.waits import abandon_wait, wait_again
from yukta.status import Status

if TYPE_CHECKING:
    from yukta.journal.entries import Journal
    from yukta.runtime.run import Run

MAX_BATCH = 256
# A deque weighs more than the rest of a lane, and most lanes only ever see one message.
_NO_INBOX: deque[Delivery] = deque(maxlen=0)


class _Outbox:
    """Output that waits for more to make a batch with, but never while its lane waits."""

    __slots__ = ("done", "flush_scheduled", "outputs", "turns")

    def __init__(self) -> None:
        self.outputs: list[Output] = []
        self.turns: Turns = ()
        self.done: list[Delivery] = []  # these stay open until their output has left
        self.flush_scheduled = False


class Lane(Station):
    __slots__ = (
        "_halted", "_outbox", "_stepped", "active", "attempts", "batch_size", "caller",
        "clocks_held_at", "heartbeat_at", "held_back_by", "idle_timeout", "inbox", "interruptions",
        "last_activity", "slots_used",
    )  # fmt: skip

    def __init__(self, run: "Run", node: GraphNode, caller: Caller) -> None:
        Station.__init__(self, run, node)
        self.caller, self.idle_timeout = caller, node.idle_timeout
        self.inbox = _NO_INBOX
        self.active: dict[int, Delivery] = {}  # begun and not yet released, the oldest first
        self.attempts: dict[int, Attempt] = {}
        self.held_back_by: Sequence[Station | Journal] = ()
        self.slots_used, self.last_activity = 0, 0.0
        self.batch_size = 16  # grows while the pure nodes downstream keep within a time slice
        self._outbox: _Outbox | None = None
        self._halted: tuple[Delivery, ...] = ()  # due for an attempt, and paused
        self._stepped: tuple[int, ...] = ()  # those whose progress is marked so
        self.interruptions: dict[int, int] | None = None  # how many, by delivery
        self.heartbeat_at: float | None = None
        self.clocks_held_at: float | None = None
        if run.gated:
            self.hold_clocks(clocks_are_held(run, node))

    def take(self, deliveries: list[Delivery]) -> bool:
        if self.inbox is _NO_INBOX:
            if len(deliveries) == 1 and not (
                self.active or self.slots_used or self.held_back_by or self.run.gated
            ):
                self._activate(deliveries[0])
                return False
            self.inbox = deque()
        self.inbox.extend(deliveries)
        self.dispatch()
        if (buffer := self.node.policy.edge_buffer) is None:
            return self.is_full(len(self.inbox), deliveries)
        pop = self.inbox.popleft if buffer.overflow == "DROP_OLDEST" else self.inbox.pop
        if dropped := [pop() for _ in range(len(self.inbox) - buffer.size)]:
            self.run.tally(self.node, "bufferDropped", len(dropped))
            self.retire(dropped)
            for delivery in dropped:
                drop(self.run, self.node, [delivery.envelope], delivery.turns, self.node)
        return False

    def adopt(self, deliveries: list[Delivery], children: Mapping[str, RunRecord]) -> None:
        begun = [delivery for delivery in deliveries if delivery.progress.begun]
        self.active = {delivery.id: delivery for delivery in begun}
        self.slots_used = sum(not delivery.progress.done for delivery in begun)
        self.open += len(begun)
        self.run.open += len(begun)
        if stepped := tuple(delivery.id for delivery in begun if delivery.progress.stepped):
            self._stepped = stepped
            self.hold_clocks(clocks_are_held(self.run, self.node))
        for delivery in begun:
            if delivery.progress.parked is not None:
                wait_again(self, delivery, children)
            elif not delivery.progress.done:
                self.begin(delivery)
        super().adopt([d for d in deliveries if not d.progress.begun], children)

    def deliveries(self) -> Iterable[Delivery]:
        return (*self.active.values(), *self.inbox)

    def forget_deliveries(self) -> None:
        self.active.clear()
        self.inbox.clear()

    def dispatch(self) -> None:
        """Begin as many waiting messages as there are slots and room for."""
        inbox, concurrency = self.inbox, self.node.concurrency
        while (
            inbox
            and self.slots_used < concurrency
            and not self.held_back_by
            and len(self.active) < concurrency + self.capacity
        ):
            if not self.run.gated:
                self._activate(inbox.popleft())
            elif not admits(self.run, self.node, inbox[0]):
                break
            elif self.run.memory(self.node).skipping:
                self._pass_untouched(inbox.popleft())
            else:
                self._activate(inbox.popleft(), self.run.memory(self.node).stepping)
        if self._feeders and len(inbox) <= self.capacity // 2:
            self.let_feeders_go()

    def _activate(self, delivery: Delivery, by_step: bool = False) -> None:
        delivery.progress = Progress(True)
        if by_step:
            self._note_step(delivery)
        self.active[delivery.id] = delivery
        self.slots_used += 1
        Attempt(self, delivery)

    def begin(self, delivery: Delivery) -> None:
        """Attempt a delivery that already has its slot."""
        if self.run.gated and self._is_halted(delivery) and not self._step(delivery):
            self._halted = (*self._halted, delivery)
            if self.run.journal is not None:
                self.run.journal.progressed(delivery)
        else:
            Attempt(self, delivery)

    def _is_halted(self, delivery: Delivery) -> bool:
        return is_halted(self.run, self.node) and delivery.id not in self._stepped

    def _step(self, delivery: Delivery) -> bool:
        """Spend a step, if there is one, on a message that a pause has halted in the node."""
        if spent := spend_step(self.run, self.node):
            self._note_step(delivery)
        return spent

    def _note_step(self, delivery: Delivery) -> None:
        self._stepped = (*(id for id in self._stepped if id in self.active), delivery.id)
        self._mark_stepped(delivery, True)
        self.hold_clocks(True)

    def _mark_stepped(self, delivery: Delivery, stepped: bool) -> None:
        delivery.progress.stepped = stepped
        if self.run.journal is not None:
            self.run.journal.progressed(delivery)

    def _pass_untouched(self, delivery: Delivery) -> None:
        output = DEFAULT_PORT, delivery.payload, delivery.envelope
        delivery.progress = Progress(True, outputs=[output], done=True)
        self.active[delivery.id] = delivery
        self._flush_soon(self.release(delivery))

    def look_at_gate(self) -> None:
        halted, self._halted = self._halted, ()
        for delivery in halted:
            self.begin(delivery)
        for attempt in list(self.attempts.values()):
            if attempt.stream is not None and self._is_halted(attempt.delivery):
                self._step(attempt.delivery)
        self.dispatch()
        self.run.work(+1)
        self.run.runtime.scheduler.soon(self._go_on)

    def end_if_stopping(self) -> None:
        if not (self.ended or self.active) and self.run.memory(self.node).stopping:
            self.run.end_node(self.node, Status.STOPPED)
            self.run.advance()

    def waiting(self) -> Sequence[Delivery]:
        return self._halted or self.inbox

    def hold_clocks(self, held: bool) -> None:
        super().hold_clocks(held)
        if not self.run.memory(self.node).stepping:
            for id in self.active.keys() & self._stepped:
                self._mark_stepped(self.active[id], False)
            self._stepped = ()
        # Step mode holds the deadline, but a call that a step began can time out.
        held = held and is_halted(self.run, self.node) and not self._stepped
        now, since = self.run.runtime.scheduler.monotonic(), self.clocks_held_at
        if held == (since is not None):
            return
        self.clocks_held_at = now if held else None
        pause = 0 if since is None else now - since
        self.last_activity = min(self.last_activity + pause, now)
        for attempt in list(self.attempts.values()):
            attempt.move_clocks(pause)

    def note_activity(self) -> None:
        self.last_activity = self.run.runtime.scheduler.monotonic()

    def has_room_for(self, delivery: Delivery) -> bool:
        """Whether a generator may go on."""
        if self.run.gated and self._is_halted(delivery):
            return False
        return not self.held_back_by and len(delivery.progress.outputs) < MAX_BATCH

    def hold_back(self, station: "Station | Journal") -> None:
        if station not in self.held_back_by:
            self.held_back_by = (*self.held_back_by, station)
            station.hold(self)

    def let_go(self, station: "Station | Journal") -> None:
        self.held_back_by = [other for other in self.held_back_by if other is not station]
        if not self.held_back_by:
            self.run.work(+1)  # or the run would look idle until the call
            self.run.runtime.scheduler.soon(self._go_on)

    def _go_on(self) -> None:
        if not self.ended:
            self.dispatch()
            self._resume_generators()
            self.end_if_stopping()
        self.run.work(-1)

    def _resume_generators(self) -> None:
        for attempt in list(self.attempts.values()):
            if attempt.stream is not None:
                attempt.stream.resume()

    def complete(self, delivery: Delivery, outputs: Sequence[Output]) -> None:
        progress = delivery.progress
        progress.outputs = [*progress.outputs, *outputs] if progress.outputs else outputs
        progress.done = True
        self.slots_used -= 1

    def is_due(self, delivery: Delivery) -> bool:
        """Whether its output may leave, because no earlier delivery's has to come first."""
        return not self.node.traits.ordered or next(iter(self.active)) == delivery.id

    def release(self, delivery: Delivery) -> _Outbox:
        """Move to the outbox whatever *delivery*'s progress has made due."""
        if (outbox := self._outbox) is None:
            outbox = self._outbox = _Outbox()
        active = self.active
        if (journal := self.run.journal) is not None:
            journal.progressed(delivery)
            journal.has_unsent(self)
        if len(active) > 1 and not self.is_due(delivery):
            return outbox
        while True:
            progress = delivery.progress
            if progress.outputs:
                if delivery.turns != outbox.turns:
                    self.hand_over()
                    outbox.turns = delivery.turns
                outbox.outputs += progress.outputs
                progress.sent, progress.outputs = progress.sent or 1, ()
            if not progress.done:
                return outbox
            del active[delivery.id]
            outbox.done.append(delivery)
            if not (active and self.node.traits.ordered):
                return outbox
            delivery = next(iter(active.values()))
            attempt = self.attempts.get(delivery.id)
            if attempt is not None and attempt.stream is not None:
                self.run.runtime.scheduler.soon(attempt.stream.resume)

    def move_on(self, delivery: Delivery) -> None:
        """After an attempt: begin the next, and pass output on now or as soon as that one waits."""
        progress = delivery.progress
        if self.open == 1 and self._outbox is None and progress.done and progress.outputs:
            # A lone message has nothing to be batched with.
            del self.active[delivery.id]
            self.retire((delivery,))
            self.send(progress.outputs, delivery.turns)
            if self.input_ended:
                self.run.end_node(self.node)
            return self.run.advance_with_siblings(self)
        outbox = self.release(delivery)
        if not self.inbox or self.slots_used >= self.node.concurrency:
            return self.flush()
        if self.run.pending or max(len(outbox.outputs), len(outbox.done)) >= self.batch_size:
            self.flush()  # which keeps the outbox, since the inbox is not empty
        if not self.ended:
            self.dispatch()
            self._flush_soon(outbox)
        return None

    def _flush_soon(self, outbox: _Outbox) -> None:
        if (outbox.outputs or outbox.done) and not outbox.flush_scheduled:
            outbox.flush_scheduled = True
            self.run.work(+1)
            self.run.runtime.scheduler.soon(self._flush_later, outbox)

    def _flush_later(self, outbox: _Outbox) -> None:
        outbox.flush_scheduled = False
        if not self.ended:
            self.flush()
        if not self.ended and self.inbox:  # skipped messages may have filled the window
            self.dispatch()
        self.run.work(-1)

    def flush(self, already_sent: int = 0) -> None:
        size = already_sent + (len(self._outbox.outputs) if self._outbox else 0)
        self.hand_over()
        if size and self.run.journal is not None:
            self.run.journal.pace(self, size)
        if not (self.attempts or self.inbox):
            self._outbox, self.attempts = None, {}  # a dict that was used is thrice the size
        if self.input_ended and not self.open:
            self.run.end_node(self.node)
        if size < self.batch_size:
            return self.run.advance(self)
        began = perf_counter()
        self.run.advance(self)
        pace = SLICE_SECONDS / max(perf_counter() - began, 1e-6)
        self.batch_size = max(1, min(int(size * pace), 2 * size, MAX_BATCH))
        return None

    def hand_over(self) -> None:
        """Queue the outbox for delivery, and retire the deliveries that it came from."""
        if (outbox := self._outbox) is None:
            return
        outputs, done, outbox.outputs, outbox.done = outbox.outputs, outbox.done, [], []
        self.retire(done)
        self.send(outputs, outbox.turns)
        if self.node.joined_edges and not self.node.splits:
            for delivery in done:
                if not delivery.progress.sent:
                    drop(self.run, self.node, [delivery.envelope], delivery.turns, self.node)

    def publish_streams(self) -> None:
        for attempt in list(self.attempts.values()):
            if attempt.stream is not None:
                attempt.stream.publish()

    def stop_beginning(self) -> None:
        """The engine is closing: generators halt at their next item, and nothing new begins."""
        self.held_back_by = (*self.held_back_by, self)

    def leave(self) -> None:
        """The engine closes without waiting any longer. What is open stays so in the journal."""
        if self.run.working:
            self.run.touch()  # for the time that it has worked
        for attempt in list(self.attempts.values()):
            attempt.abandon()

    def close(self) -> None:
        self.hand_over()
        Station.close(self)
        for attempt in list(self.attempts.values()):
            attempt.abandon()
        for delivery in self.active.values():
            if delivery.progress.parked is not None:
                abandon_wait(self, delivery)
