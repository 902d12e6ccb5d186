"""An engine's connections, and the threads that use them."""

import contextlib
import math
import threading
import time
from collections.abc import AsyncIterator
from typing import NamedTuple, Protocol
from weakref import WeakValueDictionary

import trio

from yukta.plugin import Json
from yukta_plugins.sql_query.call import Call, Connection, Halted

_MOST_IDLE, _IDLE_SECONDS = 32, 60
_HALT_SECONDS, _HALT_PAUSE = 3, 0.005


class Database(Protocol):
    """Equal ones share their connections."""

    def connect(self, seconds: float) -> Connection:
        """Called in a thread, which is also where the driver is first imported."""


class _Idle(NamedTuple):
    database: Database
    connection: Connection
    since: float


class Pool:
    def __init__(self, per_database: int) -> None:
        self._per_database = per_database
        self._places = WeakValueDictionary[Database, trio.CapacityLimiter]()
        self._threads = trio.CapacityLimiter(math.inf)  # the places bound them
        self._lock = threading.Lock()
        self._idle: list[_Idle] = []  # the oldest first
        self._closed = False
        self._used = trio.Event()

    async def run(self, database: Database, call: Call) -> Json:
        """After a timeout or a cancellation it waits, though not for long, for the statement."""
        async with self._places.setdefault(database, trio.CapacityLimiter(self._per_database)):
            try:
                with trio.move_on_after(call.seconds):
                    await trio.to_thread.run_sync(
                        self._serve, database, call, abandon_on_cancel=True, limiter=self._threads
                    )
            finally:
                self._used.set()
                with trio.move_on_after(_HALT_SECONDS, shield=True):
                    while call.halt():
                        await trio.sleep(_HALT_PAUSE)
        if call.payload is None:  # otherwise it has committed, if only just
            raise call.timed_out()
        return call.payload

    def _serve(self, database: Database, call: Call) -> None:
        connection, is_kept = self._take(database, call), False
        try:
            with contextlib.suppress(Halted), call.running_on(connection):
                call.payload = connection.execute(call)
        finally:
            with contextlib.suppress(Halted):
                call.check()  # a late cancel request could hit the next statement
                is_kept = connection.reset()
            if is_kept:
                with self._lock:
                    self._idle.append(_Idle(database, connection, time.monotonic()))
                self._trim()
            else:
                connection.close()

    def _take(self, database: Database, call: Call) -> Connection:
        while True:
            with self._lock:
                found = next((i for i in reversed(self._idle) if i.database == database), None)
                if found is None:
                    break
                self._idle.remove(found)
            if found.connection.ready_for(call):
                return found.connection
            found.connection.close()
        return database.connect(call.seconds)

    def _trim(self) -> None:
        with self._lock:
            cutoff = math.inf if self._closed else time.monotonic() - _IDLE_SECONDS
            count = max(sum(i.since < cutoff for i in self._idle), len(self._idle) - _MOST_IDLE)
            unwanted, self._idle = self._idle[:count], self._idle[count:]
        for each in unwanted:
            each.connection.close()

    async def trim_regularly(self) -> None:
        while True:
            await self._used.wait()
            self._used = trio.Event()
            await trio.sleep(_IDLE_SECONDS + 1)
            await trio.to_thread.run_sync(self._trim, limiter=self._threads)

    async def close(self) -> None:
        self._closed = True
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(self._trim, limiter=self._threads)


@contextlib.asynccontextmanager
async def open_pool(per_database: int) -> AsyncIterator[Pool]:
    pool = Pool(per_database)
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(pool.trim_regularly)
            yield pool
            nursery.cancel_scope.cancel()
    finally:
        await pool.close()
