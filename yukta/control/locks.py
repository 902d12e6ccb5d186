"""Named locks. On a shared store they hold among all its engines.

Whoever gets a lock reads from the store all that its last holder wrote.
"""

import contextlib
import functools
import random
import secrets
import weakref
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING

import trio

from yukta.errors import Unavailable
from yukta.journal.store import OUTAGE_PAUSE

if TYPE_CHECKING:
    from yukta.runtime.runtime import Runtime

_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.05
_dice = random.Random()  # its own, as a user may have seeded the module's


class Locks:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        self._here = weakref.WeakValueDictionary[str, trio.Semaphore]()
        self._scopes: set[trio.CancelScope] = set()
        self._unsettled: dict[str, str] = {}  # released, with writes that may not be stored yet

    async def acquire(self, *name: str | None, patient: bool) -> Callable[[], None]:
        """Returns the call that releases it. Unless *patient*, an outage raises `Unavailable`."""
        runtime, key, token = self._runtime, repr(name), secrets.token_hex(8)
        lock = self._here.setdefault(key, trio.Semaphore(1))
        try:
            lock.acquire_nowait()
        except trio.WouldBlock:
            await lock.acquire()
        release = functools.partial(self._release, lock, key, token)
        try:
            pause = _FIRST_PAUSE
            while not await self._try(key, token, patient):
                await trio.sleep(pause * _dice.uniform(0.5, 1.5))
                pause = min(2 * pause, _LONGEST_PAUSE)
                runtime.check_open()
        except BaseException:
            release()
            raise
        return release

    async def _try(self, key: str, token: str, patient: bool) -> bool:
        runtime = self._runtime
        try:
            if key in self._unsettled:
                await runtime.committed(patient=False)
            return runtime.cluster is None or await runtime.cluster.sharing.try_lock(key, token)
        except Unavailable as error:
            self._unlock(key, token)  # it may have been taken, and the answer lost
            if not patient or error.reason == "shutdown":
                raise
            await trio.sleep(OUTAGE_PAUSE)
            return False

    def _unlock(self, key: str, token: str) -> None:
        runtime = self._runtime
        if runtime.cluster is not None:
            runtime.cluster.sharing.unlock(key, token)
        if runtime.committer is not None:
            self._unsettled[key] = mark = secrets.token_hex(4)
            runtime.committer.after(functools.partial(self._settled, key, mark))

    def _settled(self, key: str, mark: str) -> None:
        if self._unsettled.get(key) == mark:
            del self._unsettled[key]

    def _release(self, lock: trio.Semaphore, key: str, token: str) -> None:
        self._unlock(key, token)
        lock.release()

    @contextlib.asynccontextmanager
    async def held(self, *name: str | None, patient: bool = False) -> AsyncIterator[None]:
        """If the engine is deposed meanwhile, the block is cancelled, and raises `Unavailable`."""
        self._scopes.add(scope := trio.CancelScope())
        try:
            with scope:
                release = await self.acquire(*name, patient=patient)
                try:
                    yield
                finally:
                    release()
        finally:
            self._scopes.remove(scope)
        if scope.cancel_called:
            raise Unavailable("this engine lost its place in the store meanwhile")

    def void(self) -> None:
        for scope in self._scopes:
            scope.cancel()
