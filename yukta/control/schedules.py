"""The stored schedules. On a shared store, engines take turns at each, and read it afresh."""

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING

import msgspec
import trio

from yukta.control.ticker import Schedule, Stored, Ticker
from yukta.cron import Cron
from yukta.errors import Invalid, NotFound, Unavailable
from yukta.journal import RunRecord
from yukta.journal.store import OUTAGE_PAUSE

if TYPE_CHECKING:
    from yukta.runtime.runtime import Runtime

_decode = msgspec.json.Decoder(Stored).decode


def _timing(stored: Stored) -> tuple[object, ...]:
    return stored.cron, stored.every, stored.zone


class Schedules:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        self._tickers: dict[tuple[str, str], Ticker] = {}
        self._visits: dict[tuple[str, str], trio.Event] = {}

    async def load(self) -> None:
        """Those that it knows are read again at their next turn."""
        for session_id, id, data in await self._runtime.store.list_documents("schedule"):
            if (known := self._tickers.get((session_id, id))) is None:
                self._take(session_id, id, _decode(data))
            elif known.stored != _decode(data):
                self.visit_soon(session_id, id)

    def _take(self, session_id: str, id: str, stored: Stored | None) -> Ticker | None:
        old = self._tickers.pop((session_id, id), None)
        if old is not None and stored is not None and _timing(old.stored) == _timing(stored):
            old.stored = stored
            return self._tickers.setdefault((session_id, id), old)
        if old is not None:
            old.removed = True
            old.stop()
        if stored is None:
            return None
        ticker = self._tickers[session_id, id] = Ticker(self._runtime, session_id, id, stored)
        ticker.awake_since = old.awake_since if old else None
        return ticker

    @contextlib.asynccontextmanager
    async def _turn(self, session_id: str, id: str) -> AsyncIterator[tuple[Ticker | None, bool]]:
        """The schedule as it is now, and whether its last run is unfinished."""
        runtime, owner = self._runtime, None
        async with runtime.locks.held("schedule", session_id, id, patient=True):
            if runtime.cluster is not None:
                data = await runtime.store.read_document("schedule", session_id, id)
                stored = None if data is None else _decode(data)
                if stored is not None and stored.last_run is not None:
                    owner = await runtime.cluster.sharing.owner_of(stored.last_run)
                await trio.lowlevel.checkpoint_if_cancelled()
                self._take(session_id, id, stored)
            ticker = self._tickers.get((session_id, id))
            yield ticker, bool(owner or (ticker and ticker.stored.last_run in runtime.live))

    def _lacks_workflow(self, ticker: Ticker) -> bool:
        session = self._runtime.library.sessions.get(ticker.session_id)
        return session is None or ticker.stored.workflow_id not in session.workflows

    def look(self) -> None:
        """Call when code or definitions have changed. A deleted workflow's schedules go too."""
        for key, ticker in list(self._tickers.items()):
            if not self._lacks_workflow(ticker):
                ticker.look()
            elif self._runtime.cluster is None:
                self._delete(ticker)
            else:
                self.visit_soon(*key)

    def visit_soon(self, session_id: str, id: str) -> None:
        if (session_id, id) not in self._visits:
            self._visits[session_id, id] = trio.Event()
            self._runtime.spawn(self._keep_trying, session_id, id)

    async def _keep_trying(self, session_id: str, id: str) -> None:
        while not self._runtime.closing:
            with contextlib.suppress(Unavailable):
                await self.visit(session_id, id)
                break
            await trio.sleep(OUTAGE_PAUSE)
        self._visits.pop((session_id, id)).set()

    async def settled(self) -> None:
        """Once what was due at the last look has been done, and stored."""
        if visits := list(self._visits.values()):
            for visit in visits:
                await visit.wait()
            await self._runtime.committed()

    async def visit(self, session_id: str, id: str) -> None:
        runtime = self._runtime
        async with self._turn(session_id, id) as (ticker, is_busy):
            if ticker is not None and self._lacks_workflow(ticker):  # or has not heard of it yet
                async with runtime.locks.held("session", session_id, patient=True):
                    await runtime.library.reread(session_id)
            if ticker is not None and self._lacks_workflow(ticker):
                self._delete(ticker)
            elif ticker is not None:
                ticker.act(is_busy)

    async def put(self, session_id: str, id: str, stored: Stored) -> Schedule:
        """The same timing keeps its position."""
        try:
            Cron("* * * * *", stored.zone)
            draft = Ticker(self._runtime, session_id, id, stored)
        except ValueError as error:
            raise Invalid(f"cannot schedule {id!r}: {error}") from None
        async with self._turn(session_id, id) as (old, is_busy):
            if old is not None:
                stored.last_run = old.stored.last_run
                if _timing(old.stored) == _timing(stored):
                    stored.next, stored.owed = old.stored.next, old.stored.owed
            stored.next = stored.next or draft.first_after(self._runtime.clock.now())
            if stored.next is None:
                raise Invalid(f"cannot schedule {id!r}: it never fires")
            ticker = self._take(session_id, id, stored)
            assert ticker is not None
            ticker.save()
            ticker.act(is_busy)
            shown = ticker.shown()
        await self._spread(session_id, id)
        return shown

    async def remove(self, session_id: str, id: str) -> None:
        async with self._turn(session_id, id) as (ticker, _):
            if ticker is None:
                raise NotFound(f"Schedule not found: {id}")
            self._delete(ticker)
        await self._spread(session_id, id)

    def _delete(self, ticker: Ticker) -> None:
        self._take(ticker.session_id, ticker.id, None)
        ticker.save()

    async def _spread(self, session_id: str, id: str) -> None:
        await self._runtime.committed()
        if self._runtime.cluster is not None:
            await self._runtime.cluster.spread("schedule changed", session_id, id)

    @contextlib.asynccontextmanager
    async def following(self, old: RunRecord) -> AsyncIterator[Callable[[str], None]]:
        """Around a rerun, which takes the old run's place, so that ticks do not overlap it."""

        def follow(new_id: str) -> None:
            for ticker in filter(None, tickers):
                if ticker.stored.last_run == old.id:
                    ticker.stored.last_run = new_id
                    ticker.save()

        session_id, tickers = old.outline.session_id, []
        async with contextlib.AsyncExitStack() as turns:
            for each in await self.of_session(session_id) if old.scheduled_at else ():
                if each.last_execution_id == old.id:
                    ticker, _ = await turns.enter_async_context(self._turn(session_id, each.id))
                    tickers.append(ticker)
            yield follow

    async def of_session(self, session_id: str) -> list[Schedule]:
        runtime, tickers = self._runtime, self._tickers
        if runtime.cluster is not None:
            await runtime.committed(patient=False)
            stored = await runtime.store.list_documents("schedule")
            ours = ((id, _decode(data)) for session, id, data in stored if session == session_id)
            tickers = {(session_id, id): Ticker(runtime, session_id, id, s) for id, s in ours}
        return [each.shown() for key, each in sorted(tickers.items()) if key[0] == session_id]
