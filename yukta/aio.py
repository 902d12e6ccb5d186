"""Yukta for asyncio programs: the same API, with `async def` nodes on the program's own loop."""

import asyncio
import contextlib
import functools
import os
from collections.abc import Awaitable, Callable, Generator, Iterable, Mapping
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Self

import yukta
from yukta.bridge.home import Home
from yukta.bridge.mirror import Family, Handle, StreamHandle, asyncio_method
from yukta.engine import Returned
from yukta.event_loops import require_loop

_family = Family(asyncio_method)


class _Closing(Handle):
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


async def _close(home: Home, *, patient: bool) -> None:
    """Being cancelled ends the patience, but not the waiting: nodes unwind on this very loop."""
    home.leave(patient=patient)
    closed, cancelled = asyncio.wrap_future(home.closed), None
    while not closed.done():
        try:
            await asyncio.wait([closed])
        except asyncio.CancelledError as error:
            cancelled = error
            home.leave(patient=False)
    closed.exception()  # so that asyncio does not report what `join` raises
    home.join()
    if cancelled is not None:
        raise cancelled


class _Stream(StreamHandle):
    async def _fill(self, read: Callable[[], Any]) -> None:
        self._unread += await self._home.portal.wait_for(read, self._unread.extend)

    async def next_batch(self, **options: bool) -> list[Any]:
        if not self._unread:
            await self._fill(functools.partial(self._inner.next_batch, **options))
        return self._take_all()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if not self._unread:
            await self._fill(self._inner.next_batch)
            if not self._unread:
                raise StopAsyncIteration
        return self._unread.popleft()


@_family.mirror(yukta.Reader)
class Reader(_Stream):
    __class_getitem__: Any = classmethod(GenericAlias)

    async def so_far(self) -> list[Any]:
        await self._fill(self._inner.so_far)
        return self._take_all()

    def __await__(self) -> Generator[Any, None, list[Any]]:
        return self.so_far().__await__()


@_family.mirror(yukta.Subscription)
class Subscription(_Stream, _Closing): ...


@_family.mirror(yukta.Observation)
class Observation(_Closing): ...


@_family.mirror(yukta.Approval)
class Approval(Handle): ...


@_family.mirror(yukta.ExecutionNode)
class ExecutionNode(Handle): ...


@_family.mirror(yukta.Execution)
class Execution(Handle): ...


@_family.mirror(yukta.Session)
class Session(Handle): ...


@_family.mirror(yukta.Engine)
class Engine(Handle):
    async def close(self) -> None:
        """Give work in flight the shutdown timeout, and end the engine's threads."""
        await _close(self._home, patient=True)

    def on_loop(self, function: Callable[[yukta.Engine], Returned]) -> Returned:
        """Call *function* with the trio engine, on that engine's loop. It must not block."""
        return self._home.portal.call(functools.partial(function, self._inner))

    async def in_trio(self, function: Callable[[yukta.Engine], Awaitable[Returned]]) -> Returned:
        """The same for a trio function. Cancelling this call cancels it."""
        return await self._home.portal.wait_for(functools.partial(function, self._inner))


class Opening:
    """Use it in `async with`; or await it, and close the engine yourself."""

    def __init__(self, store: str | os.PathLike[str], options: dict[str, Any]) -> None:
        self._store, self._options = store, options

    async def __aenter__(self) -> Engine:
        require_loop("asyncio", "yukta.aio.open_engine")
        options: Any = self._options | {"asyncio_loop": asyncio.get_running_loop()}
        # At exit the program's loop is gone, so no node could finish.
        home = Home(lambda: yukta.open_engine(self._store, **options), patient_at_exit=False)
        self._home = home
        try:
            return Engine(await asyncio.wrap_future(home.opened), home)
        except BaseException:
            with contextlib.suppress(asyncio.CancelledError):
                await _close(home, patient=False)
            raise

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await _close(self._home, patient=kind is None)

    if not TYPE_CHECKING:  # so that a type checker refuses `with` too

        def __enter__(self):
            raise TypeError(
                "write `async with yukta.aio.open_engine(...)`; with no event loop running, use"
                " `with yukta.blocking.open_engine(...)`"
            )

        def __exit__(self, *_): ...

    def __await__(self) -> Generator[Any, None, Engine]:
        return self.__aenter__().__await__()


def open_engine(
    store: str | os.PathLike[str],
    *,
    settings: yukta.Settings | Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
) -> Opening:
    """Open an engine in a thread of its own, which runs `async def` nodes on the running loop."""
    return Opening(store, {"settings": settings, "plugins": plugins, "runtime": "asyncio"})
