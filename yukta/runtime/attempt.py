"""One try at one message: calling the node in the right way, under its clocks."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import trio
from msgspec.structs import replace

from yukta import events
from yukta.control.compensation import note_done
from yukta.errors import BadInput
from yukta.expressions import Interpolated
from yukta.nodes import DEFAULT_PORT
from yukta.outcomes import Wait
from yukta.runtime.asyncio_host import wrong_loop_error
from yukta.runtime.context import Context
from yukta.runtime.deliveries import Delivery
from yukta.runtime.failures import handle_failure
from yukta.runtime.flow import NODE_ERRORS, is_node_error
from yukta.runtime.outputs import shape_all
from yukta.runtime.scheduler import Timer
from yukta.runtime.streams import Stream
from yukta.runtime.throttle import Throttle
from yukta.runtime.waits import park
from yukta.runtime.watched import report
from yukta.values import JSON_TYPES, Json

if TYPE_CHECKING:
    from yukta.runtime.lane import Lane

Result = TypeVar("Result")


class Attempt:
    """Making one begins it."""

    __slots__ = (
        "_abandoned", "_awaited_by_undo", "_concluded", "_ctx", "_error", "_launched", "_outcome",
        "_queued", "_returned", "_scope", "_since", "_suspended", "_throttle", "_timer",
        "after_thread", "cancelled", "delivery", "lane", "number", "stream", "thread_running",
    )  # fmt: skip

    def __init__(self, lane: "Lane", delivery: Delivery) -> None:
        self.lane, self.delivery, self.number = lane, delivery, delivery.progress.attempt
        self.cancelled = self.thread_running = False
        self._launched = self._concluded = self._abandoned = self._suspended = False
        self.stream: Stream | None = None
        self.after_thread: Callable[[], None] | None = None
        self._ctx: Context | None = None
        self._outcome: Any = None
        self._error: BaseException | None = None
        self._scope: trio.CancelScope | None = None
        self._timer: Timer | None = None
        self._throttle: Throttle | None = None
        self._returned = self._awaited_by_undo = self._queued = False
        run, caller = lane.run, lane.caller
        if (journal := run.journal) is not None and (caller.throttled or run.runtime.closing):
            journal.progressed(delivery)
            if run.runtime.closing:
                return  # it begins at the next open
        lane.attempts[delivery.id] = self
        run.work(+1)
        # Merely passing on the end of a wait is no new call.
        if caller.throttled and not (caller.at_once and delivery.progress.wake):
            self._throttle = run.runtime.throttle_for(run.plan, lane.node)
            self._throttle.enter(self)
        elif journal is None:
            self._submit()
        else:
            self.launch()

    @property
    def ctx(self) -> Context:
        if (ctx := self._ctx) is None:
            lane, delivery = self.lane, self.delivery
            ctx = self._ctx = Context(lane, self)
            ctx.message, ctx.wake = lane.message(delivery), delivery.progress.wake
            if ctx.wake is not None and delivery.notes:
                ctx.wake = replace(ctx.wake, notes=delivery.notes)
            if lane.node.policy.counts_attempts:
                metadata = delivery.envelope.metadata | {"attempt": self.number}
                ctx.message = ctx.message.replace(metadata=metadata)
        return ctx

    @property
    def saved_state(self) -> Json:
        run, node = self.lane.run, self.lane.node
        return self.delivery.progress.state if node.style.streams else run.memory(node).state

    @property
    def is_working(self) -> bool:
        return self._launched and not self._suspended

    @property
    def _goes_on(self) -> bool:
        """Whether it is the same try as before a wait, rather than a new one."""
        wake = self.delivery.progress.wake
        return wake is not None and not (wake.checkpoint and self.number > 1)

    @property
    def is_away(self) -> bool:
        """Whether its call is in a thread or on asyncio."""
        node = self.lane.node
        return self.thread_running or (node.style.awaits and node.traits.runtime == "asyncio")

    def launch(self) -> None:
        runtime = self.lane.run.runtime
        if (committer := runtime.committer) is not None:
            if runtime.closing:  # it has just come out of a throttle's queue
                return None
            self._launched = True
            self._mark_running(True)
            # An effect happens only for a stored delivery, and after the one before is stored.
            if self.lane.caller.has_effects or self.delivery.progress.deaths:
                return committer.after(self._submit)
        return self._submit()

    def _mark_running(self, running: bool) -> None:
        if (journal := self.lane.run.journal) is not None:
            self.delivery.progress.running = running
            journal.progressed(self.delivery)

    def _submit(self) -> None:
        self._launched, lane = True, self.lane
        runtime = lane.run.runtime
        if runtime.events.per_message and not (self._goes_on or self.cancelled):
            facts = {"attempt": self.number, "payload": self.delivery.payload}
            report(events.WorkStarted, lane.run, lane.node, self.delivery, **facts)
        if lane.caller.at_once:
            runtime.scheduler.soon(self._perform_at_once)
        else:
            runtime.workers.submit(self)

    def _perform_at_once(self) -> None:
        if not self.cancelled:
            try:
                self._outcome = self.lane.run.context.copy().run(self.lane.caller.call, self)
                self._returned = True
            except BaseException as error:
                if not is_node_error(error):
                    raise
                self._error = error
        self.conclude()

    async def perform(self, scope: trio.CancelScope) -> None:
        """Call the node. Cancelling the attempt cancels *scope*, which the caller has entered."""
        if self.cancelled:
            return
        lane, style, self._scope = self.lane, self.lane.node.style, scope
        try:
            if lane.caller.timed:
                self.restart_clocks()
            if style.streams:
                self.stream = Stream(self)
                self._outcome, self._returned = await self.stream.run(), True
                return
            if style.awaits:
                self._outcome, self._returned = await lane.caller.call(self), True
            else:
                await self.in_thread(self._call_in_thread)
                if inspect.iscoroutine(later := self._outcome):  # as from `lambda x: fetch(x)`
                    self._returned = False
                    self._outcome = await self.ctx._on_loop_of(lane.node.traits, lambda: later)
                    self._returned = True
            self._error = None  # it got there, if only just
        except BaseException as error:
            if not is_node_error(error):
                raise
            if self._error is None:
                awaits = style.awaits or inspect.iscoroutine(self._outcome)
                self._error = wrong_loop_error(error, lane.node.traits.runtime) if awaits else error
        finally:
            self._scope = None

    def _call_in_thread(self) -> None:
        # Kept on the attempt, because a late success is work to undo.
        self._outcome, self._returned = self.lane.caller.call(self), True

    async def in_thread(self, function: Callable[[], Result]) -> Result:
        """If cancelled, the thread goes on and keeps the attempt's slot until it returns."""
        limiter = cast(trio.CapacityLimiter, self)
        if not self.lane.node.style.streams:
            function = functools.partial(self.lane.run.runtime.threads.call_holding, function)
        boxed = await trio.to_thread.run_sync(
            lambda: [function()], abandon_on_cancel=True, limiter=limiter, thread_name="yukta node"
        )
        return boxed[0]

    # As trio's limiter, the attempt learns when its thread really starts and returns.
    async def acquire_on_behalf_of(self, borrower: object) -> None:
        threads = self.lane.run.runtime.threads
        # A held-back generator would keep its share from the very nodes that it waits for.
        if not (self.lane.node.style.streams or threads.take_if_free()):
            self._stop_clocks()
            await threads.take_in_turn()
            if self.lane.caller.timed:
                self.restart_clocks()
        self.thread_running = True

    def release_on_behalf_of(self, borrower: object) -> None:
        runtime = self.lane.run.runtime
        if not self.lane.node.style.streams:
            runtime.threads.give_back()
        self.thread_running = False
        if self._concluded and not runtime.closed:
            runtime.scheduler.soon(self._give_slot_back)

    def _give_slot_back(self) -> None:
        lane = self.lane
        if self._awaited_by_undo:
            self._note_work_to_undo()
            lane.run.unwound()
        if not (lane.ended or self._abandoned):
            lane.slots_used -= 1
            if self.after_thread is not None:
                self.after_thread()
            lane.dispatch()
        self._leave()

    def restart_clocks(self) -> None:
        """Time the call, or a generator's next item, from now."""
        lane = self.lane
        if isinstance(lane.idle_timeout, Interpolated):
            lane.idle_timeout = _seconds(lane.idle_timeout.resolve(self.ctx))
        self._since = lane.last_activity = lane.run.runtime.scheduler.monotonic()
        if self._timer is None and lane.clocks_held_at is None:
            self._watch()

    def mark_queued(self, queued: bool) -> None:
        """No clock counts the wait for a remote worker, as none counts that for a thread."""
        self._queued = queued
        if not (queued or self.cancelled) and self.lane.caller.timed:
            self.restart_clocks()

    def note_late_return(self, outcome: Any) -> None:
        """A worker got to the end although it was cancelled, which is work to undo."""
        self._outcome, self._returned = outcome, True

    def move_clocks(self, paused_for: float) -> None:
        """The lane's clocks have just been held, or let go after *paused_for* seconds."""
        lane = self.lane
        self._stop_clocks()
        timing = (
            self._scope is not None
            and lane.caller.timed
            and not (self._suspended or self.cancelled)
        )
        if timing and lane.clocks_held_at is None:
            now = lane.run.runtime.scheduler.monotonic()
            self._since = min(self._since + paused_for, now)
            self._timer = lane.run.runtime.scheduler.later(0, self._watch)

    def _watch(self) -> None:
        """Time out if it is due, or else look again when it could be."""
        lane, scheduler = self.lane, self.lane.run.runtime.scheduler
        now, self._timer = scheduler.monotonic(), None
        if self._queued:
            return None
        remaining = []
        if element_ms := lane.node.policy.element_timeout_ms:
            remaining.append(self._since + element_ms / 1000 - now)
            if remaining[-1] <= 1e-9:
                what = "an item" if self.stream else "the attempt"
                return self.fail(TimeoutError(f"{what} took longer than {element_ms / 1000:g} s"))
        if isinstance(idle := lane.idle_timeout, int | float):
            if self._ctx is not None and self._ctx._awaits_lock:  # others work, and have clocks
                lane.last_activity = now
            remaining.append(lane.last_activity + idle - now)
            if remaining[-1] <= 1e-9:
                return lane.time_out(f"the node showed no sign of life for {idle:g} s")
        if remaining:
            self._timer = scheduler.later(min(remaining), self._watch)
        return None

    def _stop_clocks(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def suspend(self, suspended: bool) -> None:
        """A generator that waits for room does no work, and no clock counts the time."""
        if suspended != self._suspended and not self._concluded:
            self._suspended = suspended
            self._mark_running(not suspended)
            if suspended:
                self._stop_clocks()
            elif self.lane.caller.timed:
                self.restart_clocks()
            self.lane.run.work(-1 if suspended else +1)

    def fail(self, error: BaseException) -> None:
        """Interrupt the call, and let it count as failed with *error*."""
        self._error = error
        self._cancel()

    def _cancel(self) -> None:
        self.cancelled = True
        if self._scope is not None:
            self._scope.cancel()
        if self.stream is not None:
            self.stream.interrupt()

    def abandon(self) -> None:
        """The node has ended. The run is not over until this attempt has cleaned up."""
        if self._abandoned:
            return
        self._stop_clocks()
        self._cancel()
        self._abandoned = True
        if self._launched:
            self._mark_running(False)
            self.lane.run.unwinding += 1
            self.lane.run.runtime.abandoned_attempts += 1
        else:
            self.lane.run.work(-1)

    def conclude(self) -> None:
        try:
            self._conclude()
        except Exception as error:  # a fault of the engine or of a plugin ends only this run
            self.lane.run.break_down(self.lane.node, error)

    def _conclude(self) -> None:
        lane, delivery, ctx = self.lane, self.delivery, self._ctx
        if lane.caller.timed:
            self._stop_clocks()
            lane.note_activity()
        if self._suspended:
            self._suspended = False
            lane.run.work(+1)
        self._concluded = True
        del lane.attempts[delivery.id]
        error = None
        if not self._abandoned:
            delivery.progress.running, delivery.progress.deaths = False, 0
            if self.stream is not None:
                self.stream.publish()
            error = self._accept() if self._error is None else self._error
        if lane.node.undo is not None:
            self._awaited_by_undo = self.thread_running
            lane.run.unwinding += self.thread_running
            if not self.thread_running:
                self._note_work_to_undo()
        if ctx is not None and ctx._data is not None:
            ctx._data.close(keep=error is None and not self._abandoned)
        if self._abandoned:
            lane.run.runtime.abandoned_attempts -= 1
            lane.run.runtime.stir()
            lane.run.unwound()
        else:
            lane.slots_used += self.thread_running
            if error is not None:
                handle_failure(self, error)
            elif delivery.progress.done and lane.run.runtime.events.per_message:
                outputs = [] if self.stream else [output[1] for output in delivery.progress.outputs]
                report(events.WorkSucceeded, lane.run, lane.node, delivery, outputs=outputs)
            if lane.ended:
                lane.run.advance()
            else:
                lane.move_on(delivery)
                if lane.run.gated:
                    lane.end_if_stopping()
        if not self.thread_running:
            self._leave()

    def _accept(self) -> BaseException | None:
        """Apply the outcome, or return why it is unfit."""
        lane, delivery, outcome, state = self.lane, self.delivery, self._outcome, None
        try:
            if self._ctx is None and type(outcome) in JSON_TYPES:
                sealed = lane.run.runtime.codec.seal(outcome)
                lane.complete(delivery, [(DEFAULT_PORT, sealed, delivery.envelope)])
                return None
            ctx = self.ctx
            if ctx._state is not None and self.stream is None:
                state = ctx._sealed(ctx._state, "ctx.state")
            if isinstance(outcome, Wait):
                park(lane, delivery, outcome, ctx)
            else:
                lane.complete(
                    delivery, [] if self.stream else shape_all(outcome, ctx, delivery.envelope)
                )
        except NODE_ERRORS as error:
            return error
        if state is not None:
            lane.run.remember(lane.node, state=state)
        return None

    def _note_work_to_undo(self) -> None:
        lane, output = self.lane, None
        left_open = self._abandoned and not lane.ended  # it runs again at the next open
        if not self._returned or isinstance(self._outcome, Wait) or left_open:
            return
        with contextlib.suppress(*NODE_ERRORS):  # the effect took place, whatever it returned
            if self.stream is None:
                outputs = shape_all(self._outcome, self.ctx, self.delivery.envelope)
                output = outputs[0][1] if outputs else None
        note_done(lane.run, lane.node, self.delivery, output)

    def _leave(self) -> None:
        if self._throttle is not None:
            self._throttle.leave()
        self._ctx = self.stream = self._error = self._outcome = (
            None  # so that no cycle is left for the collector
        )
        self.lane.run.work(-1)


def _seconds(value: Json) -> float | None:
    try:
        if (seconds := float(value)) >= 0:
            return seconds or None
    except (TypeError, ValueError):
        pass
    raise BadInput("timeoutSeconds did not resolve to a number of seconds")
