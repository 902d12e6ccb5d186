"""Nodes that use the tools of an MCP server, over streamable HTTP."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta_plugins.mcp_tools.limits import McpClientSettings
    from yukta_plugins.mcp_tools.nodes import McpListTools, McpToolCall
    from yukta_plugins.mcp_tools.results import ToolResult
    from yukta_plugins.mcp_tools.server import McpServer
else:
    __getattr__ = lazy_exports(
        __name__,
        McpClientSettings="limits",
        McpListTools="nodes",
        McpToolCall="nodes",
        ToolResult="results",
        McpServer="server",
    )

__all__ = ["McpClientSettings", "McpListTools", "McpServer", "McpToolCall", "ToolResult"]


@hookimpl
def yukta_node_types() -> list[Lazy]:
    return [
        Lazy(f"{__name__}.nodes:McpListTools", "MCP_LIST_TOOLS"),
        Lazy(f"{__name__}.nodes:McpToolCall", "MCP_TOOL_CALL"),
    ]


@hookimpl
def yukta_settings() -> Lazy:
    return Lazy(f"{__name__}.limits:McpClientSettings", "yukta.mcp-client")
