"""Values that outlive runs, such as those of `KV_STORE`. Each session has its own."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import trio

from yukta.errors import Unavailable
from yukta.values import Json, decode, encode

if TYPE_CHECKING:
    from yukta.runtime.run import Run
    from yukta.runtime.runtime import Runtime
    from yukta.runtime.scheduler import Timer

# A value that expires is stored as `@deadline json`. Its deadline is also a small document of its
# own, under the same key, so that finding what has expired reads no values.
_VALUE, _DEADLINE = "value", "value-deadline"
_SWEEP_PAUSE, _SWEEP_STEP = 60, 100


def _key(namespace: str, key: str) -> str:
    return encode((namespace, key)).decode()


def _split(stored: bytes) -> tuple[float, bytes]:
    if not stored.startswith(b"@"):
        return math.inf, stored
    deadline, _, data = stored.partition(b" ")
    return float(deadline[1:]), data


class SessionData:
    """One attempt's exclusive view. A failed attempt's writes are discarded."""

    def __init__(self, run: "Run", release: Callable[[], None], sweeper: "Sweeper | None") -> None:
        self._run, self._release, self._sweeper = run, release, sweeper
        self._session_id = run.record.outline.session_id
        self._writes: dict[tuple[str, str], tuple[Json, float | None]] = {}

    @classmethod
    async def lock(cls, run: "Run", name: str | None) -> "SessionData":
        # The sweeper holds only the session's lock, so no value under another may expire.
        sweeper = await Sweeper.of(run.runtime) if name is None else None
        place = "values", run.record.outline.session_id, name
        return cls(run, await run.runtime.locks.acquire(*place, patient=True), sweeper)

    async def get(self, namespace: str, key: str) -> Json:
        """The value, or None. It is shared: never change it."""
        if (namespace, key) in self._writes:
            return self._writes[namespace, key][0]
        runtime, at = self._run.runtime, (_VALUE, self._session_id, _key(namespace, key))
        read = functools.partial(runtime.store.read_document, *at)
        stored = await runtime.portal.wait_for(lambda: runtime.patiently(read))
        deadline, data = _split(stored or b"null")
        return decode(data) if runtime.clock.now() < deadline else None

    def put(self, namespace: str, key: str, value: Json, *, ttl: float | None = None) -> None:
        """Set a value. None deletes it. After *ttl* seconds it is gone, and leaves the store."""
        if ttl is not None and self._sweeper is None:
            raise ValueError("a value under a named lock cannot have a ttl")
        runtime = self._run.runtime
        deadline = None if ttl is None else runtime.clock.now() + ttl
        self._writes[namespace, key] = runtime.codec.seal(value, "value"), deadline

    def close(self, *, keep: bool) -> None:
        if keep:
            for name, (value, deadline) in self._writes.items():
                self._write(_key(*name), value, deadline)
        self._release()

    def _write(self, key: str, value: Json, deadline: float | None) -> None:
        write, at = self._run.runtime.store.write_document, (self._session_id, key)
        if value is None:
            write(_VALUE, *at, None)
            write(_DEADLINE, *at, None)
        elif deadline is None or self._sweeper is None:
            write(_VALUE, *at, encode(value))
        else:
            write(_VALUE, *at, b"@%r %b" % (deadline, encode(value)))
            write(_DEADLINE, *at, b"%r" % deadline)
            self._sweeper.look_at(deadline)


class Sweeper:
    """Removes the expired values of all sessions, at most a minute or so after their time."""

    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        self._timer: Timer | None = None
        self._due, self._rests_until = math.inf, -math.inf
        runtime.spawn(self._sweep)

    @classmethod
    async def of(cls, runtime: "Runtime") -> "Sweeper":
        """The engine's only one, which begins its work when it is first asked for."""
        found: Sweeper = await runtime.resources.get(
            __name__, lambda: contextlib.nullcontext(cls(runtime))
        )
        return found

    def look_at(self, time: float) -> None:
        runtime = self._runtime
        if (time := max(time, self._rests_until)) < self._due:
            if self._timer is not None:
                self._timer.cancel()
            delay, self._due = max(time - runtime.clock.now(), 0), time
            self._timer = runtime.scheduler.later(delay, runtime.spawn, self._sweep)

    async def _sweep(self) -> None:
        runtime, now = self._runtime, self._runtime.clock.now()
        self._due, self._rests_until = math.inf, now + _SWEEP_PAUSE
        expired: dict[str, list[str]] = {}
        try:
            await runtime.committed(patient=False)  # so that no deadline is overlooked
            for session_id, key, deadline in await runtime.store.list_documents(_DEADLINE):
                if float(deadline) <= now:
                    expired.setdefault(session_id, []).append(key)
                else:
                    self.look_at(float(deadline))
            for session_id, keys in expired.items():
                for start in range(0, len(keys), _SWEEP_STEP):
                    await self._remove(session_id, keys[start : start + _SWEEP_STEP], now)
        except Unavailable:  # the committer reports an outage
            self.look_at(now)

    async def _remove(self, session_id: str, keys: list[str], now: float) -> None:
        store = self._runtime.store
        async with self._runtime.locks.held("values", session_id, None):
            for key in keys:
                # It may have been written again since the listing, with a deadline or with none.
                deadline, _ = _split(await store.read_document(_VALUE, session_id, key) or b"")
                await trio.lowlevel.checkpoint_if_cancelled()
                if deadline <= now:
                    store.write_document(_VALUE, session_id, key, None)
                if not now < deadline < math.inf:
                    store.write_document(_DEADLINE, session_id, key, None)
        await self._runtime.committed()
