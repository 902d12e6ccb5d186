"""The MCP server. It needs the extra `yukta[mcp]`, and is loaded when it is first called."""

import importlib
from importlib.util import find_spec
from typing import Any

import trio

from yukta_http.access import MCP_PATH
from yukta_http.call import SCOPE_KEY
from yukta_http.envelope import Refusal
from yukta_http.gate import App, Receive, Send, send_refusal


def with_mcp(router: App) -> App:
    """An app for behind the gate, which leaves all but `/mcp` to *router*."""
    door: App | None = None

    async def app(scope: Any, receive: Receive, send: Send) -> None:
        nonlocal door
        if scope["path"] != MCP_PATH or scope["type"] != "http":
            return await router(scope, receive, send)
        if door is None:
            if find_spec("mcp") is None:
                refusal = Refusal(501, "MCP needs an extra: pip install 'yukta[mcp]'")
                return await send_refusal("http", refusal, scope[SCOPE_KEY], send)
            door = await trio.to_thread.run_sync(_load)  # the SDK takes a second to import
        return await door(scope, receive, send)

    return app


def _load() -> App:
    door: App = importlib.import_module("yukta_http.mcp.door").serve
    return door
