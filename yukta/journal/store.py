"""What the engine needs of a store.

Writes are plain calls that only queue: the engine makes them in the middle of its own indivisible
steps. They take effect in order, and everything queued between two awaits takes effect together.
Every read sees the writes queued before it.
"""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from yukta.journal.records import Chunk, Feed, RunRecord
from yukta.values import Json


class RunFile(Protocol):
    """One run in a store."""

    @property
    def record(self) -> RunRecord: ...

    def append(self, feed: Feed, chunk: Chunk, keep: int | None) -> None:
        """Add to a feed. Chunks that lie wholly before the newest *keep* items may be dropped."""

    def finish(self) -> None:
        """Note that the record is final."""

    async def read(self, feed: Feed, position: int, limit: int) -> Sequence[Chunk]:
        """Up to *limit* chunks, in order, that hold items from *position* on."""


class Store(Protocol):
    def opened(self) -> AbstractAsyncContextManager[object]:
        """The store is usable inside this context."""

    async def committed(self) -> None:
        """Return once all writes queued so far are safe."""

    def write_session(self, session_id: str, definition: Json) -> None: ...

    async def read_session(self, session_id: str) -> Json | None: ...

    async def session_ids(self) -> list[str]:
        """Sorted."""

    def create_run(self, record: RunRecord) -> RunFile: ...

    async def find_run(self, execution_id: str) -> RunFile | None: ...

    async def list_runs(
        self, session_id: str | None, workflow_id: str | None, before: str | None, limit: int
    ) -> Sequence[RunRecord]:
        """The newest first, and only those whose id sorts *before* the one given."""

    def write_value(self, session_id: str, namespace: str, key: str, value: Json) -> None:
        """None deletes the value."""

    async def read_value(self, session_id: str, namespace: str, key: str) -> Json | None: ...

    async def count_values(self, session_id: str) -> int: ...
