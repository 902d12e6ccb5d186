"""Yukta for programs with no event loop: the same API, with calls that block."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from types import GenericAlias
from typing import Any, Self

import yukta
from yukta.bridge.home import Home
from yukta.bridge.mirror import Family, Handle, StreamHandle, blocking_method
from yukta.event_loops import require_loop
from yukta.nodes import LoopName

_family = Family(blocking_method)


class _Closing(Handle):
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Owner(Handle):
    def close(self) -> None:
        """Give work in flight the shutdown timeout, and end the engine's threads."""
        self._home.close(patient=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._home.close(patient=kind is None)


class _Stream(StreamHandle):
    def _fill(self, read: Callable[[], Any]) -> None:
        self._unread += self._home.portal.block_on(read, self._unread.extend)

    def next_batch(self, **options: bool) -> list[Any]:
        if not self._unread:
            self._fill(functools.partial(self._inner.next_batch, **options))
        return self._take_all()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if not self._unread:
            self._fill(self._inner.next_batch)
            if not self._unread:
                raise StopIteration
        return self._unread.popleft()


@_family.mirror(yukta.Reader)
class Reader(_Stream):
    """Iterate over it to follow a run until that is over."""

    __class_getitem__: Any = classmethod(GenericAlias)

    def so_far(self) -> list[Any]:
        self._fill(self._inner.so_far)
        return self._take_all()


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
class Engine(_Owner): ...


def open_engine(
    store: str | os.PathLike[str],
    *,
    settings: yukta.Settings | Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
    runtime: LoopName = "trio",
) -> Engine:
    """Open an engine in a thread of its own. Any thread may use it.

    Use it in a `with` block, or call `close`. One that is still open is closed at exit.
    *runtime* is the loop of `async def` functions that ask for none.
    """
    require_loop(None, "yukta.blocking.open_engine")
    home = Home(
        lambda: yukta.open_engine(store, settings=settings, plugins=plugins, runtime=runtime)
    )
    return Engine(home.wait_open(), home)
