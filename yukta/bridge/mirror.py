"""Handles for other threads, with every public member of the trio class that each stands for.

`blocking.pyi` and `aio.pyi` spell them out for editors. `make stubs` writes those.
"""

import functools
import inspect
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from yukta.bridge.home import Home


class Handle:
    _family: ClassVar[Mapping[type, type["Handle"]]]

    def __init__(self, inner: Any, home: Home) -> None:
        self._inner, self._home = inner, home

    def __getattr__(self, name: str) -> Any:
        """Plain values need no trip to the loop."""
        if name.startswith("_"):
            raise AttributeError(name)
        return self._outward(getattr(self._inner, name))

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(name for name in dir(self._inner) if name[0] != "_")]

    def __repr__(self) -> str:
        return repr(self._inner)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Handle) and self._inner == other._inner

    def __hash__(self) -> int:
        return hash(self._inner)

    def _outward(self, value: Any) -> Any:
        if type(value) is list and value and self._handle_for(value[0]):
            return [self._outward(item) for item in value]
        handle = self._handle_for(value)
        return value if handle is None else handle(value, self._home)

    def _handle_for(self, value: Any) -> type["Handle"] | None:
        family = self._family
        return next((family[base] for base in type(value).__mro__ if base in family), None)

    def _bound(self, name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        return functools.partial(
            getattr(self._inner, name),
            *map(_inward, arguments),
            **{key: _inward(value) for key, value in options.items()},
        )


def _inward(value: Any) -> Any:
    return value._inner if isinstance(value, Handle) else value


class StreamHandle(Handle):
    """Items cross in batches, and one that has crossed is kept even if its read was cancelled."""

    def __init__(self, inner: Any, home: Home) -> None:
        super().__init__(inner, home)
        self._unread: deque[Any] = deque()

    def _take_all(self) -> list[Any]:
        taken = list(self._unread)
        self._unread.clear()
        return taken


def blocking_method(name: str) -> Callable[..., Any]:
    def method(self: Handle, /, *arguments: Any, **options: Any) -> Any:
        return self._outward(self._home.portal.block_on(self._bound(name, arguments, options)))

    return method


def asyncio_method(name: str) -> Callable[..., Any]:
    async def method(self: Handle, /, *arguments: Any, **options: Any) -> Any:
        waiting = self._home.portal.wait_for(self._bound(name, arguments, options))
        return self._outward(await waiting)

    return method


def _instant_method(name: str) -> Callable[..., Any]:
    def method(self: Handle, /, *arguments: Any, **options: Any) -> Any:
        return self._outward(self._home.portal.call(self._bound(name, arguments, options)))

    return method


class Family:
    """The handles of one kind of program. *waiting* makes the methods that are async in trio."""

    def __init__(self, waiting: Callable[[str], Callable[..., Any]]) -> None:
        self._waiting, self._handles = waiting, dict[type, type[Handle]]()

    def mirror(self, original: type) -> Callable[[type[Handle]], type[Handle]]:
        def complete(handle: type[Handle]) -> type[Handle]:
            for name, member in inspect.getmembers(original, inspect.isfunction):
                if name[0] != "_" and not hasattr(handle, name):
                    make = self._waiting if inspect.iscoroutinefunction(member) else _instant_method
                    setattr(handle, name, functools.wraps(member)(make(name)))
            handle.__doc__ = handle.__doc__ or original.__doc__
            handle._family, self._handles[original] = self._handles, handle
            return handle

        return complete
