"""Putting values into a URL, a header or a body so that they stay values."""

import html
import json
import re
from collections.abc import Callable, Mapping
from urllib.parse import quote, quote_plus

from yukta.expressions import Interpolated, Piece
from yukta.plugin import BadInput, Context, Json

_PAST_THE_HOST = re.compile(r"[^:/?#]+://[^/?#]*[/?#]")
_DOT_SEGMENT = re.compile(r"/\.\.?(?=[/?#]|$)")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_JSON_STRING_SIGNS = re.compile(r'\\.|"', re.DOTALL)
JSON = "application/json"


def url_of(url: Interpolated, ctx: Context) -> tuple[str, bool]:
    """The URL, and whether message data has chosen its host. A leading value may be a whole URL."""
    text, written, host_is_chosen = "", "", False
    for piece in url.pieces(ctx):
        if piece.origin == "written":
            part = piece.text
        elif "?" not in text and _is_missing(piece, text):
            raise BadInput(f"a placeholder in the URL {url.value} resolved to nothing")
        elif _PAST_THE_HOST.match(text):
            part = quote(piece.text, safe="")
        else:
            host_is_chosen |= piece.origin == "message"
            part = quote(piece.text, safe=":[]") if text else piece.text
        written += "x" if text and piece.origin == "message" else part
        text += part
    # Encoding leaves dots as they are, and a client takes `..` for a step up.
    dots, meant = (len(_DOT_SEGMENT.findall(each.partition("?")[0])) for each in (text, written))
    if dots > meant:
        raise BadInput(f"a value would put '.' or '..' into the path of {url.value}")
    return text.strip(), host_is_chosen


def _is_missing(piece: Piece, before: str) -> bool:
    """An empty id would turn `/users/7` into `/users/`. A setting may be an empty prefix."""
    is_needed = piece.origin == "message" or before.endswith("/")
    return piece.value is None or (is_needed and not piece.text)


def headers_of(headers: Mapping[str, Interpolated], ctx: Context) -> dict[str, str]:
    """By lower-case name. One that resolves to nothing is left out."""
    resolved = {}
    for name, value in headers.items():
        if (text := value.resolve_text(ctx)) is None:
            continue
        if not _HEADER_NAME.fullmatch(name) or re.search(r"[\x00-\x08\x0a-\x1f\x7f]", text):
            raise BadInput(f"the header {name!r} has a line break, or another character it may not")
        resolved[name.lower()] = text.strip()
    return resolved


def body_of(body: Interpolated, content_type: str | None, ctx: Context) -> tuple[bytes | None, str]:
    """The bytes to send, and their type unless *content_type* gives one."""
    if body.is_lone or not isinstance(body.value, str):
        if (value := body.resolve(ctx)) is None:
            return None, ""
        if isinstance(value, str):
            return value.encode(), content_type or "text/plain; charset=utf-8"
        return _json(value).encode(), content_type or JSON
    looks_like_json = re.match(r'\s*(\{\s*"|\[\s*(["{\[\d]|\$\{))', body.value)
    content_type = content_type or (JSON if looks_like_json else "text/plain; charset=utf-8")
    kind, pieces = content_type.lower(), body.pieces(ctx)
    if "json" in kind or looks_like_json:
        return _json_text(pieces).encode(), content_type
    escape: Callable[[str], str] = str
    if "urlencoded" in kind or "xml" in kind or "html" in kind:
        escape = quote_plus if "urlencoded" in kind else html.escape
    parts = (each.text if each.origin == "written" else escape(each.text) for each in pieces)
    return "".join(parts).encode(), content_type


def _json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _json_text(pieces: list[Piece]) -> str:
    """Within quotes a value is part of the string, and elsewhere it is one whole JSON value."""
    parts, in_string = [], False
    for piece in pieces:
        if piece.origin == "written":
            in_string ^= _JSON_STRING_SIGNS.findall(piece.text).count('"') % 2 == 1
            parts.append(piece.text)
        else:
            parts.append(_json(piece.text)[1:-1] if in_string else _json(piece.value))
    return "".join(parts)
