"""A placeholder's value as text, or as the type that its suffix names."""

import math
import re
from collections.abc import Callable
from typing import Any

import msgspec

from yukta.expressions.errors import EvaluationError
from yukta.expressions.text import text_form
from yukta.expressions.values import kind_of, whole_number

_INTEGER = re.compile(r"[-+]?[0-9]{1,1000}")
_DECIMAL = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


def to_text(value: Any) -> str:
    if type(value) is str:
        return value
    if kind_of(value) in ("list", "map"):
        return msgspec.json.encode(value, enc_hook=dict).decode()
    return text_form(value)


def _to_integer(value: Any) -> int | None:
    if not isinstance(value, str):
        return whole_number(value)
    if not (text := value.strip()):
        return None
    if not _INTEGER.fullmatch(text):
        raise EvaluationError("the text is not a whole number")
    return int(text)


def _to_float(value: Any) -> float | None:
    if not (text := to_text(value).strip()):
        return None
    if not (_DECIMAL.fullmatch(text) and math.isfinite(float(text))):
        raise EvaluationError("the value is not a finite number")
    return float(text)


def _to_boolean(value: Any) -> bool:
    word = to_text(value).strip().lower()
    if word not in ("true", "false"):
        raise EvaluationError("the value is neither true nor false")
    return word == "true"


CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "int": _to_integer,
    "integer": _to_integer,
    "long": _to_integer,
    "double": _to_float,
    "float": _to_float,
    "bool": _to_boolean,
    "boolean": _to_boolean,
    "string": to_text,
}
