"""Yukta over HTTP: REST, event streams, a WebSocket and MCP. It needs the extra `yukta[http]`."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from yukta import Engine, Unavailable
from yukta_http.tracing import RequestIds

if TYPE_CHECKING:
    from yukta import aio
    from yukta_http.gate import App

__all__ = ["RequestIds", "create_app"]

_EXTRA = ("quart_trio", "hypercorn", "flask_swagger_ui", "prometheus_client")


def create_app(
    engine: "Engine | aio.Engine", *, prefix: str = "", behind_own_auth: bool = False
) -> "App":
    """An ASGI app for *engine*, to be served on the loop that opened it, with its settings.

    It lives under the server's `root_path`, and under *prefix* within that. Without an API key it
    answers only on a loopback address, unless *behind_own_auth* says that you guard it yourself.
    """
    require_extra()
    # Every engine loads this package for its settings, and most never serve.
    from yukta_http.app import build_app
    from yukta_http.asyncio_apps import for_asyncio

    if isinstance(engine, Engine):
        return build_app(engine, prefix, behind_own_auth)
    if not hasattr(engine, "in_trio"):
        raise TypeError("create_app takes an engine of yukta.open_engine or yukta.aio.open_engine")
    return for_asyncio(engine, engine.on_loop(lambda own: build_app(own, prefix, behind_own_auth)))


def require_extra() -> None:
    if not all(map(find_spec, _EXTRA)):
        raise Unavailable("serving needs an extra: pip install 'yukta[http]'", "code")
