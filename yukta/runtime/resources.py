"""What nodes share for as long as their engine is open, such as pools of connections."""

import contextvars
import logging
from collections.abc import Callable, Hashable
from contextlib import AbstractAsyncContextManager
from typing import Any

import trio

Opener = Callable[[], AbstractAsyncContextManager[Any]]


class _Held:
    def __init__(self) -> None:
        self.settled, self.closed = trio.Event(), trio.Event()
        self.value: Any = None
        self.error: Exception | None = None


class Resources:
    """Each is held open by a task of its own, so it may have a nursery, and outlasts its opener."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery, self._closing = nursery, trio.Event()
        self._context = contextvars.copy_context()
        self._held: dict[Hashable, _Held] = {}

    async def get(self, key: Hashable, opener: Opener) -> Any:
        if (held := self._held.get(key)) is None:
            held = self._held[key] = _Held()
            self._context.copy().run(self._nursery.start_soon, self._hold, key, held, opener)
        if not held.settled.is_set():
            await held.settled.wait()
        if held.error is not None:
            raise held.error
        return held.value

    async def _hold(self, key: Hashable, held: _Held, opener: Opener) -> None:
        try:
            async with opener() as held.value:
                held.settled.set()
                await self._closing.wait()
        except Exception as error:
            if held.settled.is_set():  # its text may hold a secret
                logging.getLogger("yukta").warning("A shared resource broke: %s", type(error))
            held.error = error
        finally:
            del self._held[key]  # so that the next one who asks opens it again
            held.settled.set()
            held.closed.set()

    async def close(self) -> None:
        self._closing.set()
        for held in list(self._held.values()):
            await held.closed.wait()
