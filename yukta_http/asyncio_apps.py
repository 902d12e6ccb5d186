"""Serving the app from an asyncio server: it runs on the engine's loop, and its I/O comes back."""

from typing import TYPE_CHECKING, Any

from yukta import Engine
from yukta_http.gate import App, Receive, Send

if TYPE_CHECKING:
    from yukta import aio


def for_asyncio(engine: "aio.Engine", app: App) -> App:
    async def on_asyncio(scope: Any, receive: Receive, send: Send) -> None:
        async def on_trio(own: Engine) -> None:
            await app(
                scope,
                lambda: own.in_asyncio(receive),
                lambda message: own.in_asyncio(lambda: send(message)),
            )

        if scope["type"] == "lifespan":  # which outlasts the engine, and needs no loop of its own
            await app(scope, receive, send)
        else:
            await engine.in_trio(on_trio)

    return on_asyncio
