"""Serving the app from an asyncio server: it runs on the engine's loop, and its I/O comes back."""

from typing import TYPE_CHECKING, Any

from yukta import Engine, Unavailable
from yukta_http.envelope import refusal_for
from yukta_http.gate import Gate, Receive, Send

if TYPE_CHECKING:
    from yukta import aio
    from yukta_http.gate import App


def for_asyncio(engine: "aio.Engine", app: Gate) -> "App":
    async def on_asyncio(scope: Any, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":  # which outlasts the engine, and needs no loop of its own
            return await app(scope, receive, send)
        has_replied = False

        async def reply(message: Any) -> None:
            nonlocal has_replied
            has_replied = True
            await send(message)

        async def on_trio(own: Engine) -> None:
            await app(
                scope,
                lambda: own.in_asyncio(receive),
                lambda message: own.in_asyncio(lambda: reply(message)),
            )

        try:
            return await engine.in_trio(on_trio)
        except Unavailable as error:  # the engine has closed, and its loop with it
            if has_replied:
                raise
            return await app.refuse(scope, refusal_for(error), send)

    return on_asyncio
