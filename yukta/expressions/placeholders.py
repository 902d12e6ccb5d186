"""Config values that hold `${...}` placeholders or name a secret."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Protocol, cast

from yukta.expressions.conversions import CONVERSIONS, to_text
from yukta.expressions.errors import EvaluationError, ExpressionSyntaxError, failure
from yukta.expressions.limits import MAX_CONFIG_NESTING, Budget, too_deep
from yukta.expressions.text import text_form
from yukta.expressions.values import MessageView, descend
from yukta.expressions.variables import Variables


class Scope(Protocol):
    """What placeholders can read while a node handles one message."""

    @property
    def message(self) -> MessageView: ...

    @property
    def start_payload(self) -> Any: ...

    @property
    def execution_id(self) -> str: ...

    @property
    def session_id(self) -> str: ...

    @property
    def workflow_id(self) -> str: ...

    @property
    def node_id(self) -> str: ...

    @property
    def variables(self) -> Variables: ...

    def secret(self, name: str, /) -> str:
        """Return a secret's value, or raise if it is not set."""

    def reveal(self, value: Any, /) -> Any:
        """Return a value read from the payload or metadata, with its masked secrets restored."""


_Resolve = Callable[[Scope], Any]
_Escape = Callable[[str], str]

_MESSAGE_SOURCES = ("payload", "metadata", "start", "message")
_SECRET_PREFIX = "decrypted:"
_UNMETERED_PLACEHOLDERS = 16  # each of any more is charged, as it may insert the whole payload
_PLACEHOLDER = re.compile(r"\$\{([^{}]*)\}")
_SOURCE = re.compile(
    r"payload|(?:(?:payload|metadata|start|message|context|env|sys)\.|decrypted:).*", re.DOTALL
)
_CONTEXT = {
    "executionId": "execution_id",
    "sessionId": "session_id",
    "workflowId": "workflow_id",
    "nodeId": "node_id",
}


class _MeteredScope:
    """A scope, with the budget of one resolution."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self.budget = scope, Budget()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._scope, name)


class Piece(NamedTuple):
    """A part of a text: as it was written, or the value of a placeholder."""

    origin: Literal["written", "message", "config"]
    value: Any
    text: str


class Interpolated:
    """A JSON value whose strings, at any depth, may hold placeholders or name a secret.

    Inserted values are never scanned again. Keys are taken literally.
    """

    __slots__ = ("_count", "_of_message", "_parts", "_resolve", "_sources", "_value")

    def __init__(self, value: Any) -> None:
        self._value: Any = value.value if isinstance(value, Interpolated) else value
        self._sources: set[str] = set()
        self._of_message: set[_Resolve] = set()
        self._count = 0
        self._parts = self._split(self._value) if isinstance(self._value, str) else None
        self._resolve = (
            self._compile(self._value, 0)
            if self._parts is None
            else _text(self._parts, self._value)
        )

    @property
    def value(self) -> Any:
        """The value as it was written."""
        return self._value

    @property
    def is_constant(self) -> bool:
        return not self._sources

    @property
    def is_lone(self) -> bool:
        """Whether the value is one placeholder or secret, with no text around it."""
        return self._parts is not None and len(self._parts) == 1 and bool(self._sources)

    @property
    def uses_message(self) -> bool:
        """Whether it reads data that the sender of a message or of the start payload controls."""
        return not self._sources.isdisjoint(_MESSAGE_SOURCES)

    @property
    def uses_secret(self) -> bool:
        return "decrypted" in self._sources

    def resolve(self, scope: Scope) -> Any:
        """Return the value. A lone placeholder keeps its type, and gives None for nothing.

        An entry of an object that resolves to nothing is left out; an item of a list is None.
        """
        return self._resolve(self._metered(scope))

    def resolve_text(self, scope: Scope, escape: _Escape | None = None) -> str | None:
        """Return the value as text, or None if it is null or a lone placeholder gives nothing.

        *escape* is applied to each inserted value, a lone one too, and never to the text around
        it. An object or list that holds placeholders counts as one inserted value.
        """
        scope = self._metered(scope)
        if self._parts is not None and not self.is_lone:
            return _join(self._parts, scope, escape)
        value = self._resolve(scope)
        if value is None:
            return None
        return _inserted(value, escape if self._sources else None)

    def pieces(self, scope: Scope) -> list[Piece]:
        """Return the parts of the text, for a caller whose escaping depends on the place."""
        pieces, scope = [], self._metered(scope)
        for part in [self._resolve] if self._parts is None else self._parts:
            if isinstance(part, str):
                pieces.append(Piece("written", part, part))
            else:
                of_message = part in self._of_message or (self._parts is None and self.uses_message)
                value = part(scope)
                pieces.append(
                    Piece("message" if of_message else "config", value, _inserted(value, None))
                )
        return pieces

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Interpolated) and bool(other._value == self._value)

    def __hash__(self) -> int:
        return hash(self._value if isinstance(self._value, str) else None)

    def __repr__(self) -> str:
        return f"Interpolated({self._value!r})"

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return type(self), (self._value,)

    def _metered(self, scope: Scope) -> Scope:
        return cast(Scope, _MeteredScope(scope)) if self._count > _UNMETERED_PLACEHOLDERS else scope

    def _compile(self, value: Any, depth: int) -> _Resolve:
        if depth > MAX_CONFIG_NESTING:
            raise too_deep(0, MAX_CONFIG_NESTING)
        if isinstance(value, Mapping):
            return _object(
                {key: self._compile(item, depth + 1) for key, item in value.items()}, value
            )
        if isinstance(value, list | tuple):
            items = [self._compile(item, depth + 1) for item in value]
            return lambda scope: [item(scope) for item in items]
        return _text(self._split(value) if isinstance(value, str) else [], value)

    def _split(self, text: str) -> list[str | _Resolve]:
        if text.startswith(_SECRET_PREFIX):
            return [self._reader(text, 0)]
        parts: list[str | _Resolve] = []
        done = 0
        for match in _PLACEHOLDER.finditer(text):
            source, convert = _without_suffix(match[1].strip())
            if _SOURCE.fullmatch(source):
                read = self._reader(source, match.start())
                self._count += 1
                if self._count > _UNMETERED_PLACEHOLDERS:
                    read = _charged(read)
                parts += [text[done : match.start()], _placeholder(match[0], read, convert)]
                if source.startswith(_MESSAGE_SOURCES):
                    self._of_message.update(part for part in parts[-1:] if callable(part))
                done = match.end()
        return [part for part in (*parts, text[done:]) if part]

    def _reader(self, source: str, position: int) -> _Resolve:
        is_secret = source.startswith(_SECRET_PREFIX)
        origin, dot, name = source.partition(":" if is_secret else ".")
        if dot and not name:
            raise ExpressionSyntaxError(f"a name must follow '{source}'", position)
        self._sources.add(origin)
        keys = name.split(".") if name else []
        match origin:
            case "payload":
                return lambda scope: scope.reveal(descend(scope.message.payload, keys))
            case "metadata":
                return lambda scope: scope.reveal(scope.message.metadata.get(name))
            case "start" if keys[0] == "yukta":
                return lambda scope: None
            case "start":
                return lambda scope: descend(scope.start_payload, keys)
            case "message":
                return lambda scope: _envelope_field(scope, keys)
            case "env":
                return lambda scope: scope.variables.env(name)
            case "sys":
                return lambda scope: scope.variables.sys(name)
            case "context" if name in _CONTEXT:
                return attrgetter(_CONTEXT[name])
            case "context":
                raise ExpressionSyntaxError(f"context has only {', '.join(_CONTEXT)}", position)
        _check_secret_name(name, position)
        return lambda scope: scope.secret(name)


def _text(parts: list[str | _Resolve], written: Any) -> _Resolve:
    if len(parts) > 1:
        return lambda scope: _join(parts, scope, None)
    if parts and not isinstance(parts[0], str):
        return parts[0]
    return lambda scope: written


def _charged(read: _Resolve) -> _Resolve:
    def charge(scope: Scope) -> Any:
        cast(_MeteredScope, scope).budget.spend_on(value := read(scope))
        return value

    return charge


def _without_suffix(body: str) -> tuple[str, Callable[[Any], Any] | None]:
    source, _, suffix = body.rpartition(":")
    convert = CONVERSIONS.get(suffix.lower())
    return (source, convert) if convert and _SOURCE.fullmatch(source) else (body, None)


def _check_secret_name(name: str, position: int) -> None:
    if "${" in name:
        raise ExpressionSyntaxError("a secret's name cannot hold a placeholder", position)
    # `__` ends the session in the variable's name, and `a..b` would spell it too.
    if re.search(r"[^A-Za-z0-9]{2}", name):
        problem = "a secret's name cannot hold '__', or any two adjacent symbols"
        raise ExpressionSyntaxError(problem, position)


def _envelope_field(scope: Scope, keys: list[str]) -> Any:
    try:
        value = descend(scope.message.field(keys[0]), keys[1:])
    except KeyError:
        raise EvaluationError(f"the message has no field '{keys[0]}'") from None
    if keys[0] in ("payload", "metadata"):
        return scope.reveal(value)
    return text_form(value) if isinstance(value, datetime) else value


def _placeholder(written: str, read: _Resolve, convert: Callable[[Any], Any] | None) -> _Resolve:
    def resolve(scope: Scope) -> Any:
        try:
            value = read(scope)
            return value if convert is None or value is None else convert(value)
        except (EvaluationError, RecursionError, UnicodeError) as error:
            raise failure(error, written) from None

    return resolve


def _object(entries: dict[str, _Resolve], written: Mapping[str, Any]) -> _Resolve:
    def resolve(scope: Scope) -> dict[str, Any]:
        return {
            key: value
            for key, entry in entries.items()
            if (value := entry(scope)) is not None or written[key] is None
        }

    return resolve


def _inserted(value: Any, escape: _Escape | None) -> str:
    try:
        text = "" if value is None else to_text(value)
    except (RecursionError, TypeError, ValueError) as error:
        raise failure(error, "${...}") from None
    return text if escape is None else escape(text)


def _join(parts: list[str | _Resolve], scope: Scope, escape: _Escape | None) -> str:
    return "".join([p if isinstance(p, str) else _inserted(p(scope), escape) for p in parts])
