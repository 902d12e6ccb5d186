"""What a tool call comes to."""

import attrs

from yukta.plugin import Context, Json

_EXCERPT = 300


@attrs.frozen(kw_only=True)
class ToolResult:
    success: bool
    text: str = ""
    """The text parts of `content`, joined by line breaks."""
    content: list[Json] = attrs.field(factory=list)
    structured: Json = None
    error: str | None = None
    is_bad_call: bool = False
    """The server did not know the tool or take its arguments, so a retry would fail too."""


def excerpt(text: str, ctx: Context) -> str:
    """A stranger's text, fit for an error. It is masked first: a cut could leave half a secret."""
    return " ".join(ctx.masked(text)[: 4 * _EXCERPT].split())[:_EXCERPT]
