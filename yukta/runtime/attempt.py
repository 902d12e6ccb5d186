"""One try at one message: calling the node in the right way, under its clocks."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import trio

from yukta.errors import BadInput
from yukta.expressions import Interpolated
from yukta.nodes import DEFAULT_PORT
from yukta.outcomes import Wait
from yukta.runtime.context import Context
from yukta.runtime.deliveries import Delivery
from yukta.runtime.failures import handle_failure
from yukta.runtime.flow import NODE_ERRORS
from yukta.runtime.outputs import shape_all
from yukta.runtime.scheduler import Timer
from yukta.runtime.streams import Stream
from yukta.runtime.throttle import Throttle
from yukta.runtime.waits import park
from yukta.values import JSON_TYPES, Json

if TYPE_CHECKING:
    from yukta.runtime.lane import Lane

Result = TypeVar("Result")


class Attempt:
    """Making one begins it."""

    __slots__ = (
        "_abandoned", "_concluded", "_ctx", "_error", "_launched", "_outcome", "_scope", "_since",
        "_suspended", "_throttle", "_timer", "after_thread", "cancelled", "delivery", "lane",
        "number", "stream", "thread_running",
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
        lane.attempts[delivery.id] = self
        lane.run.work(+1)
        # Merely passing on the end of a wait is no new call.
        if lane.caller.throttled and not (lane.caller.at_once and delivery.progress.wake):
            self._throttle = lane.run.runtime.throttle_for(lane.run.plan, lane.node)
            self._throttle.enter(self)
        else:
            self.launch()

    @property
    def ctx(self) -> Context:
        if (ctx := self._ctx) is None:
            lane, delivery = self.lane, self.delivery
            ctx = self._ctx = Context(lane, self)
            ctx.message, ctx.wake = lane.message(delivery), delivery.progress.wake
            if lane.node.policy.counts_attempts:
                metadata = delivery.envelope.metadata | {"attempt": self.number}
                ctx.message = ctx.message.replace(metadata=metadata)
        return ctx

    @property
    def saved_state(self) -> Json:
        return self.delivery.progress.state if self.lane.node.style.streams else self.lane.state

    def launch(self) -> None:
        self._launched = True
        if self.lane.caller.at_once:
            self.lane.run.runtime.scheduler.soon(self._perform_at_once)
        else:
            self.lane.run.runtime.workers.submit(self)

    def _perform_at_once(self) -> None:
        if not self.cancelled:
            try:
                self._outcome = self.lane.run.context.copy().run(self.lane.caller.call, self)
            except NODE_ERRORS as error:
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
                self._outcome = await self.stream.run()
                return
            if style.awaits:
                self._outcome = await lane.caller.call(self)
            else:
                self._outcome = await self.in_thread(functools.partial(lane.caller.call, self))
                if inspect.iscoroutine(self._outcome):  # as from `lambda x: fetch(x)`
                    self._outcome = await self._outcome
            self._error = None  # it got there, if only just
        except NODE_ERRORS as error:
            self._error = self._error or error
        finally:
            self._scope = None

    async def in_thread(self, function: Callable[[], Result]) -> Result:
        """If cancelled, the thread goes on and keeps the attempt's slot until it returns."""
        limiter = cast(trio.CapacityLimiter, self)
        boxed = await trio.to_thread.run_sync(
            lambda: [function()], abandon_on_cancel=True, limiter=limiter, thread_name="yukta node"
        )
        return boxed[0]

    # As trio's limiter, the attempt learns when its thread really starts and returns.
    async def acquire_on_behalf_of(self, borrower: object) -> None:
        threads = self.lane.run.runtime.threads
        try:
            threads.acquire_on_behalf_of_nowait(borrower)
        except trio.WouldBlock:
            await threads.acquire_on_behalf_of(borrower)
        self.thread_running = True

    def release_on_behalf_of(self, borrower: object) -> None:
        runtime = self.lane.run.runtime
        runtime.threads.release_on_behalf_of(borrower)
        self.thread_running = False
        if self._concluded and not runtime.closed:
            runtime.scheduler.soon(self._give_slot_back)

    def _give_slot_back(self) -> None:
        lane = self.lane
        if not lane.ended:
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
        if self._timer is None:
            self._watch()

    def _watch(self) -> None:
        """Time out if it is due, or else look again when it could be."""
        lane, scheduler = self.lane, self.lane.run.runtime.scheduler
        now, self._timer = scheduler.monotonic(), None
        remaining = []
        if element_ms := lane.node.policy.element_timeout_ms:
            remaining.append(self._since + element_ms / 1000 - now)
            if remaining[-1] <= 1e-9:
                what = "an item" if self.stream else "the attempt"
                self._error = TimeoutError(f"{what} took longer than {element_ms / 1000:g} s")
                return self._cancel()
        if isinstance(idle := lane.idle_timeout, int | float):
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
            if suspended:
                self._stop_clocks()
            elif self.lane.caller.timed:
                self.restart_clocks()
            self.lane.run.work(-1 if suspended else +1)

    def _cancel(self) -> None:
        self.cancelled = True
        if self._scope is not None:
            self._scope.cancel()
        if self.stream is not None:
            self.stream.interrupt()

    def abandon(self) -> None:
        """The node has ended. The run is not over until this attempt has cleaned up."""
        self._stop_clocks()
        self._cancel()
        if self._launched:
            self._abandoned = True
            self.lane.run.unwinding += 1
        else:
            self.lane.run.work(-1)

    def conclude(self) -> None:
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
            if self.stream is not None:
                self.stream.publish()
            error = self._error or self._accept()
        if ctx is not None and ctx._data is not None:
            ctx._data.close(keep=error is None and not self._abandoned)
        if self._abandoned:
            lane.run.unwound()
        else:
            lane.slots_used += self.thread_running
            if error is not None:
                handle_failure(self, error)
            if lane.ended:
                lane.run.advance()
            else:
                lane.move_on(delivery)
        if not self.thread_running:
            self._leave()

    def _accept(self) -> BaseException | None:
        """Apply the outcome, or return why it is unfit."""
        lane, delivery, outcome, state = self.lane, self.delivery, self._outcome, self.lane.state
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
        lane.state = state
        return None

    def _leave(self) -> None:
        if self._throttle is not None:
            self._throttle.leave()
        self._ctx = self.stream = self._error = None  # so that no cycle is left for the collector
        self.lane.run.work(-1)


def _seconds(value: Json) -> float | None:
    try:
        if (seconds := float(value)) >= 0:
            return seconds or None
    except (TypeError, ValueError):
        pass
    raise BadInput("timeoutSeconds did not resolve to a number of seconds")
