"""What an operator lets any workflow ask of a tool."""

import contextlib
import functools
import json
from collections.abc import Iterator
from typing import Any

import attrs
from attrs.validators import gt

from yukta.plugin import BadInput, Json, Size, setting

ALLOWED_TOOLS = "yukta.mcp-client.allowed-tools"
_MAX_BYTES = "yukta.mcp-client.max-argument-bytes"
_DENY_PATTERNS = "yukta.mcp-client.deny-argument-patterns"
_USUAL_CAP = Size(65_536)


class ToolRefused(BadInput):
    """The call was not made, and another try would not be let through either."""


@functools.lru_cache(maxsize=1024)
def _compiled(pattern: str) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        raise ValueError(f"{pattern!r} is no RE2 pattern: {error.args[0].decode()}") from None


def _all_compile(_: object, __: object, patterns: tuple[str, ...]) -> None:
    for pattern in patterns:
        _compiled(pattern)


def _texts_in(arguments: Json) -> Iterator[str]:
    """Each key and string as the tool will read it, those of JSON within a string too."""
    pending = [arguments]
    while pending:
        if isinstance(value := pending.pop(), str):
            yield value
            if "\\" in value:
                with contextlib.suppress(ValueError, RecursionError):
                    # As pairs, so that a repeated key hides no value.
                    pending.append(json.loads(value, object_pairs_hook=list, strict=False))
        elif isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list | tuple):
            pending += value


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
        validator=_all_compile,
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
        if not self.deny_argument_patterns:
            return
        texts = {whole, *(text.encode(errors="replace") for text in _texts_in(arguments))}
        for number, pattern in enumerate(self.deny_argument_patterns, 1):
            if any(map(_compiled(pattern).search, texts)):
                raise ToolRefused(f"the arguments match pattern {number} of {_DENY_PATTERNS}")
