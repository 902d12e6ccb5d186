"""Group commit: one task stores all that is waiting, as one transaction."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

import trio

from yukta.errors import Unavailable
from yukta.journal.store import Store
from yukta.runtime.scheduler import Scheduler

if TYPE_CHECKING:
    from yukta.journal.entries import Journal

_RETRY_SECONDS = 0.25
_log = logging.getLogger("yukta")


class Committer:
    def __init__(self, store: Store, scheduler: Scheduler) -> None:
        self._store, self._scheduler = store, scheduler
        self.outage: Unavailable | None = None
        self.halted = False
        self._journals: list[Journal] = []
        self._callbacks: list[Callable[[], None]] = []
        self._next: _Round | None = None
        self._wanted = False
        self._sleeper: trio.lowlevel.Task | None = None
        self._committing = trio.Semaphore(1)

    def include(self, journal: "Journal") -> None:
        self._journals.append(journal)
        self.request()

    def after(self, callback: Callable[[], None]) -> None:
        """Call back once all that has happened so far is stored, however long that takes."""
        self._callbacks.append(callback)
        self.request()

    def request(self, even_in_outage: bool = False) -> None:
        self._wanted = True
        if (sleeper := self._sleeper) is not None and (self.outage is None or even_in_outage):
            self._sleeper = None
            trio.lowlevel.reschedule(sleeper)

    async def wait(self, *, patient: bool = True) -> None:
        """Return once all so far is stored. Unless *patient*, an outage raises `Unavailable`."""
        while True:
            if self.halted:
                raise Unavailable("the engine closed before this could be stored")
            if (round := self._next) is None:
                round = self._next = _Round()
            self.request(even_in_outage=not patient)
            await round.over.wait()
            if round.error is None:
                return
            if not patient:
                raise Unavailable(str(round.error))

    async def serve(self) -> None:
        def abort(_: object) -> trio.lowlevel.Abort:
            self._sleeper = None
            return trio.lowlevel.Abort.SUCCEEDED

        while True:
            if not self._wanted or self.outage is not None or self.halted:
                retry = self.outage and self._scheduler.later(_RETRY_SECONDS, self.request, True)
                self._sleeper = trio.lowlevel.current_task()
                await trio.lowlevel.wait_task_rescheduled(abort)
                if retry:
                    retry.cancel()
            else:
                await trio.lowlevel.checkpoint()
            await self.commit()

    async def commit(self) -> None:
        try:
            self._committing.acquire_nowait()
        except trio.WouldBlock:
            await self._committing.acquire()
        try:
            if not self.halted:
                await self._commit()
        finally:
            self._committing.release()

    async def _commit(self) -> None:
        while self._journals:  # writing one can stir another, as when a child ends
            journals, self._journals = self._journals, []
            for journal in journals:
                journal.write()
        callbacks, round = self._callbacks, self._next
        self._callbacks, self._next, self._wanted = [], None, False
        error: Unavailable | None = Unavailable("the commit was interrupted")
        try:
            await self._store.commit()
            error = None
        except Unavailable as outage:
            error = outage
            if self.outage is None:
                _log.error("Runs wait at their next commit, and starts are refused: %s", outage)
        finally:
            if error is not None:
                self._callbacks[:0] = callbacks
            if round is not None:
                round.error = error
                round.over.set()
        if self.outage is not None and error is None:
            _log.warning("The store takes writes again")
        self.outage = error
        for callback in callbacks if error is None else ():
            callback()

    def halt(self) -> None:
        """Store nothing more."""
        self.halted = True
        if (round := self._next) is not None:
            round.error, self._next = Unavailable("the engine is closed"), None
            round.over.set()


class _Round:
    __slots__ = ("error", "over")

    def __init__(self) -> None:
        self.over = trio.Event()
        self.error: Unavailable | None = None
