"""The kinds of value that the languages handle."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Protocol

from yukta.expressions.errors import EvaluationError

MISSING: Any = object()


class MessageView(Protocol):
    """What the languages may read of a message."""

    @property
    def payload(self) -> Any: ...

    @property
    def metadata(self) -> Mapping[str, Any]: ...

    def field(self, name: str, /) -> Any:
        """Return a field by its camelCase name, or raise `KeyError`.

        `timestamp` is an aware `datetime` in UTC.
        """

    def to_json(self) -> dict[str, Any]:
        """Return every field, with the timestamp as ISO text."""


_KINDS: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "list",
    tuple: "list",
    dict: "map",
    Mapping: "map",
    datetime: "timestamp",
}


def kind_of(value: Any) -> str:
    if kind := _KINDS.get(type(value)):
        return kind
    if hasattr(value, "field") and hasattr(value, "to_json"):
        return "message"
    for base, kind in _KINDS.items():
        if isinstance(value, base):
            return kind
    raise EvaluationError(f"a value of type {type(value).__name__} is not JSON")


def described(value: Any) -> str:
    """Name a value's kind for an error, which must not show the value."""
    return "null" if value is None else f"a {kind_of(value)}"


def whole_number(value: Any) -> int:
    if kind_of(value) != "number":
        raise EvaluationError(f"expected a whole number, not {described(value)}")
    if isinstance(value, float) and not value.is_integer():
        raise EvaluationError("expected a whole number, not a fraction")
    return int(value)


def descend(value: Any, keys: Iterable[str], default: Any = None) -> Any:
    """Follow *keys* through nested maps only."""
    for key in keys:
        if not isinstance(value, (dict, Mapping)) or key not in value:
            return default
        value = value[key]
    return value
