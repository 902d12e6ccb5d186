"""Calls on a database from the loop: which of them need a thread, and what a failure says."""

import abc
import contextlib
import functools
import math
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from time import perf_counter
from typing import Any, TypeVar

import sqlalchemy as sa
import trio

from yukta import Unavailable
from yukta_plugins.sql_store.checksums import verified
from yukta_plugins.sql_store.database import (
    SILENCE_SECONDS,
    Busy,
    Database,
    File,
    Row,
    Server,
    Step,
)
from yukta_plugins.sql_store.together import Together

Result = TypeVar("Result")

_QUICK_SECONDS = 0.001
_READERS = 4


class Link(abc.ABC):
    def __init__(self, database: Database) -> None:
        self.database = database
        self._engine: sa.Engine | None = None
        self._readers = trio.CapacityLimiter(_READERS)
        # A virtual clock would jump ahead while the loop waits for a thread.
        self.is_virtual = hasattr(trio.lowlevel.current_clock(), "jump")

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        stack = contextlib.ExitStack()
        try:
            self._engine = await self._call(lambda: stack.enter_context(self.database.opened()))
            yield
        finally:
            self._engine = None
            with trio.CancelScope(shield=True):
                await self._call(stack.close)

    async def _call(
        self, function: Callable[[], Result], limiter: trio.CapacityLimiter | None = None
    ) -> Result:
        if self.is_virtual:
            return function()
        return await trio.to_thread.run_sync(function, limiter=limiter or trio.CapacityLimiter(1))

    def _failure(self, error: Exception) -> Unavailable:
        # The driver's own first line, because the rest may quote the statement's parameters.
        reason = str(getattr(error, "orig", error)).partition("\n")[0]
        return Unavailable(f"the store {self.database} failed: {reason}")

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[sa.Engine]:
        if self._engine is None:
            raise Unavailable("the engine is closed; use it inside its `async with` block")
        try:
            yield self._engine
        except self.database.errors as error:
            raise self._failure(error) from None

    async def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        def run() -> Result:
            with self._reporting():
                return function(*arguments)

        return await self._call(run)

    def _verified(self, rows: Sequence[Any]) -> Sequence[Any]:
        """If the last column holds blobs, they are checked against their checksums."""
        if rows and isinstance(rows[0][-1], bytes):
            return [(*row[:-1], verified(row[-1], self.database)) for row in rows]
        return rows

    def _read(self, execute: Callable[[sa.Connection], sa.CursorResult[Any]]) -> Sequence[Any]:
        with self._reporting() as engine:
            try:
                with engine.connect() as connection:
                    return self._verified(execute(connection).all())
            except sa.exc.DataError:  # it was asked for text that it cannot hold
                return []
            except sa.exc.DBAPIError as error:
                if not error.connection_invalidated:
                    raise
            with engine.connect() as connection:  # the pool's had died with their server
                return self._verified(execute(connection).all())

    async def select(self, statement: sa.Select[Any]) -> Sequence[Any]:
        read = functools.partial(self._read, lambda connection: connection.execute(statement))
        return await self._call(read, self._readers)

    async def look_up(self, name: str, *key: Any) -> Sequence[Any]:
        return await self._call(functools.partial(self._look_up, name, key), self._readers)

    def _look_up(self, name: str, key: Row) -> Sequence[Any]:
        sql = self.database.statements[name]
        return self._read(lambda connection: connection.exec_driver_sql(sql, key))

    async def exclusively(
        self, work: Callable[[sa.Connection], Result], patience: float = 0
    ) -> Result:
        """While others keep the store busy, it tries again for *patience* seconds."""

        def run() -> Result:
            with self.database.exclusively() as connection:
                return work(connection)

        deadline = perf_counter() + patience
        while True:
            with contextlib.suppress(Busy):
                return await self.call(run)
            if perf_counter() > deadline:
                raise Unavailable(f"the store {self.database} is held up by another engine")

    @abc.abstractmethod
    async def write(self, steps: Sequence[Step], engine_id: str, is_small: bool) -> None: ...

    @abc.abstractmethod
    async def write_alone(self, name: str, *rows: Row) -> list[int]: ...


class ServerLink(Link):
    database: Server

    def __init__(self, database: Server) -> None:
        super().__init__(database)
        self._keys = Together(
            lambda keys: self._call(lambda: [self._look_up("key", k) for k in keys])
        )

    async def look_up(self, name: str, *key: Any) -> Sequence[Any]:
        """Idempotency keys come in crowds, and none holds up the others."""
        return await (self._keys.ask(key) if name == "key" else super().look_up(name, *key))

    async def _call(
        self, function: Callable[[], Result], limiter: trio.CapacityLimiter | None = None
    ) -> Result:
        """A frozen server's system still acknowledges packets, so only a clock finds it out."""
        if self.is_virtual or self._engine is None:  # a migration may take any time
            return await super()._call(function, limiter)
        await trio.lowlevel.checkpoint_if_cancelled()
        with trio.move_on_after(SILENCE_SECONDS, shield=True):
            limiter = limiter or trio.CapacityLimiter(1)
            return await trio.to_thread.run_sync(function, limiter=limiter, abandon_on_cancel=True)
        raise Unavailable(f"the store {self.database} did not answer in {SILENCE_SECONDS} s")

    async def write(self, steps: Sequence[Step], engine_id: str, is_small: bool) -> None:
        with self._reporting(), trio.CancelScope(shield=True) as scope:
            scope.relative_deadline = math.inf if self.is_virtual else SILENCE_SECONDS
            return await self.database.write(steps, engine_id)
        raise Unavailable(f"the store {self.database} did not answer in {SILENCE_SECONDS} s")

    async def write_alone(self, name: str, *rows: Row) -> list[int]:
        return await self.call(self.database.write_alone, name, rows)


class FileLink(Link):
    """Waking a thread costs as much as an fsync on a fast disk. So small commits and reads by key
    are made on the loop, for as long as they take well under a time slice."""

    database: File

    def __init__(self, database: File) -> None:
        super().__init__(database)
        self._writing = trio.Semaphore(1)
        self._commit_seconds = self._lookup_seconds = 0.0  # moving averages

    async def look_up(self, name: str, *key: Any) -> Sequence[Any]:
        if self._lookup_seconds >= _QUICK_SECONDS:
            self._lookup_seconds -= self._lookup_seconds / 64  # so that the loop is tried again
            return await super().look_up(name, *key)
        await trio.lowlevel.checkpoint()
        began = perf_counter()
        with self._reporting():
            rows = self._verified(self.database.look_up(self.database.statements[name], key))
        self._lookup_seconds += (perf_counter() - began - self._lookup_seconds) / 16
        return rows

    async def exclusively(
        self, work: Callable[[sa.Connection], Result], patience: float = 0
    ) -> Result:
        async with self._writing:
            return await super().exclusively(work, patience)

    async def write(self, steps: Sequence[Step], engine_id: str, is_small: bool) -> None:
        seconds = await self._in_turn(self.database.write, is_small, steps, engine_id)
        if is_small:
            self._commit_seconds += (seconds - self._commit_seconds) / 16

    async def write_alone(self, name: str, *rows: Row) -> list[int]:
        return await self._in_turn(self.database.write_alone, True, name, rows)

    async def _in_turn(self, write: Callable[..., Result], is_small: bool, *rest: Any) -> Result:
        if is_small and self._commit_seconds < _QUICK_SECONDS and self._writing.value:
            try:
                return write(*rest, wait=False)
            except Busy:
                pass
            except self.database.errors as error:
                raise self._failure(error) from None
        async with self._writing:
            return await self.call(functools.partial(write, *rest, wait=True))
