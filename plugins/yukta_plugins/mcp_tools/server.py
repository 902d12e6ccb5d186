"""An MCP server as a workflow names it, and what may be asked of it."""

import contextlib
import time
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import attrs
from attrs.validators import gt, optional

from yukta.expressions import Interpolated
from yukta.plugin import BadInput, Context, Json, Site, doc, is_json
from yukta_plugins.mcp_tools.limits import ALLOWED_TOOLS, McpClientSettings, ToolRefused
from yukta_plugins.mcp_tools.results import ToolResult, excerpt
from yukta_plugins.outbound import Destination, EgressSettings, headers_of
from yukta_plugins.outbound.libraries import imported
from yukta_plugins.transform.objects import interpolated_values

if TYPE_CHECKING:
    from yukta_plugins.mcp_tools.exchange import Exchange, Revisions

_LIST_SECONDS, _CALL_SECONDS = 30, 60


@contextlib.asynccontextmanager
async def _load_sdk() -> AsyncIterator["Revisions"]:
    yield (await imported("yukta_plugins.mcp_tools.exchange")).Revisions()


@attrs.frozen(kw_only=True, slots=False)  # without slots, so that a node may have another base
class McpServer:
    """Its methods raise one of `CALL_ERRORS` for a refusal, and for a failure to get an answer."""

    url: Interpolated = attrs.field(
        converter=Interpolated, metadata=doc("The server's streamable HTTP endpoint")
    )
    headers: dict[str, Interpolated] = attrs.field(
        factory=dict,
        converter=interpolated_values,
        metadata=doc("One that resolves to nothing is left out"),
    )
    auth_token: Interpolated | None = attrs.field(
        default=None,
        converter=attrs.converters.optional(Interpolated),
        repr=False,
        metadata=doc("Sent as a bearer token") | {"kind": "SECRET"},
    )
    timeout: float | None = attrs.field(
        default=None,
        validator=optional(gt(0)),
        metadata=doc(
            f"Seconds for all of a listing (default {_LIST_SECONDS}) or a call ({_CALL_SECONDS})"
        ),
    )
    allowed_tools: tuple[str, ...] | None = attrs.field(
        default=None, metadata=doc("The only tools that are listed or called. `[]` allows none")
    )
    _egress: EgressSettings = attrs.field(init=False, repr=False, eq=False, factory=EgressSettings)
    _limits: McpClientSettings = attrs.field(
        init=False, repr=False, eq=False, factory=McpClientSettings
    )

    def prepare(self, site: Site) -> None:
        site.require("mcp", extra="ai")
        object.__setattr__(self, "_egress", site.settings(EgressSettings))
        object.__setattr__(self, "_limits", site.settings(McpClientSettings))
        site.check("url", self.url, lambda url: Destination.at(str(url), False, self._egress))

    async def list_tools(self, ctx: Context) -> list[dict[str, Json]]:
        """The `name`, `description` and `inputSchema` of each tool that is allowed."""
        exchange = await self._exchange(ctx, self.timeout or _LIST_SECONDS)
        return [tool for tool in await exchange.list_tools() if not self._barred_by(tool["name"])]

    def check_call(self, ctx: Context, name: str, arguments: Json) -> None:
        """Raise what `call_tool` would refuse, before a person is asked or a budget is charged."""
        if allow_list := self._barred_by(name):
            raise ToolRefused(f"the tool {excerpt(name, ctx)!r} is not in {allow_list}")
        if not (isinstance(arguments, dict) and is_json(arguments)):
            raise BadInput("a tool's arguments must be a JSON object")
        self._limits.check_arguments(arguments)
        self.address(ctx)

    async def call_tool(self, ctx: Context, name: str, arguments: Json, key: str) -> ToolResult:
        """The tool's own error is a result. *key* tells the server a repeat from a new call."""
        self.check_call(ctx, name, arguments)
        exchange = await self._exchange(ctx, self.timeout or _CALL_SECONDS)
        began, outcome = time.perf_counter(), "error"
        try:
            result = await exchange.call_tool(name, arguments, key)
            outcome = "success" if result.success else "tool_error"
            return result
        finally:
            seconds = time.perf_counter() - began
            ctx.measure("yukta.mcp.call", seconds, tool=excerpt(name, ctx), outcome=outcome)

    def address(self, ctx: Context) -> tuple[Destination, dict[str, str]]:
        """Where a request goes, and its headers."""
        destination = Destination.of(self.url, ctx, self._egress)
        resolved = headers_of(self.headers, ctx)
        token = headers_of({"authToken": self.auth_token} if self.auth_token else {}, ctx)
        if credential := token.get("authtoken"):
            resolved["authorization"] = f"Bearer {credential}"
        destination.refuse_secrets(ctx, self.headers, credential)
        return destination, resolved

    def _barred_by(self, tool: str) -> str | None:
        if self.allowed_tools is not None and tool not in self.allowed_tools:
            return "allowedTools"
        return None if self._limits.allows(tool) else ALLOWED_TOOLS

    async def _exchange(self, ctx: Context, seconds: float) -> "Exchange":
        destination, headers = self.address(ctx)
        revisions = await ctx.resource(_load_sdk, _load_sdk)
        from yukta_plugins.mcp_tools.exchange import Exchange

        return Exchange(ctx, await destination.channel(ctx), headers, seconds, revisions)
