"""One POST to `/mcp`: the check of its tool calls, and then the SDK's transport."""

import contextlib
import logging
from typing import Any

import msgspec
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from yukta_http.call import SCOPE_KEY, Call
from yukta_http.envelope import Refusal
from yukta_http.gate import Receive, Send, send_refusal
from yukta_http.mcp.methods import SERVER
from yukta_http.mcp.tools import authorise
from yukta_http.tracing import current_ids


def _is_news(record: logging.LogRecord) -> bool:
    """A manager announces its start and its end, which for us is each request."""
    return record.levelno > logging.INFO or current_ids.get(None) is None


logging.getLogger(StreamableHTTPSessionManager.__module__).addFilter(_is_news)


async def serve(scope: Any, receive: Receive, send: Send) -> None:
    call: Call = scope[SCOPE_KEY]
    try:
        if call.method != "POST":
            raise Refusal(405, "This MCP server takes only POST", headers={"Allow": "POST"})
        _authorise_calls(call)
    except Refusal as refusal:
        return await send_refusal("http", refusal, call, send)

    unread = [{"type": "http.request", "body": call.body}]

    async def replay() -> Any:
        return unread.pop() if unread else await receive()

    headers = [(name.encode("latin-1"), v.encode("latin-1")) for name, v in call.headers.items()]
    # Nothing is kept between requests, so each has a manager of its own. The app then needs no
    # lifespan, which a mounted one is seldom given. The gate has checked Host, Origin and size.
    manager = StreamableHTTPSessionManager(
        SERVER,
        json_response=True,
        json_cancel_on_disconnect=True,
        stateless=True,
        max_request_body_size=call.service.settings.max_body,
    )
    async with manager.run():
        return await manager.handle_request(scope | {"headers": headers}, replay, send)


def _authorise_calls(call: Call) -> None:
    """Here, so that a refusal is the whole request's status. The SDK answers what is malformed."""
    body = None
    with contextlib.suppress(ValueError, RecursionError):
        body = msgspec.json.decode(call.body)
    for message in body if isinstance(body, list) else [body]:
        match message:
            case {"method": "tools/call", "params": {"name": str(name), **rest}}:
                arguments = rest.get("arguments")
                authorise(call.caller, name, arguments if isinstance(arguments, dict) else {})
