"""The cap on plain `def` calls at once, which a call that waits for the engine does not use up."""

import contextvars
import threading
from collections.abc import Callable
from typing import TypeVar

import trio

from yukta.runtime.scheduler import Scheduler

Result = TypeVar("Result")

_BRIEF_SECONDS = 0.05
# The runs that a node starts inherit this, which is how they are known.
_holder = contextvars.ContextVar[tuple["Threads", int] | None]("yukta_thread", default=None)


class Threads:
    def __init__(self, limit: int, scheduler: Scheduler) -> None:
        self._free, self._scheduler = limit, scheduler
        # What a node has started goes first, or every queued parent would get a thread to wait in.
        self._nested, self._others = trio.lowlevel.ParkingLot(), trio.lowlevel.ParkingLot()

    def take_if_free(self) -> bool:
        if is_free := self._free > 0:
            self._free -= 1
        return is_free

    async def take_in_turn(self) -> None:
        await (self._nested if _holder.get() else self._others).park()

    def give_back(self) -> None:
        self._free += 1
        if (queue := self._nested or self._others) and self.take_if_free():
            queue.unpark()

    def _take_at_once(self) -> None:
        # Without queueing, because those that have the places may wait for a lock of this thread's.
        self._free -= 1

    def call_holding(self, function: Callable[[], Result]) -> Result:
        """In the thread that has taken a place."""
        _holder.set((self, threading.get_ident()))
        return function()


def acquire_aside(lock: threading.Lock) -> None:
    """Wait for *lock*. If that takes long, a node's thread lends its place meanwhile."""
    threads, thread = _holder.get() or (None, None)
    if threads is None or thread != threading.get_ident():
        lock.acquire()
    elif not lock.acquire(timeout=_BRIEF_SECONDS):
        threads._scheduler.call_from_any_thread(threads.give_back)
        lock.acquire()
        threads._scheduler.call_from_any_thread(threads._take_at_once)
