"""Reading a run's results and log from the store, as they are or as they come."""

import abc
from collections.abc import AsyncIterator, Generator, Sequence
from datetime import UTC, datetime
from time import perf_counter
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec
import trio

from yukta.errors import Conflict, Unavailable
from yukta.journal import Chunk, Feed, RunFile
from yukta.journal.store import OUTAGE_PAUSE
from yukta.values import decode

if TYPE_CHECKING:
    from yukta.runtime.runtime import Runtime

Item = TypeVar("Item")

_PAGE, _PAGE_OF_LINES, _PAGE_BYTES = 64, 256, 4 << 20
_RESULTS = Feed.RESULTS  # an enum's attributes are slow to read


class LogLine(msgspec.Struct, frozen=True):
    time: datetime
    level: str
    node_id: str
    node_type: str
    stream: str
    text: str
    sequence: int

    def __str__(self) -> str:
        time = self.time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        source = f"[{time}] [{self.level}] [{self.node_id}/{self.node_type}]"
        return f"{source} {self.stream}: {self.text}"


class Reader(abc.ABC, Generic[Item]):
    """Awaited, it gives the items so far. Iterated, it follows them until the run is over.

    Cancelling a read loses no item.
    """

    def __init__(self) -> None:
        self._unread: list[Item] = []  # the next one last

    @abc.abstractmethod
    async def _read(self, wait: bool) -> list[Item] | None:
        """The next items, which may be none after a filter. None if no more are to be had."""

    async def next_batch(self, *, wait: bool = True) -> list[Item]:
        """The next items. Empty at the end or, unless *wait*, when there are no more yet."""
        batch, self._unread = self._unread[::-1], []
        while not batch and (read := await self._read(wait)) is not None:
            batch = read
        return batch

    async def so_far(self) -> list[Item]:
        """The items that have come and have not been read."""
        items: list[Item] = []
        try:
            while batch := await self.next_batch(wait=False):
                items += batch
        except BaseException:
            self._unread = items[::-1]
            raise
        return items

    def __await__(self) -> Generator[Any, None, list[Item]]:
        return self.so_far().__await__()

    def __aiter__(self) -> AsyncIterator[Item]:
        return self

    async def __anext__(self) -> Item:
        if not self._unread:
            self._unread = (await self.next_batch())[::-1]
            if not self._unread:
                raise StopAsyncIteration
        return self._unread.pop()


class Cursor:
    """A reader's place in one feed. A slow reader falls behind, and holds nothing up."""

    def __init__(self, runtime: "Runtime", file: RunFile, feed: Feed) -> None:
        self._runtime, self._file, self._feed = runtime, file, feed
        self.position = self._next_size = 0
        self.patient = False  # whoever follows a run also sits out an outage of the store

    @property
    def total(self) -> int:
        record, feed = self._file.record, self._feed
        if feed is _RESULTS:
            return record.result_count
        return record.log_count if feed is Feed.LOG else record.status_count

    def check_not_left(self) -> None:
        if self._file.record.id in self._runtime.left:
            raise Unavailable("the engine closed while the run was unfinished", "shutdown")

    async def growing_page(self, first: int, most: int = _PAGE) -> Sequence[Chunk]:
        """For a reader that may stop soon, as a request for one page of its own does."""
        chunks = await self.page(size := self._next_size or first)
        fitting = _PAGE_BYTES * len(chunks) // max(sum(len(chunk.data) for chunk in chunks), 1)
        self._next_size = min(4 * size, most, max(fitting, 1))
        return chunks

    async def page(self, size: int = _PAGE) -> Sequence[Chunk]:
        """The next chunks. They are stored, so no crash takes back what a reader has seen."""
        runtime, record = self._runtime, self._file.record
        if perf_counter() > runtime.scheduler.slice_end:
            await runtime.scheduler.breathe()
        while True:
            total = self.total
            self.check_not_left()
            unsettled = record.elsewhere or (runtime.committer and record.id in runtime.live)
            try:
                if unsettled and not record.elsewhere:
                    await runtime.committed(patient=self.patient)
                chunks = await self._file.read(self._feed, self.position, size)
                break
            except Unavailable:
                if runtime.closed or not (self.patient and runtime.cluster):
                    raise
            await trio.sleep(OUTAGE_PAUSE)
            await self.has_more()  # the run may be another engine's by now
        if unsettled:
            chunks = [chunk for chunk in chunks if chunk.position < total]
        self.position = chunks[-1].end if chunks else max(total, self.position)
        return chunks

    async def has_more(self) -> bool:
        """Wait until there is something to read (True), or until the run is over."""
        self.patient = True
        while self.position >= self.total:
            if self._file.record.elsewhere:
                await self.catch_up(wait=True)
            elif (run := self._runtime.live.get(self._file.record.id)) is None:
                return False
            else:
                await run.wait_for_news()
        return True

    async def catch_up(self, *, wait: bool = False) -> None:
        """With the engine that owns the run, if that is another."""
        if self._file.record.elsewhere:
            await self._runtime.elsewhere.catch_up(self._file, self._feed, wait=wait)


def payloads_in(
    runtime: "Runtime", chunks: Sequence[Chunk], node: int | None, annotation: Any
) -> list[Any]:
    payloads: list[Any] = []
    for chunk in chunks:
        if node is None or chunk.node == node:
            payloads += decode(chunk.data)
    return payloads if annotation is None else runtime.codec.reader(annotation)(payloads)


def _cut_results(runtime: "Runtime") -> Conflict:
    limit = runtime.settings.retained_results
    if limit is None:
        return Conflict("the run's results have been removed, as their retention has ended")
    return Conflict(f"results were cut: yukta.results.retained-events keeps the newest {limit}")


async def _next_results(runtime: "Runtime", cursor: Cursor) -> Sequence[Chunk]:
    wanted = cursor.position
    chunks = await cursor.page()
    if not chunks or chunks[0].position > wanted:
        raise _cut_results(runtime)
    return chunks


async def read_results(
    runtime: "Runtime", file: RunFile, node: int | None, annotation: Any, *, patient: bool
) -> list[Any]:
    """The results so far. Raises `Conflict` if a cap has cut some."""
    end = file.record.result_count
    is_at_hand = not (runtime.committer or file.record.elsewhere)
    # The usual lone result, which in memory needs none of a cursor's care.
    is_lone = end == 1 and is_at_hand and perf_counter() < runtime.scheduler.slice_end
    if is_lone and (chunks := await file.read(_RESULTS, 0, 1)):
        return payloads_in(runtime, chunks, node, annotation)
    cursor = Cursor(runtime, file, _RESULTS)
    cursor.patient = patient
    if file.record.elsewhere:
        await cursor.catch_up()
        end = file.record.result_count
    if end > (runtime.settings.retained_results or end):
        raise _cut_results(runtime)
    payloads: list[Any] = []
    while cursor.position < end:
        payloads += payloads_in(runtime, await _next_results(runtime, cursor), node, annotation)
    return payloads


class ResultStream(Reader[Any]):
    def __init__(
        self, runtime: "Runtime", file: RunFile, node: int | None, annotation: Any, at_end: Any
    ) -> None:
        super().__init__()
        self._runtime, self._cursor = runtime, Cursor(runtime, file, Feed.RESULTS)
        self._node, self._annotation, self._at_end = node, annotation, at_end

    async def _read(self, wait: bool) -> list[Any] | None:
        cursor = self._cursor
        if not wait and cursor.position >= cursor.total:
            await cursor.catch_up()
        if await cursor.has_more() if wait else cursor.position < cursor.total:
            chunks = await _next_results(self._runtime, cursor)
            return payloads_in(self._runtime, chunks, self._node, self._annotation)
        if wait:
            self._at_end()
        return None


class LogStream(Reader[LogLine]):
    def __init__(self, runtime: "Runtime", file: RunFile, node: int | None, start: int) -> None:
        super().__init__()
        self._cursor, self._node = Cursor(runtime, file, Feed.LOG), node
        self._cursor.position, self._record = start, file.record
        self._end: int | None = None  # of the lines so far, which a busy run must not push away

    async def _read(self, wait: bool) -> list[LogLine] | None:
        cursor, nodes = self._cursor, self._record.outline.nodes
        if self._end is None:
            await cursor.catch_up()
            self._end = cursor.total
        if not (await cursor.has_more() if wait else cursor.position < self._end):
            self._end = None
            return None
        wanted, chunks = cursor.position, await cursor.growing_page(_PAGE, _PAGE_OF_LINES)
        lines = []
        if (first := chunks[0].position if chunks else cursor.position) > wanted:
            lines.append(self._notice(wanted, first, chunks[0] if chunks else None))
        for chunk in chunks:
            if self._node in (None, chunk.node):
                [(level, stream, text)] = decode(chunk.data)
                node, time = nodes[chunk.node], datetime.fromtimestamp(chunk.time, UTC)
                lines.append(LogLine(time, level, node.id, node.type, stream, text, chunk.position))
        return lines

    def _notice(self, wanted: int, first: int, chunk: Chunk | None) -> LogLine:
        record = self._record
        node = record.outline.nodes[chunk.node if chunk else 0]
        time = datetime.fromtimestamp(chunk.time if chunk else record.ended or record.started, UTC)
        cap = "yukta.logs.max-lines" if chunk else "the log's retention"
        text = f"{first - wanted} earlier lines were dropped ({cap})"
        return LogLine(time, "WARN", node.id, node.type, "STDERR", text, first - 1)
