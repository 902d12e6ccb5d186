"""The store that keeps everything in this process, and loses it with the process."""

import bisect
import contextlib
import itertools
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from operator import attrgetter

from yukta.journal.records import Chunk, Feed, RunQuery, RunRecord, RunRow
from yukta.journal.store import RunFile

RETAINED_RUNS = RETAINED_AUDIT = 10_000
_end = attrgetter("end")


class MemoryRunFile:
    """It holds its own feeds, so it stays readable for whoever has it once the store lets go."""

    __slots__ = ("_feeds", "_store", "over", "record")

    def __init__(self, store: "MemoryStore", record: RunRecord) -> None:
        self._store, self.record, self.over = store, record, False
        self._feeds: dict[Feed, list[Chunk]] = {}

    def append(self, feed: Feed, chunk: Chunk, keep: int | None = None) -> None:
        chunks = self._feeds.setdefault(feed, [])
        chunks.append(chunk)
        # Trimming shifts the whole list, so it waits until there is a good deal to trim.
        if keep is not None and chunk.end - chunks[0].position > keep + keep // 4:
            del chunks[: bisect.bisect_right(chunks, chunk.end - keep, key=_end)]

    def drop(self, feed: Feed) -> None:
        self._feeds.pop(feed, None)

    def update(self) -> None:
        pass

    def finish(self) -> None:
        if not self.over:
            self.over = True
            self._store.retain(self)

    async def read(self, feed: Feed, position: int, limit: int) -> Sequence[Chunk]:
        chunks = self._feeds.get(feed, ())
        first = bisect.bisect_right(chunks, position, key=_end) if position else 0
        return chunks[first : first + limit]


class MemoryStore:
    durable = False

    def __init__(self, retained_runs: int | None = None) -> None:
        self._retained_runs = RETAINED_RUNS if retained_runs is None else retained_runs
        self._documents: dict[str, dict[str, dict[str, bytes]]] = {}  # by kind, session and key
        self._runs: dict[str, MemoryRunFile] = {}
        self._keys: dict[tuple[str, str, str | None], str] = {}
        self._audit: deque[tuple[str, bytes]] = deque(maxlen=RETAINED_AUDIT)
        self._finished: deque[MemoryRunFile] = deque()

    def opened(self) -> contextlib.AbstractAsyncContextManager[object]:
        return contextlib.nullcontext()

    async def commit(self) -> None:
        pass

    def write_document(self, kind: str, session_id: str, key: str, data: bytes | None) -> None:
        documents = self._documents.setdefault(kind, {}).setdefault(session_id, {})
        if data is None:
            documents.pop(key, None)
        else:
            documents[key] = data

    def delete_documents(self, session_id: str) -> None:
        for by_session in self._documents.values():
            by_session.pop(session_id, None)

    async def read_document(self, kind: str, session_id: str, key: str) -> bytes | None:
        return self._documents.get(kind, {}).get(session_id, {}).get(key)

    async def list_documents(self, kind: str) -> Sequence[tuple[str, str, bytes]]:
        return sorted(
            (session_id, key, data)
            for session_id, documents in self._documents.get(kind, {}).items()
            for key, data in documents.items()
        )

    def append_audit(self, execution_id: str, entry: bytes) -> None:
        self._audit.append((execution_id, entry))

    async def list_audit(
        self, execution_id: str | None, limit: int, sessions: Collection[str] | None = None
    ) -> Sequence[bytes]:
        def is_shown(id: str) -> bool:
            file = self._runs.get(id)
            return sessions is None or bool(file and file.record.outline.session_id in sessions)

        entries = reversed(self._audit)
        matching = (entry for id, entry in entries if execution_id in (None, id) and is_shown(id))
        return list(itertools.islice(matching, limit))

    def create_run(self, record: RunRecord) -> MemoryRunFile:
        file = self._runs[record.id] = MemoryRunFile(self, record)
        if record.key is not None:
            self._keys[_key_of(record)] = record.id
        return file

    def delete_run(self, execution_id: str) -> None:
        if (file := self._runs.pop(execution_id, None)) and file.record.key is not None:
            del self._keys[_key_of(file.record)]

    def retain(self, file: MemoryRunFile) -> None:
        self._finished.append(file)
        # A child that has just ended is about to be read by its parent.
        while len(self._finished) > self._retained_runs + (file.record.parent_id is not None):
            self.delete_run(self._finished.popleft().record.id)

    async def find_run(self, execution_id: str) -> MemoryRunFile | None:
        return self._runs.get(execution_id)

    async def find_key(self, session_id: str, workflow_id: str, key: str) -> str | None:
        return self._keys.get((session_id, workflow_id, key))

    def release_key(self, file: RunFile) -> None:
        self._keys.pop(_key_of(file.record), None)
        file.record.key = None

    async def list_runs(self, query: RunQuery) -> Sequence[RunRow]:
        matching = (
            record.row()
            for record in (file.record for file in reversed(self._runs.values()))
            if (query.before is None or record.id < query.before)
            and query.session_id in (None, record.outline.session_id)
            and query.workflow_id in (None, record.outline.workflow_id)
            and query.status in (None, record.status)
            and (query.text or "") in record.id
            and (query.since is None or record.started >= query.since)
            and (query.until is None or record.started <= query.until)
        )
        return list(itertools.islice(matching, query.limit))

    async def claim_runs(self) -> Sequence[tuple[MemoryRunFile, Sequence[Chunk]]]:
        unfinished = [file for file in self._runs.values() if not file.over]
        return [(file, await file.read(Feed.JOURNAL, 0, 2**31)) for file in unfinished]

    def _expired(self, ended_before: float | None, keep: int | None) -> Iterator[MemoryRunFile]:
        surplus = 0 if keep is None else len(self._finished) - keep
        for age, file in enumerate(self._finished):
            parent = self._runs.get(file.record.parent_id or "")
            expired = age < surplus or (file.record.ended or 0) < (ended_before or 0)
            if expired and (parent is None or parent.over):
                yield file

    async def prune(self, ended_before: float | None, keep: int | None) -> bool:
        for file in self._expired(ended_before, keep):
            self.delete_run(file.record.id)
        self._finished = deque(file for file in self._finished if file.record.id in self._runs)
        return False

    async def expire(self, feed: Feed, ended_before: float | None, keep: int | None) -> bool:
        for file in self._expired(ended_before, keep):
            file.drop(feed)
        return False


def _key_of(record: RunRecord) -> tuple[str, str, str | None]:
    return record.outline.session_id, record.outline.workflow_id, record.key
