"""Unfinished runs that another engine owns. Their records are copies, read from the store."""

import contextlib
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import trio

from yukta.cluster.mail import Gone
from yukta.errors import NotFound, Unavailable
from yukta.journal import Feed, RunFile, RunRecord
from yukta.journal.entries import replay
from yukta.journal.store import OUTAGE_PAUSE
from yukta.runtime.status_history import tell
from yukta.status import Status
from yukta.values import Json

if TYPE_CHECKING:
    from yukta.cluster.membership import Cluster
    from yukta.runtime.run import Run
    from yukta.runtime.runtime import Runtime

LONGEST_WAIT = 20  # of an owner for news, so that it does not go on for a reader who has left
_PAUSE_SECONDS = 0.05


class NotElsewhere(Exception):
    """The run has come to this engine, or is over."""


def _count(record: RunRecord, feed: int | None) -> int:
    if feed == Feed.RESULTS:
        return record.result_count + len(record.terminal_ends)
    return record.log_count if feed == Feed.LOG else record.status_count if feed else 0


def _overwrite(record: RunRecord, newer: RunRecord) -> None:
    """In place, because handles and readers hold the record."""
    for name in RunRecord.__struct_fields__:
        setattr(record, name, getattr(newer, name))


class Elsewhere:
    def __init__(self, runtime: "Runtime", cluster: "Cluster") -> None:
        self._runtime, self._cluster = runtime, cluster
        self._files = weakref.WeakValueDictionary[str, RunFile]()  # those that someone holds
        self._refreshing = weakref.WeakValueDictionary[str, trio.Lock]()
        cluster.mail.errands["news"] = self._await_news

    async def shown(self, found: RunFile) -> RunFile:
        """The one file of this run that all here share, up to date."""
        file = self._files.setdefault(found.record.id, found)
        await self.refresh(file)
        return file

    def take_up(self, claimed: RunFile) -> RunFile:
        if (file := self._files.pop(claimed.record.id, None)) is None:
            return claimed
        _overwrite(file.record, claimed.record)
        return file

    def give_up(self, runs: Sequence["Run"]) -> None:
        for run in runs:
            self._files[run.record.id], record = run.file, run.record
            run.detach()
            # Until the next refresh, it must show nothing that may never have been stored.
            record.elsewhere, record.ended, record.status = True, None, Status.RUNNING
            record.result_count = record.log_count = record.status_count = 0
            record.terminal_ends = ()
        for run in runs:
            run.drop()

    async def refresh(self, file: RunFile) -> None:
        id = file.record.id
        async with self._refreshing.setdefault(id, trio.Lock()):
            while file.record.elsewhere:
                if (stored := await self._runtime.store.find_run(id)) is None:
                    raise NotFound(f"Execution not found: {id}")
                if stored.record.elsewhere:
                    journal = await stored.read(Feed.JOURNAL, 0, 2**31 - 1)
                    if await self._cluster.sharing.owner_of(id) is None:
                        continue  # it has ended meanwhile, which replaces its journal
                    replay(stored.record, journal)
                if file.record.elsewhere:
                    _overwrite(file.record, stored.record)
                    if not file.record.elsewhere:
                        self._files.pop(id, None)
                return

    async def ask(self, file: RunFile, errand: str, *arguments: Any, once: bool = False) -> Json:
        """Ask its owner, or the next one if that dies. Raises `NotElsewhere`."""
        cluster, id = self._cluster, file.record.id
        while file.record.elsewhere:
            self._runtime.check_open()
            if (owner := await cluster.sharing.owner_of(id)) is None:
                await self.refresh(file)
            elif owner == cluster.sharing.engine_id:
                await cluster.adopt()
                await trio.sleep(_PAUSE_SECONDS if file.record.elsewhere else 0)
            else:
                try:
                    return await cluster.mail.ask(owner, errand, id, *arguments)
                except Gone as gone:
                    if once and gone.may_have_acted:
                        raise Unavailable(
                            f"the engine that had execution {id} is gone, and may have done this"
                        ) from None
        raise NotElsewhere

    async def catch_up(self, file: RunFile, feed: Feed | None, *, wait: bool) -> None:
        """With *wait*, once *feed* may have more, or the run is over. That sits out an outage."""
        try:
            if wait or feed is Feed.STATUS:
                with contextlib.suppress(NotElsewhere):
                    await self.ask(file, "news", feed, _count(file.record, feed) if wait else -1)
            await self.refresh(file)
        except Unavailable:
            self._runtime.check_open()
            if not wait:
                raise
            await trio.sleep(OUTAGE_PAUSE)

    async def live(self, id: str) -> "Run | None":
        """The run that another engine believes to be here. It may only have been offered so far."""
        if id not in self._runtime.live:
            await self._cluster.adopt()
        return self._runtime.live.get(id)

    async def _await_news(self, id: str, feed: int | None, seen: int) -> None:
        run = await self.live(id)
        with trio.move_on_after(LONGEST_WAIT):
            while run is not None and not run.over:
                if feed == Feed.STATUS:
                    tell(run)
                if _count(run.record, feed) > seen:
                    return
                await (run.wait_over() if feed is None else run.wait_for_news())
