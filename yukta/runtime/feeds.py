"""Reading a run's results and log from the store, as they are or as they come."""

from collections.abc import AsyncIterator, Generator, Sequence
from datetime import UTC, datetime
from time import perf_counter
from typing import TYPE_CHECKING, Any

import attrs

from yukta.errors import Conflict, Unavailable
from yukta.journal import Chunk, Feed, RunFile
from yukta.values import decode

if TYPE_CHECKING:
    from yukta.runtime.runtime import Runtime

_PAGE = 64
_RESULTS = Feed.RESULTS  # an enum's attributes are slow to read


@attrs.frozen
class LogLine:
    time: datetime
    level: str
    node_id: str
    node_type: str
    stream: str
    text: str

    def __str__(self) -> str:
        time = self.time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        source = f"[{time}] [{self.level}] [{self.node_id}/{self.node_type}]"
        return f"{source} {self.stream}: {self.text}"


class Cursor:
    """A reader's place in one feed. A slow reader falls behind, and holds nothing up."""

    def __init__(self, runtime: "Runtime", file: RunFile, feed: Feed) -> None:
        self._runtime, self._file, self._feed = runtime, file, feed
        self.position = 0
        self._patient = False

    @property
    def total(self) -> int:
        record = self._file.record
        return record.result_count if self._feed is _RESULTS else record.log_count

    async def page(self) -> Sequence[Chunk]:
        if perf_counter() > self._runtime.scheduler.slice_end:
            await self._runtime.scheduler.breathe()
        total = self.total
        if self._file.record.id in self._runtime.left:
            raise Unavailable("the engine closed while the run was unfinished")
        if self._runtime.committer and self._file.record.id in self._runtime.live:
            await self._runtime.committed(patient=self._patient)
        chunks = await self._file.read(self._feed, self.position, _PAGE)
        self.position = chunks[-1].end if chunks else total
        return chunks

    async def has_more(self) -> bool:
        """Wait until there is something to read (True), or until the run is over."""
        self._patient = True  # whoever follows a run also sits out an outage of the store
        while self.position >= self.total:
            if (run := self._runtime.live.get(self._file.record.id)) is None:
                return False
            await run.wait_for_news()
        return True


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
        return Conflict("the run's results have been removed (yukta.execution-log.retention)")
    return Conflict(f"results were cut: yukta.results.retained-events keeps the newest {limit}")


async def _next_results(runtime: "Runtime", cursor: Cursor) -> Sequence[Chunk]:
    wanted = cursor.position
    chunks = await cursor.page()
    if not chunks or chunks[0].position > wanted:
        raise _cut_results(runtime)
    return chunks


async def read_results(
    runtime: "Runtime", file: RunFile, node: int | None, annotation: Any
) -> list[Any]:
    """The results so far. Raises `Conflict` if a cap has cut some."""
    cursor, end = Cursor(runtime, file, _RESULTS), file.record.result_count
    if end > (runtime.settings.retained_results or end):
        raise _cut_results(runtime)
    payloads: list[Any] = []
    while cursor.position < end:
        payloads += payloads_in(runtime, await _next_results(runtime, cursor), node, annotation)
    return payloads


class ResultStream:
    """Not a generator, so that leaving an `async for` early needs no clean-up."""

    def __init__(
        self, runtime: "Runtime", file: RunFile, node: int | None, annotation: Any, at_end: Any
    ) -> None:
        self._runtime, self._cursor = runtime, Cursor(runtime, file, Feed.RESULTS)
        self._node, self._annotation, self._at_end = node, annotation, at_end
        self._unread: list[Any] = []

    def __aiter__(self) -> AsyncIterator[Any]:
        return self

    async def __anext__(self) -> Any:
        while not self._unread:
            if not await self._cursor.has_more():
                self._at_end()
                raise StopAsyncIteration
            chunks = await _next_results(self._runtime, self._cursor)
            self._unread = payloads_in(self._runtime, chunks, self._node, self._annotation)[::-1]
        return self._unread.pop()


class LogStream:
    """Awaited, it gives the lines so far. Iterated, it follows the log until the run is over."""

    def __init__(self, runtime: "Runtime", file: RunFile, node: int | None) -> None:
        self._cursor, self._node = Cursor(runtime, file, Feed.LOG), node
        self._nodes = file.record.outline.nodes
        self._unread: list[LogLine] = []

    async def _next_lines(self) -> list[LogLine]:
        wanted, lines = self._cursor.position, []
        for chunk in await self._cursor.page():
            entries = decode(chunk.data) if self._node in (None, chunk.node) else []
            if chunk.position > wanted:
                notice = (
                    f"{chunk.position - wanted} earlier lines were dropped (yukta.logs.max-lines)"
                )
                entries.insert(0, ("WARN", "STDERR", notice))
            wanted = chunk.position + chunk.count
            node, time = self._nodes[chunk.node], datetime.fromtimestamp(chunk.time, UTC)
            lines += [LogLine(time, level, node.id, node.type, *rest) for level, *rest in entries]
        return lines

    async def _so_far(self) -> list[LogLine]:
        end, lines = self._cursor.total, []
        while self._cursor.position < end:
            lines += await self._next_lines()
        return lines

    def __await__(self) -> Generator[Any, None, list[LogLine]]:
        return self._so_far().__await__()

    def __aiter__(self) -> AsyncIterator[LogLine]:
        return self

    async def __anext__(self) -> LogLine:
        while not self._unread:
            if not await self._cursor.has_more():
                raise StopAsyncIteration
            self._unread = (await self._next_lines())[::-1]
        return self._unread.pop()
