"""`limit` and `rate`: one queue for a node's attempts, over all of an engine's runs."""

from collections import deque
from typing import TYPE_CHECKING

from yukta.runtime.scheduler import Scheduler

if TYPE_CHECKING:
    from yukta.runtime.attempt import Attempt

# A timer fires a little late. Catching up by this much keeps high rates true without bursts.
_CATCH_UP_SECONDS = 0.005


class Throttle:
    def __init__(self, scheduler: Scheduler, limit: int | None, rate: float | None) -> None:
        self._scheduler, self._limit = scheduler, limit
        self._gap = 1 / rate if rate else 0.0
        self._waiting: deque[Attempt] = deque()
        self._running, self._next_start, self._sleeping = 0, float("-inf"), False

    def enter(self, attempt: "Attempt") -> None:
        if not self._waiting:
            self._next_start = max(self._next_start, self._scheduler.monotonic())
        self._waiting.append(attempt)
        self._admit()

    def leave(self) -> None:
        self._running -= 1
        self._admit()

    def _admit(self) -> None:
        while self._waiting and not self._sleeping and self._running != self._limit:
            if self._waiting[0].cancelled:
                self._waiting.popleft()
                continue
            now = self._scheduler.monotonic()
            if self._gap and now < self._next_start:
                self._sleeping = True
                self._scheduler.later(self._next_start - now, self._wake)
                return
            self._next_start = max(self._next_start, now - _CATCH_UP_SECONDS) + self._gap
            self._running += 1
            self._waiting.popleft().launch()

    def _wake(self) -> None:
        self._sleeping = False
        self._admit()
