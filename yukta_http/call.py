"""One request, and what all the requests to one app share."""

import contextvars
from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs

from yukta import Engine
from yukta_http.access import Caller
from yukta_http.envelope import Refusal
from yukta_http.settings import HttpSettings

if TYPE_CHECKING:
    from yukta_http.metrics import Metrics
    from yukta_http.routing import Route
    from yukta_http.websocket.hub import Hub

SCOPE_KEY = "yukta.call"


@attrs.define
class Service:
    engine: Engine
    settings: HttpSettings
    routes: "list[Route]"
    metrics: "Metrics"
    hub: "Hub"
    open_streams: int = 0
    context: contextvars.Context = attrs.Factory(contextvars.copy_context)
    """As it was before any request."""


@attrs.define
class Call:
    service: Service
    caller: Caller
    method: str
    prefix: str
    path: str
    """Under the prefix, and still percent-encoded."""
    query: bytes
    headers: dict[str, str]
    """By lower-case name."""
    body: bytes = b""
    when_over: list[Callable[[], None]] = attrs.Factory(list)

    @property
    def engine(self) -> Engine:
        return self.service.engine

    @property
    def actor(self) -> str | None:
        return self.caller.actor

    def hold_stream(self) -> None:
        """Count as an open stream until the exchange is over."""
        service = self.service
        if service.open_streams >= service.settings.max_streams:
            raise Refusal(
                429, f"{service.open_streams} streams are open (yukta.limits.max-streams)"
            )
        service.open_streams += 1
        self.when_over.append(self._release_stream)

    def _release_stream(self) -> None:
        self.service.open_streams -= 1
