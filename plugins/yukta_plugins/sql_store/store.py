"""The `Store` protocol on a SQL database."""

import contextlib
import functools
import uuid
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from time import perf_counter
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa
import trio

from yukta import Unavailable
from yukta.journal import Chunk, Feed, Outline, RunFile, RunQuery, RunRecord, RunRow
from yukta_plugins.sql_store import lookups, writes
from yukta_plugins.sql_store.checksums import stamped, verified
from yukta_plugins.sql_store.pruning import Place, expire_step, prune_step
from yukta_plugins.sql_store.schema import State, audit, chunks, documents, runs
from yukta_plugins.sql_store.sqlite_file import SqliteFile
from yukta_plugins.sql_store.writes import OutlineKey, Statement, Writes

Result = TypeVar("Result")

# Waking a thread costs as much as an fsync on a fast disk. So a small commit is made on the loop,
# for as long as the disk takes such commits well within a time slice.
_SMALL_ROWS, _SMALL_BYTES, _QUICK_SECONDS = 200, 65_536, 0.001
_KEPT_RESULT_BYTES = 4096
_READERS = 4
_KEPT_OUTLINES = 64


class SqlRunFile:
    __slots__ = ("_over", "_results", "_store", "record")

    def __init__(self, store: "SqlStore", record: RunRecord, is_new: bool = False) -> None:
        self._store, self.record, self._over = store, record, False
        # Most runs have one small result, which their starter asks for next.
        self._results: tuple[Chunk, ...] | None = () if is_new else None

    def append(self, feed: Feed, chunk: Chunk, keep: int | None = None) -> None:
        queue, id, number = self._store.queue, self.record.id, int(feed)
        end = chunk.position + chunk.count
        queue.chunks.append(
            (id, number, end, chunk.count, chunk.node, chunk.time, stamped(chunk.data))
        )
        queue.size += len(chunk.data)
        if keep is not None and end > keep:
            queue.trims[id, number] = end - keep
        if not number and self._results is not None:
            small = not self._results and len(chunk.data) <= _KEPT_RESULT_BYTES
            self._results = (chunk,) if small else None

    def update(self) -> None:
        self._over = False
        self._store.queue.runs[self.record.id] = self.record, State.OPEN

    def finish(self) -> None:
        self._over = True
        self._store.queue.runs[self.record.id] = self.record, State.OVER

    async def read(self, feed: Feed, position: int, limit: int) -> Sequence[Chunk]:
        if self._over and self._results is not None and feed is Feed.RESULTS:
            return [chunk for chunk in self._results if chunk.end > position]
        where = self.record.id, int(feed), position, limit, 0
        return [Chunk(*row) for row in await self._store.look_up(lookups.CHUNKS, where)]


class SqlStore:
    durable = True

    def __init__(self, database: SqliteFile) -> None:
        self._database, self._owner = database, uuid.uuid4().hex
        self.queue = Writes()
        self._engine: sa.Engine | None = None
        self._writing, self._readers = trio.Semaphore(1), trio.CapacityLimiter(_READERS)
        self._expired_up_to: dict[Feed, Place] = {}
        self._outlines: dict[OutlineKey, Outline] = {}  # the one used last comes last
        self._commit_seconds = self._lookup_seconds = 0.0  # moving averages
        # A virtual clock would jump ahead while the loop waits for a thread.
        self._threads = not hasattr(trio.lowlevel.current_clock(), "jump")

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        stack = contextlib.ExitStack()
        try:
            self._engine = await self._call(lambda: stack.enter_context(self._database.opened()))
            self._writer, self._reader = (self._engine.raw_connection() for _ in range(2))
            stack.callback(self._reader.close)
            stack.callback(self._writer.close)
            yield
        finally:
            self._engine = None
            with trio.CancelScope(shield=True):
                await self._call(stack.close)

    async def _call(
        self, function: Callable[[], Result], limiter: trio.CapacityLimiter | None = None
    ) -> Result:
        if not self._threads:
            return function()
        return await trio.to_thread.run_sync(function, limiter=limiter or trio.CapacityLimiter(1))

    @contextlib.contextmanager
    def _reporting(self) -> Any:
        if self._engine is None:
            raise Unavailable("the engine is closed; use it inside its `async with` block")
        try:
            yield self._engine
        except self._database.errors as error:
            # The driver's own error, because SQLAlchemy's quotes the statement's parameters.
            reason = getattr(error, "orig", error)
            raise Unavailable(f"the store {self._database} failed: {reason}") from None

    def _verified(self, rows: Sequence[Any]) -> Sequence[Any]:
        """If the last column holds blobs, they are checked against their checksums."""
        if rows and isinstance(rows[0][-1], bytes):
            return [(*row[:-1], verified(row[-1], self._database)) for row in rows]
        return rows

    async def select(self, statement: sa.Select[Any]) -> Sequence[Any]:
        def run() -> Sequence[Any]:
            with self._reporting() as engine, engine.connect() as connection:
                return self._verified(connection.execute(statement).all())

        return await self._call(run, self._readers)

    async def look_up(self, sql: str, key: tuple[Any, ...]) -> Sequence[Any]:
        """On the loop while that is quick: beside a busy loop, a thread waits long for the GIL."""

        def in_thread() -> Sequence[Any]:
            with self._reporting() as engine, engine.connect() as connection:
                return self._verified(connection.exec_driver_sql(sql, key).all())

        if self._lookup_seconds >= _QUICK_SECONDS:
            self._lookup_seconds -= self._lookup_seconds / 64  # so that the loop is tried again
            return await self._call(in_thread, self._readers)
        await trio.lowlevel.checkpoint()
        began = perf_counter()
        with self._reporting():
            assert self._reader.driver_connection is not None
            rows = self._verified(self._reader.driver_connection.execute(sql, key).fetchall())
        self._lookup_seconds += (perf_counter() - began - self._lookup_seconds) / 16
        return rows

    async def commit(self) -> None:
        taken, self.queue = self.queue, Writes()
        if not (statements := taken.statements(self._owner)):
            return
        small = (
            len(taken.chunks) + len(taken.documents) <= _SMALL_ROWS and taken.size < _SMALL_BYTES
        )
        try:
            if small and self._commit_seconds < _QUICK_SECONDS and self._writing.value:
                self._write(statements, small)
            else:
                async with self._writing:
                    await self._call(functools.partial(self._write, statements, small))
        except BaseException:
            taken.extend(self.queue)
            for (id,) in self.queue.deleted:
                taken.delete_run(id)
            self.queue = taken
            raise

    def _write(self, statements: list[Statement], timed: bool) -> None:
        connection = self._writer.driver_connection
        assert connection is not None
        try:
            with connection:
                for sql, rows in statements:
                    connection.executemany(sql, rows)
                began = perf_counter()
        except self._database.errors as error:
            raise Unavailable(f"the store {self._database} failed: {error}") from None
        if timed:
            self._commit_seconds += (perf_counter() - began - self._commit_seconds) / 16

    def write_document(self, kind: str, session_id: str, key: str, data: bytes | None) -> None:
        if data is None:
            self.queue.documents.append((writes.DELETE_DOCUMENT, [(session_id, kind, key)]))
        else:
            self.queue.documents.append(
                (writes.PUT_DOCUMENT, [(session_id, kind, key, stamped(data))])
            )
            self.queue.size += len(data)

    def delete_documents(self, session_id: str) -> None:
        self.queue.documents.append((writes.DELETE_DOCUMENTS, [(session_id,)]))
        self.queue.size += _SMALL_BYTES  # there may be any number

    async def read_document(self, kind: str, session_id: str, key: str) -> bytes | None:
        found = sa.select(documents.c.data).filter_by(kind=kind, session_id=session_id, key=key)
        return next((data for (data,) in await self.select(found)), None)

    async def list_documents(self, kind: str) -> Sequence[tuple[str, str, bytes]]:
        columns = documents.c.session_id, documents.c["key"], documents.c.data
        return sorted(map(tuple, await self.select(sa.select(*columns).filter_by(kind=kind))))

    def append_audit(self, execution_id: str, entry: bytes) -> None:
        self.queue.documents.append((writes.ADD_AUDIT, [(execution_id, stamped(entry))]))

    async def list_audit(
        self, execution_id: str | None, limit: int, sessions: Collection[str] | None = None
    ) -> Sequence[bytes]:
        page = sa.select(audit.c.data).order_by(audit.c.number.desc()).limit(limit)
        page = page if execution_id is None else page.filter_by(run_id=execution_id)
        if sessions is not None:
            theirs = runs.c.id == audit.c.run_id, runs.c.session_id.in_(sessions)
            page = page.where(sa.exists().where(*theirs))
        return [data for (data,) in await self.select(page)]

    def create_run(self, record: RunRecord) -> SqlRunFile:
        self.queue.runs[record.id] = record, State.OPEN
        return SqlRunFile(self, record, is_new=True)

    def delete_run(self, execution_id: str) -> None:
        self.queue.delete_run(execution_id)

    async def _file(self, row: Sequence[Any]) -> SqlRunFile | None:
        key: OutlineKey = row[0], row[1], row[2]
        if (outline := self._outlines.pop(key, None)) is None:
            if not (found := await self.look_up(lookups.OUTLINE, key)):
                return None  # it was pruned between the two reads
            outline = Outline.unpack(found[0][0])
        self._outlines[key] = outline
        if len(self._outlines) > _KEPT_OUTLINES:
            del self._outlines[next(iter(self._outlines))]
        return SqlRunFile(self, RunRecord.unpack(row[3], outline))

    async def find_run(self, execution_id: str) -> SqlRunFile | None:
        rows = await self.look_up(lookups.RUN, (execution_id,))
        return await self._file(rows[0]) if rows else None

    async def find_key(self, session_id: str, workflow_id: str, key: str) -> str | None:
        rows = await self.look_up(lookups.KEY, (session_id, workflow_id, key))
        return rows[0][0] if rows else None

    def release_key(self, file: RunFile) -> None:
        file.record.key = None
        self.queue.documents.append((writes.RELEASE_KEY, [(file.record.id,)]))

    async def list_runs(self, query: RunQuery) -> Sequence[RunRow]:
        wanted = {name: getattr(query, name) for name in ("session_id", "workflow_id", "status")}
        page = sa.select(*(runs.c[name] for name in RunRow.__struct_fields__))
        page = page.filter_by(**{name: str(v) for name, v in wanted.items() if v is not None})
        if query.status is not None and not query.status.is_final:
            page = page.where(runs.c.state == State.OPEN)  # which an index finds
        if query.before is not None:
            page = page.where(runs.c.id < query.before)
        if query.text:
            page = page.where(runs.c.id.contains(query.text, autoescape=True))
        if query.since is not None:
            page = page.where(runs.c.id >= query.lowest_id, runs.c.started >= query.since)
        if query.until is not None:
            page = page.where(runs.c.started <= query.until)
        page = page.where(runs.c.state != State.PRUNED).order_by(runs.c.id.desc())
        rows = await self.select(page.limit(query.limit))
        return [msgspec.convert(row, RunRow, from_attributes=True) for row in rows]

    async def claim_runs(self) -> Sequence[tuple[SqlRunFile, Sequence[Chunk]]]:
        is_open = runs.c.state == State.OPEN
        journals: dict[str, list[Chunk]] = {}
        entries = sa.select(chunks.c.run_id, *lookups.CHUNK_COLUMNS).where(
            chunks.c.feed == Feed.JOURNAL
        )
        entries = entries.where(chunks.c.run_id.in_(sa.select(runs.c.id).where(is_open)))
        for id, *chunk in await self.select(entries.order_by(chunks.c.run_id, chunks.c.end)):
            journals.setdefault(id, []).append(Chunk(*chunk))
        rows = await self.select(sa.select(*lookups.RUN_COLUMNS).where(is_open).order_by(runs.c.id))
        files = [file for row in rows if (file := await self._file(row))]
        # Last, so that a store which turns out to be damaged is left untouched.
        claim = runs.update().where(is_open).values(owner=self._owner, fence=runs.c.fence + 1)
        await self._transact(lambda connection: connection.execute(claim))
        return [(file, journals.get(file.record.id, [])) for file in files]

    async def prune(self, ended_before: float | None, keep: int | None) -> bool:
        return await self._transact(lambda connection: prune_step(connection, ended_before, keep))

    async def expire(self, feed: Feed, ended_before: float | None, keep: int | None) -> bool:
        since = self._expired_up_to.get(feed, (0.0, ""))
        last = await self._transact(lambda on: expire_step(on, feed, ended_before, keep, since))
        self._expired_up_to[feed] = last or since
        return last is not None

    async def _transact(self, work: Callable[[sa.Connection], Result]) -> Result:
        def run() -> Result:
            with self._reporting() as engine, engine.begin() as connection:
                return work(connection)

        async with self._writing:
            return await self._call(run)
