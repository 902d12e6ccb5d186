"""Compiles the syntax tree of pydantic-handlebars to closures.

That library's renderer is not used: it copies the whole context, prints values as Python does,
shows the enclosing context in place of a null item, and counts `#if` as a level for `../`.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import attrs
from pydantic_handlebars import HandlebarsParseError
from pydantic_handlebars import _ast_nodes as ast
from pydantic_handlebars._parser import parse

from yukta.expressions.errors import ExpressionSyntaxError, shortened
from yukta.expressions.limits import MAX_NESTING, MAX_TEXT, Budget, too_deep, too_long
from yukta.expressions.text import text_form
from yukta.expressions.values import MISSING, kind_of

_BLOCKS = ("if", "unless", "each", "with")
_ESCAPES = {
    "&": "&amp;",
    "<": "&lt;",
    ">": "&gt;",
    '"': "&quot;",
    "'": "&#x27;",
    "`": "&#x60;",
    "=": "&#x3D;",
}
_NEEDS_ESCAPE = re.compile(f"[{''.join(_ESCAPES)}]").search
_BLANKS = " \t\r\n"


@attrs.define
class _Level:
    """The context inside an `#each` or `#with`. Outside them it is the message, and no level."""

    value: Any
    parent: "_Level | None"
    data: dict[str, Any]
    names: dict[str, Any]


_Read = Callable[[Any, _Level | None], Any]
_Render = Callable[[Any, _Level | None, Budget], str]


def compile_template(text: str) -> _Render:
    try:
        return _Compiler(text).program(parse(text), False, False)
    except HandlebarsParseError as error:
        lines_before = text.split("\n")[: (error.line or 1) - 1]
        position = sum(len(line) + 1 for line in lines_before) + (error.column or 1) - 1
        raise ExpressionSyntaxError(shortened(str(error)), min(position, len(text))) from None
    except RecursionError:
        raise too_deep(0) from None
    except ExpressionSyntaxError:
        raise
    except ValueError:
        raise ExpressionSyntaxError("a number in the template cannot be read", 0) from None


def _child(value: Any, name: str) -> Any:
    if type(value) is dict:
        return value.get(name, MISSING)
    match kind_of(value):
        case "map":
            return value.get(name, MISSING)
        case "list" if name.isdecimal() and len(name) < 19 and int(name) < len(value):
            return value[int(name)]
        case "message":
            try:
                return value.field(name)
            except KeyError:
                pass
    return MISSING


def _walk(value: Any, names: Sequence[str]) -> Any:
    for name in names:
        value = _child(value, name)
        if value is MISSING:
            return None
    return value


def _path(path: ast.PathExpression) -> _Read:
    names, rest = path.parts, path.parts[1:]
    first = names[0] if names else ""

    def ancestor(level: _Level | None) -> Any:
        for _ in range(path.depth):
            if level is None:
                return MISSING
            level = level.parent
        return level

    def read_data(message: Any, level: _Level | None) -> Any:
        if first == "root":
            return _walk(message, rest)
        found = ancestor(level)
        return _walk(found.data, names) if isinstance(found, _Level) else None

    def read_at_level(message: Any, level: _Level | None) -> Any:
        found = ancestor(level)
        if found is MISSING:
            return None
        return _walk(message if found is None else found.value, names)

    def read_nearest(message: Any, level: _Level | None) -> Any:
        # As in Java's Handlebars, a name that the context lacks is sought in the enclosing ones.
        level = ancestor(level) if path.depth else level
        if level is MISSING:
            return None
        while level is not None:
            value = level.names[first] if first in level.names else _child(level.value, first)
            if value is not MISSING:
                return _walk(value, rest)
            level = level.parent
        return _walk(message.payload, rest) if first == "payload" else _walk(message, names)

    return read_data if path.data else read_at_level if path.is_this else read_nearest


def _lookup(container: _Read, key: _Read) -> _Read:
    def read(message: Any, level: _Level | None) -> Any:
        if kind_of(name := key(message, level)) in ("list", "map", "message"):
            return None
        return _walk(container(message, level), [text_form(name)])

    return read


def _printed(read: _Read, escaped: bool) -> _Render:
    def render(message: Any, level: _Level | None, budget: Budget) -> str:
        value = read(message, level)
        if value is None:
            return ""
        if type(value) is not str:
            budget.check_time()
        text = value if type(value) is str else text_form(value)
        if escaped and _NEEDS_ESCAPE(text):
            for char, entity in _ESCAPES.items():
                text = text.replace(char, entity)
        return text

    return render


def _sequence(parts: Sequence[str | _Render]) -> _Render:
    def render(message: Any, level: _Level | None, budget: Budget) -> str:
        pieces, size = [], 0
        for part in parts:
            piece = part if isinstance(part, str) else part(message, level, budget)
            size += len(piece)
            if size > MAX_TEXT:
                raise too_long(MAX_TEXT)
            pieces.append(piece)
        return "".join(pieces)

    return render


def _is_true(value: Any) -> bool:
    return bool(value) or kind_of(value) == "map"


def _conditional(read: _Read, body: _Render, otherwise: _Render) -> _Render:
    def render(message: Any, level: _Level | None, budget: Budget) -> str:
        return (body if _is_true(read(message, level)) else otherwise)(message, level, budget)

    return render


def _context_block(
    name: str, read: _Read, params: Sequence[str], body: _Render, otherwise: _Render
) -> _Render:
    """`#each`, `#with`, or a section such as `{{#payload.rows}}`, which is either by its value."""

    def render(message: Any, level: _Level | None, budget: Budget) -> str:
        value = read(message, level)
        kind = kind_of(value)
        if name != "each" and (name == "with" or kind != "list"):
            if not _is_true(value):
                return otherwise(message, level, budget)
            if value is True and name != "with":
                return body(message, level, budget)
            data = {} if level is None else level.data
            names = dict.fromkeys(params[:1], value)
            return body(message, _Level(value, level, data, names), budget)
        if kind == "message":
            kind, value = "map", value.to_json()
        if kind not in ("list", "map") or not value:
            return otherwise(message, level, budget)
        pieces, size, last = [], 0, len(value) - 1
        for index, (key, item) in enumerate(value.items() if kind == "map" else enumerate(value)):
            budget.check_time()
            data = {"index": index, "key": key, "first": index == 0, "last": index == last}
            names = dict(zip(params, (item, key), strict=False)) if params else {}
            pieces.append(body(message, _Level(item, level, data, names), budget))
            size += len(pieces[-1])
            if size > MAX_TEXT:
                raise too_long(MAX_TEXT)
        return "".join(pieces)

    return render


def _tildes(statement: ast.Statement) -> tuple[bool, bool]:
    """Tell whether a `~` strips the text before the statement, and the text after it."""
    match statement:
        case ast.BlockStatement():
            return statement.open_strip.open_standalone, statement.close_strip.close_standalone
        case ast.MustacheStatement() | ast.CommentStatement():
            return statement.strip.open_standalone, statement.strip.close_standalone
    return False, False


class _Compiler:
    def __init__(self, text: str) -> None:
        self._text = text
        self._depth = 0

    @contextmanager
    def _nested(self) -> Iterator[None]:
        if self._depth == MAX_NESTING:
            raise too_deep(0)
        self._depth += 1
        yield
        self._depth -= 1

    def program(self, program: ast.Program | None, strip_start: bool, strip_end: bool) -> _Render:
        body = program.body if program else []
        tildes = [(False, strip_start), *map(_tildes, body), (strip_end, False)]
        parts: list[str | _Render] = []
        for index, statement in enumerate(body):
            match statement:
                case ast.ContentStatement(value=text):
                    text = text.lstrip(_BLANKS) if tildes[index][1] else text
                    parts.append(text.rstrip(_BLANKS) if tildes[index + 2][0] else text)
                case ast.RawBlock(body=text):
                    parts.append(text)
                case ast.MustacheStatement():
                    parts.append(_printed(self._call(statement), statement.escaped))
                case ast.BlockStatement():
                    with self._nested():
                        parts.append(self._block(statement, strip_start, strip_end))
        return _sequence(parts)

    def _refusal(self, name: str, problem: str) -> ExpressionSyntaxError:
        # The library's tree has no positions, so this finds the first tag that begins so.
        tag = re.search(rf"(?:\{{\{{[~#^&\s]*(?:else\s+)?|\()({re.escape(name)})(?!\w)", self._text)
        return ExpressionSyntaxError(f"'{shortened(name)}' {problem}", tag.start(1) if tag else 0)

    def _call(self, call: ast.MustacheStatement | ast.BlockStatement | ast.SubExpression) -> _Read:
        if not (call.params or call.hash_pairs or isinstance(call, ast.SubExpression)):
            return self._value(call.path)
        name = getattr(call.path, "original", "(")
        if name != "lookup" or len(call.params) != 2 or call.hash_pairs:
            problem = "cannot be called so; templates have #if, #unless, #each, #with and lookup"
            raise self._refusal(name, problem)
        with self._nested():
            return _lookup(*map(self._value, call.params))

    def _value(self, node: ast.Expression) -> _Read:
        if isinstance(node, ast.PathExpression):
            return _path(node)
        if isinstance(node, ast.SubExpression):
            return self._call(node)
        value = getattr(node, "value", None)
        return lambda message, level: value

    def _block(self, block: ast.BlockStatement, strip_start: bool, strip_end: bool) -> _Render:
        name = getattr(block.path, "original", "")
        if name in _BLOCKS and (len(block.params) != 1 or block.hash_pairs):
            raise self._refusal(name, "takes exactly one value")
        read = self._value(block.params[0]) if name in _BLOCKS else self._call(block)
        # An `else if` has no tags of its own: it begins and ends where its parent's `else` does.
        if not block.chained:
            strip_start = block.open_strip.close_standalone
            strip_end = block.close_strip.open_standalone
        before_else = block.inverse_strip.open_standalone if block.inverse else strip_end
        body = self.program(block.body, strip_start, before_else)
        otherwise = self.program(block.inverse, block.inverse_strip.close_standalone, strip_end)
        if name == "if":
            return _conditional(read, body, otherwise)
        if name == "unless":
            return _conditional(read, otherwise, body)
        return _context_block(name, read, block.block_params, body, otherwise)
