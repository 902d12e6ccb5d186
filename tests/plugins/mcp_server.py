"""A real MCP server on loopback: the SDK's own, served by Hypercorn."""

import functools
import json

import attrs
import hypercorn
import hypercorn.trio
import pytest
import trio
from mcp import MCPError, types
from mcp.server.lowlevel import Server

# The SDK's client stops reading an event stream at the answer, and leaves its generators to trio.
sdk_leaves_generators = pytest.mark.filterwarnings("ignore:Async generator:ResourceWarning")

NUMBERS = {"a": {"type": "number"}, "b": {"type": "number"}}


@attrs.frozen
class Call:
    name: str
    arguments: dict
    meta: dict
    headers: dict
    revision: str


def text(*parts, **fields):
    return types.CallToolResult(content=[types.TextContent(text=each) for each in parts], **fields)


async def echo(ctx, arguments):
    """Gives its arguments back."""
    return text(json.dumps(arguments), structured_content=arguments)


async def add(ctx, arguments):
    """Adds two numbers."""
    return text(str(arguments["a"] + arguments["b"]))


async def fail(ctx, arguments):
    """Always fails."""
    return text(arguments.get("reason", "out of order"), is_error=True)


@attrs.define
class ToolServer:
    """Each of `tools` is an async function of the SDK's context and the arguments."""

    legacy: bool = False
    """Whether it knows only the revisions that begin with a handshake."""
    url: str = ""
    tools: dict = attrs.Factory(lambda: {"echo": echo, "add": add, "fail": fail})
    schemas: dict = attrs.Factory(lambda: {"add": NUMBERS})
    page_size: int = 100
    last_cursor: str | None = None
    calls: list = attrs.Factory(list)
    requests: list = attrs.Factory(list)
    """The HTTP method of each."""

    async def _list(self, ctx, params):
        first = int((params and params.cursor) or 0)
        end = first + self.page_size
        tools = [
            types.Tool(
                name=name,
                description=function.__doc__,
                input_schema={"type": "object", "properties": self.schemas.get(name, {})},
            )
            for name, function in list(self.tools.items())[first:end]
        ]
        cursor = str(end) if end < len(self.tools) else self.last_cursor
        return types.ListToolsResult(tools=tools, next_cursor=cursor)

    async def _call(self, ctx, params):
        arguments, headers = params.arguments or {}, dict(ctx.request.headers)
        self.calls.append(Call(params.name, arguments, ctx.meta, headers, ctx.protocol_version))
        if params.name not in self.tools:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {params.name}")
        return await self.tools[params.name](ctx, arguments)

    async def _serve(self, app, scope, receive, send):
        if scope["type"] == "http":
            self.requests.append(scope["method"])
            if self.legacy and dict(scope["headers"]).get(b"mcp-protocol-version", b"") > b"2026":
                error = {"code": types.INVALID_REQUEST, "message": "Unsupported protocol version"}
                body = json.dumps({"jsonrpc": "2.0", "id": None, "error": error}).encode()
                headers = [(b"content-type", b"application/json")]
                while (await receive()).get("more_body"):
                    pass
                await send({"type": "http.response.start", "status": 400, "headers": headers})
                return await send({"type": "http.response.body", "body": body})
        return await app(scope, receive, send)


async def start_mcp_server(nursery, legacy=False, **transport_options):
    server = ToolServer(legacy)
    sdk = Server("tools", on_list_tools=server._list, on_call_tool=server._call)
    app = functools.partial(server._serve, sdk.streamable_http_app(**transport_options))
    config = hypercorn.Config.from_mapping(bind="127.0.0.1:0", errorlog=None, graceful_timeout=0)
    serve = functools.partial(
        hypercorn.trio.serve, mode="asgi", shutdown_trigger=trio.sleep_forever
    )
    [address] = await nursery.start(serve, app, config)
    server.url = f"{address}/mcp"
    return server
