"""The `Store` protocol on a SQL database."""

import contextlib
from collections.abc import AsyncIterator, Collection, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa
import trio

from yukta import Status, Unavailable
from yukta.journal import (
    Chunk,
    Deposed,
    Feed,
    Outline,
    RunFile,
    RunQuery,
    RunRecord,
    RunRow,
    SharingSettings,
)
from yukta_plugins.sql_store.checksums import stamped
from yukta_plugins.sql_store.link import Link, ServerLink
from yukta_plugins.sql_store.pruning import Place, expire_step, prune_step
from yukta_plugins.sql_store.schema import GONE_WRONG, State, audit, chunks, documents, runs
from yukta_plugins.sql_store.sharing import SqlSharing
from yukta_plugins.sql_store.spool import LARGEST_ENTRY, chunks_of
from yukta_plugins.sql_store.statements import CHUNK_COLUMNS, RUN_COLUMNS
from yukta_plugins.sql_store.writes import OutlineKey, Writes, chunk_row, indexable

_SMALL_ROWS, _SMALL_BYTES = 200, 65_536
_KEPT_RESULT_BYTES = 4096
_KEPT_OUTLINES = 64
_MOST_ROWS = 2**31 - 1
_JOURNAL = Feed.JOURNAL  # an enum's attributes are slow to read


class SqlRunFile:
    __slots__ = ("__weakref__", "_over", "_results", "_store", "record")

    def __init__(self, store: "SqlStore", record: RunRecord, is_new: bool = False) -> None:
        self._store, self.record = store, record
        self._over: str | None = None  # the id under which this engine finished it
        # Most runs have one small result, which their starter asks for next.
        self._results: tuple[Chunk, ...] | None = () if is_new else None

    def append(self, feed: Feed, chunk: Chunk, keep: int | None = None) -> None:
        queue, id, number = self._store.queue, self.record.id, int(feed)
        end = chunk.position + chunk.count
        entry = id, number, end, chunk.count, chunk.node, chunk.time, chunk.data
        queue.size += len(chunk.data)
        if keep is not None and end > keep:
            queue.trims[id, number] = end - keep
        if feed is not _JOURNAL:
            queue.chunks.append(chunk_row(entry))
        else:
            queue.entries.append(entry)
            if keep is not None or len(chunk.data) > LARGEST_ENTRY:
                queue.leaving_spool.add(id)
        if not number and self._results is not None:
            small = not self._results and len(chunk.data) <= _KEPT_RESULT_BYTES
            self._results = (chunk,) if small else None

    def update(self) -> None:
        self._over = None
        self._store.queue.runs[self.record.id] = self.record, State.OPEN

    def finish(self) -> None:
        self._over = self._store.sharing.engine_id
        self._store.queue.runs[self.record.id] = self.record, State.OVER
        self._store.queue.leaving_spool.add(self.record.id)

    async def read(self, feed: Feed, position: int, limit: int) -> Sequence[Chunk]:
        is_whole = self._over == self._store.sharing.engine_id and self._results is not None
        if is_whole and feed is Feed.RESULTS:
            return [chunk for chunk in self._results or () if chunk.end > position]
        link, id = self._store.link, self.record.id
        # The spool first, so that what is filed between the two reads is seen twice, and not never.
        spooled = chunks_of(id, await link.look_up("spool", id)) if feed is _JOURNAL else []
        where = id, int(feed), position, min(limit, _MOST_ROWS), 0
        filed = [Chunk(*row) for row in await link.look_up("chunks", *where)]
        end = filed[-1].end if filed else position
        return [*filed, *(chunk for chunk in spooled if chunk.end > end)][:limit]


class SqlStore:
    durable = True

    def __init__(self, link: Link, settings: SharingSettings) -> None:
        self.link = link
        self.sharing = SqlSharing(self, self.link, settings)
        self.queue = Writes()
        self._failed: Writes | None = None  # its commit reported an error, and may have arrived
        self._expired_up_to: dict[Feed, Place] = {}
        self._outlines: dict[OutlineKey, Outline] = {}  # the one used last comes last

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with self.link.opened():
            await self.sharing.enrol(patient=True)
            try:
                yield
            finally:
                with trio.CancelScope(shield=True), contextlib.suppress(Unavailable):
                    await self.sharing.leave()

    async def commit(self) -> None:
        taken, self.queue, id = self.queue, Writes(), self.sharing.engine_id
        if self._failed is not None or not self.sharing.is_enrolled:
            return await self._catch_up(taken)
        self.sharing.spool.take_entries(taken)
        if not (steps := taken.steps(id)):
            return None
        rows = len(taken.chunks) + len(taken.documents) + len(taken.last)
        try:
            await self.link.write(steps, id, rows <= _SMALL_ROWS and taken.size < _SMALL_BYTES)
        except Deposed:
            self.queue = Writes()
            self.sharing.start_anew()
            raise
        except BaseException:
            if isinstance(self.link, ServerLink):
                self._failed = taken
            else:
                self.queue = taken.followed_by(self.queue)
            raise
        return None

    async def _catch_up(self, taken: Writes) -> None:
        """Find out where the store stands. Records change meanwhile, so this commit then fails."""
        link, id = self.link, self.sharing.engine_id
        try:
            if not self.sharing.is_enrolled:
                await self.sharing.enrol()
            elif isinstance(link, ServerLink) and self._failed:
                has_arrived = await link.call(link.database.last_write_arrived, id)
                taken = taken if has_arrived else self._failed.followed_by(taken)
            self._failed = None
        finally:
            self.queue = taken.followed_by(self.queue)
        raise Unavailable(f"the store {link.database} has only just come back")

    def write_document(self, kind: str, session_id: str, key: str, data: bytes | None) -> None:
        place = session_id, kind, indexable(key)
        if data is None:
            self.queue.documents.append(("delete document", [place]))
        else:
            whole = None if place[2] is key else key.encode()
            self.queue.documents.append(("put document", [(*place, whole, stamped(data))]))
            self.queue.size += len(data)

    def delete_documents(self, session_id: str) -> None:
        self.queue.documents.append(("delete documents", [(session_id,)]))
        self.queue.size += _SMALL_BYTES  # there may be any number

    async def read_document(self, kind: str, session_id: str, key: str) -> bytes | None:
        rows = await self.link.look_up("document", session_id, kind, indexable(key))
        return rows[0][0] if rows else None

    async def list_documents(self, kind: str) -> Sequence[tuple[str, str, bytes]]:
        rows = await self.link.select(sa.select(documents).filter_by(kind=kind))
        return sorted(
            (id, whole.decode() if whole else key, data) for id, _, key, whole, data in rows
        )

    def append_audit(self, execution_id: str, entry: bytes) -> None:
        self.queue.documents.append(("add audit", [(indexable(execution_id), stamped(entry))]))

    async def list_audit(
        self, execution_id: str | None, limit: int, sessions: Collection[str] | None = None
    ) -> Sequence[bytes]:
        page = sa.select(audit.c.data).order_by(audit.c.number.desc()).limit(limit)
        page = page if execution_id is None else page.filter_by(run_id=execution_id)
        if sessions is not None:
            theirs = runs.c.id == audit.c.run_id, runs.c.session_id.in_(sessions)
            page = page.where(sa.exists().where(*theirs))
        return [data for (data,) in await self.link.select(page)]

    def create_run(self, record: RunRecord) -> SqlRunFile:
        self.queue.runs[record.id] = record, State.OPEN
        return SqlRunFile(self, record, is_new=True)

    def delete_run(self, execution_id: str) -> None:
        self.queue.delete_run(execution_id)

    async def _file(self, row: Sequence[Any]) -> SqlRunFile | None:
        key: OutlineKey = row[0], row[1], row[2]
        if (outline := self._outlines.pop(key, None)) is None:
            if not (found := await self.link.look_up("outline", *key)):
                return None  # it was pruned between the two reads
            outline = Outline.unpack(found[0][0])
        self._outlines[key] = outline
        if len(self._outlines) > _KEPT_OUTLINES:
            del self._outlines[next(iter(self._outlines))]
        return SqlRunFile(self, RunRecord.unpack(row[3], outline))

    async def find_run(self, execution_id: str) -> SqlRunFile | None:
        rows = await self.link.look_up("run", execution_id)
        if rows and (file := await self._file(rows[0][1:])):
            file.record.elsewhere = rows[0][0] == State.OPEN
            return file
        return None

    async def find_key(self, session_id: str, workflow_id: str, key: str) -> str | None:
        rows = await self.link.look_up("key", session_id, workflow_id, indexable(key))
        return rows[0][0] if rows else None

    def release_key(self, file: RunFile) -> None:
        file.record.key = None
        self.queue.documents.append(("release key", [(file.record.id,)]))

    async def list_runs(self, query: RunQuery) -> Sequence[RunRow]:
        wanted = {name: getattr(query, name) for name in ("session_id", "workflow_id", "status")}
        page = sa.select(*(runs.c[name] for name in RunRow.__struct_fields__))
        page = page.filter_by(**{name: str(v) for name, v in wanted.items() if v is not None})
        if query.status is not None and not query.status.is_final:
            page = page.where(runs.c.state == State.OPEN)  # which an index finds
        elif query.status not in (None, Status.SUCCESS):
            page = page.where(GONE_WRONG)
        if query.before is not None:
            page = page.where(runs.c.id < query.before)
        if query.text:
            page = page.where(runs.c.id.contains(query.text, autoescape=True))
        if query.since is not None:
            page = page.where(runs.c.id >= query.lowest_id, runs.c.started >= query.since)
        if query.until is not None:
            page = page.where(runs.c.started <= query.until)
        page = page.where(runs.c.state != State.PRUNED).order_by(runs.c.id.desc())
        rows = await self.link.select(page.limit(query.limit))
        return [msgspec.convert(row, RunRow, from_attributes=True) for row in rows]

    async def claim_runs(self) -> Sequence[tuple[SqlRunFile, Sequence[Chunk]]]:
        me = self.sharing.engine_id
        is_offered = sa.and_(runs.c.state == State.OPEN, runs.c.owner == me, runs.c.offered)
        offered = sa.select(*RUN_COLUMNS).where(is_offered).order_by(runs.c.id)
        # First, because more may be offered meanwhile, and none may come without its journal.
        if not (rows := await self.link.select(offered)):
            return []
        journals: dict[str, list[Chunk]] = {}
        entries = sa.select(chunks.c.run_id, *CHUNK_COLUMNS).where(chunks.c.feed == Feed.JOURNAL)
        entries = entries.where(chunks.c.run_id.in_(sa.select(runs.c.id).where(is_offered)))
        for id, *chunk in await self.link.select(entries.order_by(chunks.c.run_id, chunks.c.end)):
            journals.setdefault(id, []).append(Chunk(*chunk))
        files = [file for row in rows if (file := await self._file(row))]
        return [(file, journals.get(file.record.id, [])) for file in files]

    async def prune(self, ended_before: float | None, keep: int | None) -> bool:
        return await self.link.exclusively(
            lambda connection: prune_step(connection, ended_before, keep)
        )

    async def expire(self, feed: Feed, ended_before: float | None, keep: int | None) -> bool:
        since = self._expired_up_to.get(feed, (0.0, ""))
        last = await self.link.exclusively(
            lambda on: expire_step(on, feed, ended_before, keep, since)
        )
        self._expired_up_to[feed] = last or since
        return last is not None
