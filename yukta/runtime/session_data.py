"""Values that outlive runs, such as those of `KV_STORE`. Each session has its own."""

from typing import TYPE_CHECKING

import trio

from yukta.values import Json, decode, encode

if TYPE_CHECKING:
    from yukta.runtime.run import Run

_KIND = "value"


def _key(namespace: str, key: str) -> str:
    return encode((namespace, key)).decode()


class SessionData:
    """One attempt's exclusive view. A failed attempt's writes are discarded."""

    def __init__(self, run: "Run", lock: trio.Semaphore) -> None:
        self._run, self._lock = run, lock
        self._session_id = run.record.outline.session_id
        self._writes: dict[tuple[str, str], Json] = {}

    @classmethod
    async def lock(cls, run: "Run") -> "SessionData":
        locks = run.runtime.data_locks
        lock = locks.setdefault(run.record.outline.session_id, trio.Semaphore(1))
        await lock.acquire()
        try:
            await run.runtime.committed()  # so that it reads what the last holder wrote
        except BaseException:
            lock.release()
            raise
        return cls(run, lock)

    async def get(self, namespace: str, key: str) -> Json:
        """The value, or None. It is shared: never change it."""
        if (namespace, key) in self._writes:
            return self._writes[namespace, key]
        runtime, at = self._run.runtime, (_KIND, self._session_id, _key(namespace, key))
        data = await runtime.portal.wait_for(lambda: runtime.store.read_document(*at))
        return None if data is None else decode(data)

    async def count(self) -> int:
        """How many values the session had before this attempt, in all namespaces."""
        runtime, at = self._run.runtime, (_KIND, self._session_id)
        return await runtime.portal.wait_for(lambda: runtime.store.count_documents(*at))

    def put(self, namespace: str, key: str, value: Json) -> None:
        """Set a value. None deletes it."""
        self._writes[namespace, key] = self._run.runtime.codec.seal(value, "value")

    def close(self, *, keep: bool) -> None:
        if keep:
            store = self._run.runtime.store
            for (namespace, key), value in self._writes.items():
                data = None if value is None else encode(value)
                store.write_document(_KIND, self._session_id, _key(namespace, key), data)
        self._lock.release()
