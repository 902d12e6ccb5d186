"""The store that keeps everything in this process, and loses it with the process."""

import bisect
import contextlib
import itertools
from collections import deque
from collections.abc import Sequence

from yukta.journal.records import Chunk, Feed, RunRecord
from yukta.values import Json

RETAINED_RUNS = 10_000


def _end(chunk: Chunk) -> int:
    return chunk.position + chunk.count


class MemoryRunFile:
    """It holds its own feeds, so it stays readable for whoever has it once the store lets go."""

    __slots__ = ("_feeds", "_store", "record")

    def __init__(self, store: "MemoryStore", record: RunRecord) -> None:
        self._store, self.record = store, record
        self._feeds: tuple[list[Chunk], ...] = ([], [])

    def append(self, feed: Feed, chunk: Chunk, keep: int | None) -> None:
        chunks = self._feeds[feed]
        chunks.append(chunk)
        # Trimming shifts the whole list, so it waits until there is a good deal to trim.
        if keep is not None and chunk.position - chunks[0].position > keep + keep // 4:
            del chunks[: bisect.bisect_right(chunks, _end(chunk) - keep, key=_end)]

    def finish(self) -> None:
        self._store.retain(self.record.id)

    async def read(self, feed: Feed, position: int, limit: int) -> Sequence[Chunk]:
        chunks = self._feeds[feed]
        first = bisect.bisect_right(chunks, position, key=_end) if position else 0
        return chunks[first : first + limit]


class MemoryStore:
    def __init__(self, retained_runs: int | None = None) -> None:
        self._retained_runs = RETAINED_RUNS if retained_runs is None else retained_runs
        self._sessions: dict[str, Json] = {}
        self._runs: dict[str, MemoryRunFile] = {}
        self._finished: deque[str] = deque()
        self._values: dict[str, dict[tuple[str, str], Json]] = {}

    def opened(self) -> contextlib.AbstractAsyncContextManager[object]:
        return contextlib.nullcontext()

    async def committed(self) -> None:
        pass

    def write_session(self, session_id: str, definition: Json) -> None:
        self._sessions[session_id] = definition

    async def read_session(self, session_id: str) -> Json | None:
        return self._sessions.get(session_id)

    async def session_ids(self) -> list[str]:
        return sorted(self._sessions)

    def create_run(self, record: RunRecord) -> MemoryRunFile:
        file = self._runs[record.id] = MemoryRunFile(self, record)
        return file

    def retain(self, execution_id: str) -> None:
        self._finished.append(execution_id)
        if len(self._finished) > self._retained_runs:
            del self._runs[self._finished.popleft()]

    async def find_run(self, execution_id: str) -> MemoryRunFile | None:
        return self._runs.get(execution_id)

    async def list_runs(
        self, session_id: str | None, workflow_id: str | None, before: str | None, limit: int
    ) -> Sequence[RunRecord]:
        matching = (
            record
            for record in (file.record for file in reversed(self._runs.values()))
            if (before is None or record.id < before)
            and session_id in (None, record.outline.session_id)
            and workflow_id in (None, record.outline.workflow_id)
        )
        return list(itertools.islice(matching, limit))

    def write_value(self, session_id: str, namespace: str, key: str, value: Json) -> None:
        values = self._values.setdefault(session_id, {})
        if value is None:
            values.pop((namespace, key), None)
        else:
            values[namespace, key] = value

    async def read_value(self, session_id: str, namespace: str, key: str) -> Json | None:
        return self._values.get(session_id, {}).get((namespace, key))

    async def count_values(self, session_id: str) -> int:
        return len(self._values.get(session_id, ()))
