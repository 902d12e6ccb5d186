"""Callbacks, soon or at a deadline. Two tasks serve them all, so a wait costs no task."""

import contextlib
import heapq
import itertools
import math
import threading
from collections import deque
from collections.abc import Callable
from time import perf_counter
from typing import Any

import trio

SLICE_SECONDS = 0.002
_DEAD_TIMERS_TOLERATED = 1000


class Timer:
    __slots__ = ("_scheduler", "call")

    def __init__(self, scheduler: "Scheduler", call: tuple[Callable[..., None], Any]) -> None:
        self._scheduler = scheduler
        self.call: tuple[Callable[..., None], Any] | None = call

    def cancel(self) -> None:
        if self.call is not None:
            self.call = None
            self._scheduler.count_dead_timer()


class Scheduler:
    def __init__(self) -> None:
        self.monotonic = trio.lowlevel.current_clock().current_time
        self.slice_end = 0.0  # on perf_counter: when whoever is running should `breathe`
        self._token, self._thread = trio.lowlevel.current_trio_token(), threading.get_ident()
        self._ready: deque[tuple[Callable[..., None], Any]] = deque()
        self._sleeper: trio.lowlevel.Task | None = None
        self._timers: list[tuple[float, int, Timer]] = []
        self._dead_timers, self._serial = 0, itertools.count()
        self._alarm = trio.CancelScope()

    async def breathe(self) -> None:
        """Let other tasks run, and begin a new time slice."""
        await trio.lowlevel.checkpoint()
        self.slice_end = perf_counter() + SLICE_SECONDS

    def soon(self, callback: Callable[..., None], *arguments: Any) -> None:
        """Call back, in order, once the running task waits."""
        self._ready.append((callback, arguments))
        if (sleeper := self._sleeper) is not None:
            self._sleeper = None
            trio.lowlevel.reschedule(sleeper)

    def call_from_any_thread(self, callback: Callable[..., None], *arguments: Any) -> None:
        if threading.get_ident() == self._thread:
            callback(*arguments)
        else:
            # An abandoned thread may outlive the loop.
            with contextlib.suppress(trio.RunFinishedError):
                self._token.run_sync_soon(callback, *arguments)

    def later(self, seconds: float, callback: Callable[..., None], *arguments: Any) -> Timer:
        timer, deadline = Timer(self, (callback, arguments)), self.monotonic() + seconds
        heapq.heappush(self._timers, (deadline, next(self._serial), timer))
        if self._timers[0][2] is timer and deadline < self._alarm.deadline:
            self._alarm.deadline = deadline
        return timer

    def count_dead_timer(self) -> None:
        self._dead_timers += 1
        if self._dead_timers > max(_DEAD_TIMERS_TOLERATED, len(self._timers) // 2):
            self._timers[:] = [entry for entry in self._timers if entry[2].call]
            heapq.heapify(self._timers)
            self._dead_timers = 0

    async def serve_callbacks(self) -> None:
        def abort(_: object) -> trio.lowlevel.Abort:
            self._sleeper = None
            return trio.lowlevel.Abort.SUCCEEDED

        while True:
            self.slice_end = perf_counter() + SLICE_SECONDS
            while self._ready:
                callback, arguments = self._ready.popleft()
                callback(*arguments)
                if perf_counter() > self.slice_end:
                    await self.breathe()
            self._sleeper = trio.lowlevel.current_task()
            await trio.lowlevel.wait_task_rescheduled(abort)

    async def serve_timers(self) -> None:
        timers = self._timers
        while True:
            while timers and (timers[0][2].call is None or timers[0][0] <= self.monotonic()):
                timer = heapq.heappop(timers)[2]
                if (call := timer.call) is None:
                    self._dead_timers -= 1
                    continue
                timer.call = None
                call[0](*call[1])
                if perf_counter() > self.slice_end:
                    await self.breathe()
            with trio.CancelScope(deadline=timers[0][0] if timers else math.inf) as self._alarm:
                await trio.sleep_forever()
