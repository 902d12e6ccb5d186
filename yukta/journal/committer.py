"""Group commit: one task stores all that is waiting, as one transaction."""

import logging
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import trio

from yukta.errors import Unavailable
from yukta.journal.sharing import Deposed
from yukta.journal.store import OUTAGE_PAUSE, Store
from yukta.runtime.scheduler import Scheduler, Timer

if TYPE_CHECKING:
    from yukta.journal.entries import Journal

_INTERRUPTED = Unavailable("the commit was interrupted")
_log = logging.getLogger("yukta")


class Committer:
    def __init__(
        self, store: Store, scheduler: Scheduler, on_error: Callable[[Unavailable], None]
    ) -> None:
        self._store, self._scheduler, self._on_error = store, scheduler, on_error
        self.outage: Unavailable | None = None
        self.halted = False
        self._journals: list[Journal] = []
        self._callbacks: list[Callable[[], None]] = []
        self._next: _Round | None = None
        self._wanted = False
        self._sleeper: trio.lowlevel.Task | None = None
        self._committing = self._urged = False
        self._turns = trio.lowlevel.ParkingLot()
        self._retry_timer: Timer | None = None

    def include(self, journal: "Journal") -> None:
        self._journals.append(journal)
        self.request()

    def after(self, callback: Callable[[], None]) -> None:
        """Call back once all that has happened so far is stored, however long that takes."""
        self._callbacks.append(callback)
        self.request()

    def request(self, even_in_outage: bool = False) -> None:
        self._wanted, self._urged = True, self._urged or even_in_outage
        if (sleeper := self._sleeper) is not None and (self.outage is None or even_in_outage):
            self._sleeper = None
            trio.lowlevel.reschedule(sleeper)

    async def wait(self, *, patient: bool = True) -> None:
        """Return once all so far is stored. Unless *patient*, an outage raises `Unavailable`."""
        while True:
            if self.halted:
                raise Unavailable("the engine closed before this could be stored", "shutdown")
            if (round := self._next) is None:
                round = self._next = _Round()
            self.request(even_in_outage=not patient)
            await round.over.wait()
            if round.error is None:
                return
            if not patient or isinstance(round.error, Deposed):
                raise Unavailable(str(round.error))

    async def serve(self) -> None:
        def abort(_: object) -> trio.lowlevel.Abort:
            self._sleeper = None
            return trio.lowlevel.Abort.SUCCEEDED

        while True:
            if self._is_due():
                self._urged = False
                await self.commit()
            if self._is_due():
                await trio.lowlevel.checkpoint()
            else:
                self._sleeper = trio.lowlevel.current_task()
                await trio.lowlevel.wait_task_rescheduled(abort)

    def _is_due(self) -> bool:
        return self._wanted and not self.halted and (self.outage is None or self._urged)

    @property
    def backlog(self) -> int:
        """The runs whose changes wait for a commit."""
        return len(self._journals)

    @property
    def keeps_someone_waiting(self) -> bool:
        return bool(self._callbacks) and self.outage is None and not self._committing

    async def commit(self) -> None:
        for callback in await self.commit_and_collect():
            callback()

    async def commit_and_collect(self) -> Sequence[Callable[[], None]]:
        """Commit, and return the callbacks that are now due, for the caller to call at once."""
        while self._committing:
            await self._turns.park()
        if self.halted:
            return ()
        self._committing = True
        while self._journals:  # writing one can stir another, as when a child ends
            journals, self._journals = self._journals, []
            for journal in journals:
                journal.write()
        if self.outage is not None:  # a commit with nothing to write would seem to end it
            self.write_something()
        callbacks, round = self._callbacks, self._next
        self._callbacks, self._next, self._wanted = [], None, False
        error: Unavailable | None = _INTERRUPTED
        try:
            await self._store.commit()
            error = None
        except Unavailable as outage:
            error = outage
            if isinstance(error, Deposed):  # what was queued meanwhile is void too
                self._fail_next(error)
        finally:
            self._committing = False
            if self._turns:
                self._turns.unpark_all()
            if error is not None:
                self._callbacks[:0] = callbacks
            if round is not None:
                round.error = error
                round.over.set()
        if error is not None or self.outage is not None:
            self._note_outage(error)
        return callbacks if error is None else ()

    def write_something(self) -> None:
        self._store.write_document("probe", "", "", os.urandom(8))

    def _note_outage(self, error: Unavailable | None) -> None:
        before, self.outage = self.outage, error
        if self._retry_timer is not None:
            self._retry_timer.cancel()
        if error is None:
            _log.warning("The store takes writes again")
            self.request()
        else:
            self._on_error(error)
            self._retry_timer = self._scheduler.later(OUTAGE_PAUSE, self.request, True)
            if before is None:
                _log.error("Runs wait at their next commit, and starts are refused: %s", error)

    def halt(self) -> None:
        """Store nothing more."""
        self.halted = True
        self._fail_next(Unavailable("the engine is closed"))

    def _fail_next(self, error: Unavailable) -> None:
        if (round := self._next) is not None:
            round.error, self._next = error, None
            round.over.set()


class _Round:
    __slots__ = ("error", "over")

    def __init__(self) -> None:
        self.over = trio.Event()
        self.error: Unavailable | None = None
