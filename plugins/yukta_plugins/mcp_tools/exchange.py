"""One listing or call, on the SDK. Each has a session of its own, so runs share no server state."""

import hashlib
import importlib.metadata
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import trio
from mcp import Client, ConnectionClosedError, MCPError, SessionNotFoundError, types
from mcp.client.streamable_http import streamable_http_client
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from yukta.plugin import Context, Json, is_json
from yukta_plugins.mcp_tools.discretion import with_masked_errors
from yukta_plugins.mcp_tools.results import ToolResult
from yukta_plugins.mcp_tools.wire import Wire
from yukta_plugins.outbound import failure_behind
from yukta_plugins.outbound.failures import RequestRefused, ServiceFailed
from yukta_plugins.outbound.libraries import unlogged
from yukta_plugins.outbound.transport import Channel

Result = TypeVar("Result")

_VERSION = importlib.metadata.version("yukta")
_MAX_PAGES = 50
_REMEMBERED_SECONDS, _REMEMBERED_SERVERS = 60, 1000
_REFUSALS = (types.INVALID_REQUEST, types.METHOD_NOT_FOUND, types.INVALID_PARAMS)


class Revisions:
    """The protocol revision that each server spoke of late, which saves a request for each call."""

    def __init__(self) -> None:
        self._modes: dict[bytes, tuple[str, float]] = {}

    def mode(self, server: bytes) -> str:
        mode, until = self._modes.get(server, ("auto", 0))
        return mode if trio.current_time() < until else "auto"

    def note(self, server: bytes, revision: str) -> None:
        if len(self._modes) >= _REMEMBERED_SERVERS:
            self._modes.clear()
        mode = revision if revision in MODERN_PROTOCOL_VERSIONS else "legacy"
        self._modes[server] = mode, trio.current_time() + _REMEMBERED_SECONDS

    def forget(self, server: bytes) -> None:
        self._modes.pop(server, None)


class Exchange:
    def __init__(
        self,
        ctx: Context,
        channel: Channel,
        headers: dict[str, str],
        seconds: float,
        revisions: Revisions,
    ) -> None:
        self._ctx, self._seconds, self._revisions = ctx, seconds, revisions
        self._wire, self._host = Wire(channel, headers, ctx), channel.destination.name
        self._server = hashlib.sha256(repr((channel.destination.url, headers)).encode()).digest()
        self._mode = revisions.mode(self._server)
        self._meta: Any = {"yukta/messageId": ctx.message_id, "yukta/attempt": ctx.attempt}

    async def list_tools(self) -> list[dict[str, Json]]:
        return await self._in_session(self._read_pages)

    async def call_tool(self, name: str, arguments: dict[str, Json], key: str) -> ToolResult:
        async def beat(progress: float, total: float | None, message: str | None) -> None:
            self._ctx.heartbeat()

        async def call(client: Client) -> ToolResult:
            meta = self._meta | {"yukta/idempotencyKey": key}
            try:
                # The SDK sends a call again only if the server refused it for want of a header, or
                # asked for another round. A broken stream is resumed by its event id.
                result = await client.call_tool(name, arguments, progress_callback=beat, meta=meta)
            except MCPError as error:
                if error.code != types.INVALID_PARAMS:
                    raise
                return ToolResult(success=False, error=error.message, is_bad_call=True)
            return self._result_of(result)

        return await self._in_session(call)

    async def _read_pages(self, client: Client) -> list[dict[str, Json]]:
        tools: dict[str, dict[str, Json]] = {}
        cursor = None
        for _ in range(_MAX_PAGES):
            page, known = await client.list_tools(cursor=cursor, meta=self._meta), len(tools)
            self._ctx.heartbeat()
            for tool in page.tools:
                entry = {"name": tool.name, "description": tool.description or ""}
                tools[tool.name] = entry | {"inputSchema": self._json(tool.input_schema)}
            # An empty cursor is a cursor, but some servers mean the end by it, and begin again.
            if page.next_cursor is None or (cursor == "" and len(tools) == known):
                return list(tools.values())
            cursor = page.next_cursor
        raise RequestRefused(f"{self._host} lists its tools on more than {_MAX_PAGES} pages")

    def _result_of(self, result: types.CallToolResult) -> ToolResult:
        text = "\n".join(part.text for part in result.content if part.type == "text")
        parts = [part.model_dump(by_alias=True, exclude_none=True) for part in result.content]
        return ToolResult(
            success=not result.is_error,
            text=text,
            content=self._json(parts),
            structured=self._json(result.structured_content),
            error=(text or "the tool gave no reason") if result.is_error else None,
        )

    def _json(self, value: Any) -> Json:
        if not is_json([[[value]]]):  # as deep as it may lie in a payload
            raise RequestRefused(f"the reply of {self._host} nests too deep, or holds a NaN")
        return value

    async def _in_session(self, work: Callable[[Client], Awaitable[Result]]) -> Result:
        done: list[Result] = []
        failure: Exception = TimeoutError(f"{self._host} did not answer within {self._seconds:g} s")
        try:
            with unlogged(), trio.move_on_after(self._seconds):
                async with self._client() as client:
                    if self._mode == "auto":
                        self._revisions.note(self._server, client.protocol_version)
                    done.append(await work(client))
        except Exception as error:
            failure = self._explained(error)
        if done:  # whatever became of the session after that
            return done[0]
        self._revisions.forget(self._server)
        failure.__context__ = None  # the SDK's errors quote the reply
        raise failure.with_traceback(None) from None

    def _client(self) -> Client:
        # The channel caps the whole reply, so an event needs no cap of its own.
        transport = streamable_http_client(
            self._wire.url, http_client=self._wire.client, max_sse_event_size=None
        )
        return Client(
            with_masked_errors(transport, self._ctx),
            mode=self._mode,
            client_info=types.Implementation(name="yukta", version=_VERSION),
            cache=None,
            # It lists the tools after each call, and could fail one that has had its effect.
            validate_tool_results=False,
        )

    def _explained(self, error: BaseException) -> Exception:
        host, status = self._host, self._wire.bad_status
        if known := self._wire.too_large or failure_behind(error, host):
            return known
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, SessionNotFoundError):
            return ServiceFailed(f"{host} has lost the session")
        if not isinstance(error, MCPError):
            return ServiceFailed(f"the reply of {host} is not valid MCP ({type(error).__name__})")
        outdated = (types.UNSUPPORTED_PROTOCOL_VERSION, types.INVALID_REQUEST)
        if status and self._mode != "auto" and error.code in outdated:
            return ServiceFailed(f"{status}; it may have changed its protocol revision")
        if status:
            return status
        if isinstance(error, ConnectionClosedError):
            return ConnectionError(f"lost the connection to {host} before its answer")
        if error.code == types.PARSE_ERROR:
            return ServiceFailed(f"the reply of {host} is not valid MCP ({error.message})")
        kind = RequestRefused if error.code in _REFUSALS else ServiceFailed
        return kind(f"the exchange with {host} failed: {error.message} (code {error.code})")
