"""MCP tools as a model sees them: under names that providers take, and with results as text."""

import hashlib
import re
from collections.abc import Iterable

from yukta.plugin import Json
from yukta_plugins.mcp_tools import ToolResult
from yukta_plugins.models.chat import parsed_or_text
from yukta_plugins.models.conversation import as_text

TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # what the providers take


def offered_names(names: Iterable[str]) -> dict[str, str]:
    """For each tool's own name, the one that the model is given."""
    own = list(names)
    offered, taken = {}, set(own)
    for name in own:
        fit = re.sub(r"[^A-Za-z0-9_-]", "_", name)
        if not TOOL_NAME.fullmatch(name) and (fit in taken or not TOOL_NAME.fullmatch(fit)):
            fit = f"{fit[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        offered[name] = fit
        taken.add(fit)
    return offered


def result_text(result: ToolResult) -> str:
    parts = [_part_text(part) for part in result.content]
    if (structured := result.structured) is not None:
        # Servers commonly send it as text too, and wrap a bare value in `result`.
        said = [*parts, *map(parsed_or_text, parts)]
        if not any(structured in (each, {"result": each}) for each in said):
            parts.append(as_text(structured))
    return "\n".join(parts) or result.error or ""


def _part_text(part: dict[str, Json]) -> str:
    body = part.get("resource", part)
    facts = ", ".join(str(body[key]) for key in ("name", "uri", "mimeType") if key in body)
    if part["type"] == "text":
        return str(part["text"])
    if "text" in body:
        return f"({facts})\n{body['text']}"
    if part["type"] == "resource_link":
        return f"(a link: {facts})"
    return f"({part['type']} content is left out: {facts})"
