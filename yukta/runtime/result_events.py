"""A run's results, the ends of its terminals and its own end, as one numbered sequence."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec.structs import replace

from yukta.journal import Chunk, Feed, RunFile
from yukta.nodes import Role
from yukta.progress import end_of
from yukta.runtime.feeds import Cursor, Reader
from yukta.status import Status
from yukta.values import Json, decode

if TYPE_CHECKING:
    from yukta.runtime.runtime import Runtime

_BYTES_A_BATCH, _BYTES_AN_EVENT = 1 << 15, 128  # so that tiny results make no huge batch


class ResultEvent(msgspec.Struct, frozen=True):
    kind: Literal["RESULT", "NODE_END", "EXECUTION_END"]
    sequence: int
    time: datetime
    node_id: str | None
    payload: Json = None
    status: Status | None = None
    truncated: bool = False
    """Whether a cap has removed events just before this one."""


class ResultEvents(Reader[ResultEvent]):
    def __init__(self, runtime: "Runtime", file: RunFile, node: int | None, start: int) -> None:
        super().__init__()
        self._runtime, self._record = runtime, (record := file.record)
        self._nodes, self._only = record.outline.nodes, node
        self._terminals = [i for i, each in enumerate(self._nodes) if each.role is Role.TERMINAL]
        self._cursor = Cursor(runtime, file, Feed.RESULTS)
        total = record.result_count
        oldest = total - (runtime.settings.retained_results or total)
        # An event's number is that of the results and the ends before it.
        self._cursor.position = min(max(start - len(self._terminals), oldest, 0), total)
        self._first = self._cursor.position  # which may lie within a chunk
        self.next_sequence = start
        """Where a later reader would go on, once every event that was read has been taken."""
        self._chunks: list[Chunk] = []  # read and not yet turned into events, the next one last
        self._ends_passed, self._stored_ends = 0, 0
        self._cut = False
        self.final_status: Status | None = None
        """The run's, once its last event has been read."""

    async def _read(self, wait: bool) -> list[ResultEvent] | None:
        record, cursor = self._record, self._cursor
        cursor.patient = wait
        if self._chunks:
            await self._runtime.scheduler.breathe()
            return self._chosen(self._unpack())
        while self._is_up_to_date():
            if record.elsewhere:
                await cursor.catch_up(wait=wait)
                if not wait and record.elsewhere and self._is_up_to_date():
                    return None
                continue
            if (run := self._runtime.live.get(record.id)) is None:
                cursor.check_not_left()
                return None if self.final_status else self._chosen(self._last_events())
            if not (wait or run.sealed):
                return None
            await run.wait_for_news()
        known = len(record.terminal_ends)
        self._chunks = list(await cursor.growing_page(2))[::-1]
        self._stored_ends = known
        return self._chosen(self._unpack())

    def _is_up_to_date(self) -> bool:
        record = self._record
        ends_passed = self._ends_passed >= len(record.terminal_ends)
        return ends_passed and self._cursor.position >= record.result_count

    def _unpack(self) -> Iterator[tuple[int | None, ResultEvent]]:
        size = 0
        while self._chunks and size < _BYTES_A_BATCH:
            chunk = self._chunks.pop()
            size += len(chunk.data) + _BYTES_AN_EVENT * chunk.count
            yield from self._ends_up_to(chunk.position, len(self._record.terminal_ends))
            time, id = datetime.fromtimestamp(chunk.time, UTC), self._nodes[chunk.node].id
            unwanted = max(self._first - chunk.position, 0)
            first = chunk.position + unwanted + self._ends_passed
            for sequence, payload in enumerate(decode(chunk.data)[unwanted:], first):
                yield chunk.node, ResultEvent("RESULT", sequence, time, id, payload)
        if not self._chunks:
            yield from self._ends_up_to(self._cursor.position, self._stored_ends)

    def _ends_up_to(self, position: int, known: int) -> Iterator[tuple[int, ResultEvent]]:
        for index, results_before in self._record.terminal_ends[self._ends_passed : known]:
            if results_before > position:
                return
            yield self._node_end(index, results_before)

    def _node_end(self, index: int, results_before: int) -> tuple[int, ResultEvent]:
        end, sequence = end_of(self._record, index), results_before + self._ends_passed
        assert end is not None
        self._ends_passed += 1
        time = datetime.fromtimestamp(end.time, UTC)
        return index, ResultEvent(
            "NODE_END", sequence, time, self._nodes[index].id, None, end.status
        )

    def _last_events(self) -> Iterator[tuple[int | None, ResultEvent]]:
        record, self.final_status = self._record, self._record.status
        placed = {index for index, _ in record.terminal_ends}
        for index in self._terminals:
            if index not in placed:
                yield self._node_end(index, record.result_count)
        time = datetime.fromtimestamp(record.ended or 0, UTC)
        sequence = record.result_count + self._ends_passed
        yield None, ResultEvent("EXECUTION_END", sequence, time, None, None, record.status)

    def _chosen(self, events: Iterator[tuple[int | None, ResultEvent]]) -> list[ResultEvent]:
        chosen = []
        for index, event in events:
            if event.sequence < self.next_sequence:
                continue
            self._cut |= event.sequence > self.next_sequence
            self.next_sequence = event.sequence + 1
            if index is None or self._only in (None, index):
                chosen.append(replace(event, truncated=True) if self._cut else event)
                self._cut = False
        return chosen


async def last_results(runtime: "Runtime", file: RunFile) -> dict[str, Json]:
    """As of the call. Read backwards, so that it costs little more than those results."""
    record, found = file.record, dict[int, Json]()
    await Cursor(runtime, file, Feed.RESULTS).catch_up()
    nodes, end, span = record.outline.nodes, record.result_count, 1
    reached = sum(nodes[index].role is Role.TERMINAL for index in record.received)
    while end > 0 and len(found) < reached:
        cursor, latest = Cursor(runtime, file, Feed.RESULTS), dict[int, Chunk]()
        cursor.position = begin = max(end - span, 0)
        while cursor.position < end:
            page: Sequence[Chunk] = await cursor.page()
            latest |= {c.node: c for c in page if c.node not in found and c.position < end}
        found |= {node: decode(c.data)[: end - c.position][-1] for node, c in latest.items()}
        end, span = begin, span * 8
    return {nodes[index].id: found[index] for index in sorted(found)}
