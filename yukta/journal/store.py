"""What the engine needs of a store.

Writes are plain calls that only queue, because the engine makes them in the middle of its own
indivisible steps. `commit` applies all that is queued, in order and as one transaction. A read
must see what has been committed, and may see more.
"""

from collections.abc import Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from yukta.journal.records import Chunk, Feed, RunQuery, RunRecord, RunRow

OUTAGE_PAUSE = 0.25  # seconds between tries, while a store is `Unavailable`


class RunFile(Protocol):
    """One run in a store."""

    @property
    def record(self) -> RunRecord: ...

    def append(self, feed: Feed, chunk: Chunk, keep: int | None = None) -> None:
        """Add to a feed. Chunks that lie wholly before the newest *keep* items may be dropped."""

    def update(self) -> None:
        """Save the record of a live run, whose status has changed, for listings."""

    def finish(self) -> None:
        """Save the record as that of a run which is over. It may be called again."""

    async def read(self, feed: Feed, position: int, limit: int) -> Sequence[Chunk]:
        """Up to *limit* chunks, in order, that hold items from *position* on."""


class Store(Protocol):
    @property
    def durable(self) -> bool:
        """False if writes apply at once and end with the process. Then nothing is journaled."""

    def opened(self) -> AbstractAsyncContextManager[object]:
        """The store is usable inside this context."""

    async def commit(self) -> None:
        """Take the queue before any await, and store it. On `Unavailable` it stays queued."""

    def write_document(self, kind: str, session_id: str, key: str, data: bytes | None) -> None:
        """Documents are all that is not a run: sessions, versions, schedules. None deletes."""

    def delete_documents(self, session_id: str) -> None: ...

    async def read_document(self, kind: str, session_id: str, key: str) -> bytes | None: ...

    async def list_documents(self, kind: str) -> Sequence[tuple[str, str, bytes]]:
        """The session id, key and data of each, sorted."""

    def append_audit(self, execution_id: str, entry: bytes) -> None:
        """An entry goes when its run is pruned."""

    async def list_audit(
        self, execution_id: str | None, limit: int, sessions: Collection[str] | None = None
    ) -> Sequence[bytes]:
        """The newest first. With *sessions*, only those about their runs."""

    def create_run(self, record: RunRecord) -> RunFile: ...

    def delete_run(self, execution_id: str) -> None: ...

    async def find_run(self, execution_id: str) -> RunFile | None:
        """With `Sharing`, the record of a run that is not over has `elsewhere` set."""

    async def find_key(self, session_id: str, workflow_id: str, key: str) -> str | None:
        """The id of the run that was started with this idempotency key."""

    def release_key(self, file: RunFile) -> None:
        """Take its key from a run that is over, so that a new run may have it."""

    async def list_runs(self, query: RunQuery) -> Sequence[RunRow]:
        """The newest first."""

    async def claim_runs(self) -> Sequence[tuple[RunFile, Sequence[Chunk]]]:
        """The runs that are not over, each with its journal feed, the oldest first.

        With `Sharing`, only those that are on offer to this engine.
        """

    async def prune(self, ended_before: float | None, keep: int | None) -> bool:
        """Remove some finished runs that ended too long ago, or are not among the newest *keep*.

        Each call is a small step, and returns whether there may be more. The child of an
        unfinished run stays.
        """

    async def expire(self, feed: Feed, ended_before: float | None, keep: int | None) -> bool:
        """Like `prune`, but remove only one feed of those runs."""
