"""Yukta over HTTP: REST, event streams, a WebSocket and MCP. It needs the extra `yukta[http]`."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

import yukta

if TYPE_CHECKING:
    from yukta import Engine, aio
    from yukta_http.gate import App, Gate
    from yukta_http.tracing import RequestIds
else:
    __getattr__ = yukta.lazy_exports(__name__, RequestIds="tracing")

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

    def build(own: "Engine") -> "Gate":
        own.catalogue()  # imports every node type now, so that no request stalls the others
        return build_app(own, prefix, behind_own_auth)

    if isinstance(engine, yukta.Engine):
        return build(engine)
    if not hasattr(engine, "in_trio"):
        raise TypeError("create_app takes an engine of yukta.open_engine or yukta.aio.open_engine")
    return for_asyncio(engine, engine.on_loop(build))


def require_extra() -> None:
    if not all(map(find_spec, _EXTRA)):
        raise yukta.Unavailable("serving needs an extra: pip install 'yukta[http]'", "code")
