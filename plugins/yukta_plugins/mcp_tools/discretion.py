"""Keeping what a server says, which may echo a secret, out of the SDK's logs and spans."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import anyio.abc
from mcp.client import Transport
from mcp.shared.message import SessionMessage
from mcp.types import PARSE_ERROR, JSONRPCError

from yukta.plugin import Context
from yukta_plugins.mcp_tools.results import excerpt
from yukta_plugins.outbound.libraries import distrust_loggers

# They quote whole messages, or pieces cut so that no mask would know them.
distrust_loggers(
    "client",
    "mcp.client.client",
    "mcp.client.streamable_http",
    "mcp.shared.dispatcher",
    "mcp.shared.jsonrpc_dispatcher",
)
_WRONG_TYPE = "Unexpected content type"


class _MaskedErrors(anyio.abc.ObjectReceiveStream[SessionMessage | Exception]):
    def __init__(self, stream: Any, ctx: Context) -> None:
        self._stream, self._ctx = stream, ctx

    async def receive(self) -> SessionMessage | Exception:
        item: SessionMessage | Exception = await self._stream.receive()
        if isinstance(item, SessionMessage) and isinstance(item.message, JSONRPCError):
            error = item.message.error
            # The SDK words these itself, with pieces of the reply that are cut or in lower case.
            unread = error.code == PARSE_ERROR or error.message.startswith(_WRONG_TYPE)
            error.code = PARSE_ERROR if unread else error.code
            error.message = "it is no JSON-RPC" if unread else excerpt(error.message, self._ctx)
        return item

    async def aclose(self) -> None:
        await self._stream.aclose()


@contextlib.asynccontextmanager
async def with_masked_errors(transport: Transport, ctx: Context) -> AsyncIterator[Any]:
    """The SDK copies the text of an error into its OpenTelemetry span."""
    async with transport as (incoming, outgoing):
        yield _MaskedErrors(incoming, ctx), outgoing
