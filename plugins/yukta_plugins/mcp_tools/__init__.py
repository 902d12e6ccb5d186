"""Nodes that use the tools of an MCP server, over streamable HTTP."""

from yukta.plugin import Node, hookimpl
from yukta_plugins.mcp_tools.limits import McpClientSettings
from yukta_plugins.mcp_tools.nodes import McpListTools, McpToolCall
from yukta_plugins.mcp_tools.results import ToolResult
from yukta_plugins.mcp_tools.server import McpServer

__all__ = ["McpClientSettings", "McpListTools", "McpServer", "McpToolCall", "ToolResult"]


@hookimpl
def yukta_node_types() -> list[type[Node]]:
    return [McpListTools, McpToolCall]


@hookimpl
def yukta_settings() -> type:
    return McpClientSettings
