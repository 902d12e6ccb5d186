"""What an operator lets any workflow ask of a tool."""

import json

import attrs
from attrs.validators import gt

from yukta.plugin import BadInput, Json, Size, setting
from yukta_plugins.outbound.deny_patterns import are_patterns, first_match

ALLOWED_TOOLS = "yukta.mcp-client.allowed-tools"
_MAX_BYTES = "yukta.mcp-client.max-argument-bytes"
_DENY_PATTERNS = "yukta.mcp-client.deny-argument-patterns"
_USUAL_CAP = Size(65_536)


class ToolRefused(BadInput):
    """The call was not made, and another try would not be let through either."""


@attrs.frozen(kw_only=True)
class McpClientSettings:
    allowed_tools: tuple[str, ...] = attrs.field(
        default=(),
        metadata=setting(ALLOWED_TOOLS, "If set, the only MCP tools that nodes list and call"),
    )
    max_argument_bytes: Size = attrs.field(
        default=_USUAL_CAP,
        validator=gt(Size(0)),
        metadata=setting(_MAX_BYTES, "The largest arguments of one tool call, as JSON"),
    )
    deny_argument_patterns: tuple[str, ...] = attrs.field(
        default=(),
        validator=are_patterns,
        metadata=setting(
            _DENY_PATTERNS,
            "RE2 patterns. A call is refused if one is found in its arguments as compact JSON, or"
            " in any key or string of theirs",
        ),
    )

    def allows(self, tool: str) -> bool:
        return not self.allowed_tools or tool in self.allowed_tools

    def check_arguments(self, arguments: dict[str, Json]) -> None:
        whole = json.dumps(arguments, ensure_ascii=False, separators=(",", ":")).encode()
        if len(whole) > self.max_argument_bytes:
            raise ToolRefused(
                f"the arguments have {len(whole)} bytes, over the limit of"
                f" {self.max_argument_bytes} ({_MAX_BYTES})"
            )
        found = first_match(self.deny_argument_patterns, (whole.decode(), arguments))
        if found is not None:
            raise ToolRefused(f"the arguments match {_DENY_PATTERNS}[{found}]")
