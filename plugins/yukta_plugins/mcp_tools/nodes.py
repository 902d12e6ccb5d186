"""MCP_LIST_TOOLS and MCP_TOOL_CALL."""

import json
import time
from typing import Any

import attrs

from yukta.expressions import Expression, ExpressionSyntaxError, Interpolated
from yukta.plugin import (
    AbortRun,
    BadInput,
    Checkpoint,
    Context,
    Json,
    Message,
    NodeError,
    Processor,
    Site,
    Traits,
    doc,
)
from yukta_plugins.budgets import Budget
from yukta_plugins.mcp_tools.approved import as_approved
from yukta_plugins.mcp_tools.limits import ToolRefused
from yukta_plugins.mcp_tools.results import ToolResult, excerpt
from yukta_plugins.mcp_tools.server import McpServer
from yukta_plugins.outbound import CALL_ERRORS, Calling, required_text
from yukta_plugins.tool_approvals import ToolApprovals


class ToolFailed(NodeError):
    """The tool ran, and reported an error."""


@attrs.frozen(kw_only=True)
class McpListTools(McpServer, Processor):
    """Lists the tools of an MCP server that `allowedTools` and the settings allow.

    Emits `{"tools": [{"name", "description", "inputSchema"}], "count"}`. A listing of more than 50
    pages fails.
    """

    type_name = "MCP_LIST_TOOLS"

    def traits(self) -> Traits:
        return Traits(idle_timeout=None)

    async def process(self, message: Message, ctx: Context) -> Json:
        tools = await self.list_tools(ctx)
        return {"tools": tools, "count": len(tools)}


@attrs.frozen(kw_only=True)
class McpToolCall(Calling, ToolApprovals, McpServer):
    """Calls a tool of an MCP server for each message.

    Emits `{"success", "tool", "text", "content", "structured", "error"}`, and sets the metadata
    `mcpSuccess`, `mcpTool` and `mcpLatencyMs`. The tool's own error, a refusal and a failure to
    reach the server all fail the message; `CONTINUE` emits them with `success` false. Progress
    counts as a sign of life for `timeoutSeconds`, and does not extend `timeout`.

    An approval shows `{"server", "tool", "arguments"}`, and just that is called, by retries too. A
    rejection, or no answer in time, is not retried.
    """

    type_name = "MCP_TOOL_CALL"

    tool: Interpolated = attrs.field(converter=Interpolated, metadata=doc("Its name"))
    arguments: Interpolated | None = attrs.field(
        default=None,
        converter=attrs.converters.optional(Interpolated),
        metadata=doc(
            "An object, or an expression that gives one. Default: the payload, or else"
            ' `{"input": <its text>}` if that is no object'
        )
        | {"kind": "MAP"},
    )
    budget: Budget | None = attrs.field(
        default=None, metadata=doc("`maxCalls`, `agent` and `hardStop`. Each attempt is a call")
    )
    result_key: str | None = attrs.field(
        default=None, metadata=doc("A metadata key that also gets `text`")
    )
    _expression: Expression | None = attrs.field(init=False, default=None, repr=False, eq=False)

    def prepare(self, site: Site) -> None:
        Calling.prepare(self, site)
        McpServer.prepare(self, site)
        if self.budget and (self.budget.max_tokens, self.budget.max_cost) != (None, None):
            site.refuse("budget", "a tool call has no tokens or cost; limit it with maxCalls")
        if self.tool.is_constant and not (isinstance(self.tool.value, str) and self.tool.value):
            site.refuse("tool", "must be a tool's name")
        if (given := self.arguments) is None or given.is_lone or isinstance(given.value, dict):
            return
        if not isinstance(given.value, str):
            site.refuse("arguments", "must be an object, or an expression that gives one")
            return
        try:
            object.__setattr__(self, "_expression", Expression(given.value))
        except ExpressionSyntaxError as error:
            site.refuse("arguments", str(error))

    def traits(self) -> Traits:
        traits = Traits(ports=self.ports, concurrency=self.concurrency, idle_timeout=None)
        return self.with_approvals(traits)

    async def process(self, message: Message, ctx: Context) -> Any:
        wake, began = ctx.wake, time.perf_counter()
        call = self._call(ctx) if wake is None else wake.memo
        try:
            if wake is not None and not wake.checkpoint:
                if refusal := self.refusal_in(wake):
                    raise ToolRefused(refusal)
                return Checkpoint(memo=call)  # so that a retry does not ask again
            if wake is not None:
                call = as_approved(call, lambda: self._call(ctx), ctx)
                if call["server"] != self._server_name(ctx):
                    raise ToolRefused("the server has changed since the call was shown")
            self.check_call(ctx, call["tool"], call["arguments"])
            if wake is None and self.needs_approval(call["tool"]):
                call["server"] = self._server_name(ctx)
                return self.approval_of(call, memo=call)
            if self.budget is not None:
                self.budget.take_tool_calls(ctx, 1)
            result = await self.call_tool(ctx, call["tool"], call["arguments"], ctx.idempotency_key)
        except CALL_ERRORS as error:
            if self.failure_mode == "ERROR" or isinstance(error, AbortRun):
                raise
            result = ToolResult(success=False, error=str(error))
        if self.failure_mode == "ERROR" and not result.success:
            text = excerpt(f"the tool '{call['tool']}' failed: {result.error}", ctx)
            raise ToolRefused(text) if result.is_bad_call else ToolFailed(text)
        return self._output(message, call["tool"], result, time.perf_counter() - began)

    def _call(self, ctx: Context) -> dict[str, Json]:
        call = {"tool": required_text("tool", self.tool, ctx), "arguments": self._arguments(ctx)}
        if not isinstance(call["arguments"], dict):
            raise BadInput("arguments did not give an object")
        # Only a call that was shown names its server.
        return call | {"server": self._server_name(ctx)} if ctx.wake else call

    def _arguments(self, ctx: Context) -> Json:
        if self._expression is not None:
            return self._expression.evaluate(ctx.message)
        if self.arguments is not None:
            return self.arguments.resolve(ctx)
        if (payload := ctx.message.payload) is None or isinstance(payload, dict):
            return payload or {}
        is_text = isinstance(payload, str)
        return {"input": payload if is_text else json.dumps(payload, ensure_ascii=False)}

    def _server_name(self, ctx: Context) -> str:
        """Not the URL, whose path may be a credential."""
        destination, _ = self.address(ctx)
        return f"{destination.host}:{destination.port}"

    def _output(self, message: Message, tool: str, result: ToolResult, seconds: float) -> Any:
        payload = {
            "success": result.success,
            "tool": tool,
            "text": result.text,
            "content": result.content,
            "structured": result.structured,
            "error": result.error,
        }
        metadata = message.metadata | {
            "mcpSuccess": result.success,
            "mcpTool": tool,
            "mcpLatencyMs": round(seconds * 1000),
        }
        if self.result_key:
            metadata[self.result_key] = result.text
        return self.routed(message.replace(payload, metadata=metadata), result.success)
