"""Declaring routes, and the kinds of reply that a handler may give besides plain data."""

import enum
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import attrs

from yukta_http.access import Role

Item = TypeVar("Item")
Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])


class Reach(enum.Enum):
    """What a route does for a key that is limited to sessions."""

    PATH = "it must own the session or the run in the path; with neither there, it is refused"
    HANDLER = "the handler checks or filters"


@attrs.frozen
class Route:
    method: str
    path: str
    role: Role = attrs.field()
    message: str
    """That of the envelope. It may name parameters in braces."""
    handler: Callable[..., Awaitable[Any]]
    tag: str
    status: int = 200
    reach: Reach = Reach.PATH
    starts: bool = False
    """Whether it makes a run, so that a shutdown refuses it as a limit does."""
    waits: bool = False
    """Whether a change may take any time, so that a client's leaving cancels it."""
    alias_of: str | None = None
    actuator: str | None = None
    """The name by which the settings expose it."""

    @role.validator
    def _is_declared(self, _: object, role: object) -> None:
        if not isinstance(role, Role):
            raise TypeError(f"the route {self.method} {self.path} declares no role")


class Routes(list[Route]):
    def __init__(self, tag: str, prefix: str = "") -> None:
        super().__init__()
        self._tag, self._prefix = tag, prefix

    def __call__(
        self, request_line: str, role: Role, message: str = "", **options: Any
    ) -> Callable[[Handler], Handler]:
        """Declare the decorated function as the handler of, say, `"GET /{sessionId}"`."""
        method, _, path = request_line.partition(" ")

        def declare(handler: Handler) -> Handler:
            whole = self._prefix + path
            self.append(Route(method, whole, role, message, handler, self._tag, **options))
            return handler

        return declare


@attrs.frozen
class Page(Generic[Item]):
    """Its items are the envelope's data, and its cursor is the header `X-Next-Cursor`."""

    items: list[Item]
    next_cursor: str | None


@attrs.frozen
class Bare(Generic[Item]):
    """JSON without the envelope."""

    value: Item
    status: int = 200


@attrs.frozen
class Finished(Generic[Item]):
    """The 200 of a route whose work usually goes on after a 202."""

    value: Item
    message: str
    headers: Mapping[str, str]


@attrs.frozen
class Events(Generic[Item]):
    """Server-sent events. `next_batch` gives some, each with its id, and none at the end."""

    next_batch: Callable[[], Awaitable[Sequence[tuple[int, Item]]]]


@attrs.frozen
class Document:
    """Anything that is not JSON."""

    content: bytes
    content_type: str
    headers: Mapping[str, str] = attrs.Factory(dict)
