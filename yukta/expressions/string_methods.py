"""The methods of Java's `String`. Positions count UTF-16 code units."""

import sys
from collections.abc import Callable
from typing import Any

from yukta.expressions import regex
from yukta.expressions.errors import EvaluationError
from yukta.expressions.limits import MAX_TEXT, too_long
from yukta.expressions.operators import to_string
from yukta.expressions.text import from_units, to_units
from yukta.expressions.values import MISSING, kind_of, whole_number

_UP_TO_SPACE = "".join(map(chr, range(0x21)))
# Unlike Python's, Java's white space leaves out the no-break spaces.
_WHITE_SPACE = (
    "\t\n\v\f\r\x1c\x1d\x1e\x1f \u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006"
    "\u2008\u2009\u200a\u2028\u2029\u205f\u3000"
)


def char_at(text: str, index: Any) -> str:
    start = whole_number(index)
    return _substring(text, start, start + 1)


def _substring(text: str, start: Any, end: Any = MISSING) -> str:
    units = to_units(text)
    start, end = whole_number(start), len(units) if end is MISSING else whole_number(end)
    if not 0 <= start <= end <= len(units):
        raise EvaluationError("the index is outside the string")
    return from_units(units[start:end])


def _sought(value: Any) -> str:
    """A number stands for the character with that code."""
    if kind_of(value) != "number":
        return to_units(to_string(value))
    code = whole_number(value)
    if not 0 <= code <= sys.maxunicode:
        raise EvaluationError("the number is not the code of a character")
    return to_units(chr(code))


def _index_of(text: str, part: Any, start: Any = 0) -> int:
    units = to_units(text)
    return units.find(_sought(part), min(max(whole_number(start), 0), len(units)))


def _last_index_of(text: str, part: Any, start: Any = sys.maxsize) -> int:
    part, start = _sought(part), whole_number(start)
    return -1 if start < 0 else to_units(text).rfind(part, 0, start + len(part))


def _starts_with(text: str, prefix: Any, offset: Any = MISSING) -> bool:
    if offset is MISSING:
        return text.startswith(to_string(prefix))
    offset = whole_number(offset)
    return offset >= 0 and to_units(text).startswith(to_units(to_string(prefix)), offset)


def _equals_ignoring_case(text: str, other: Any) -> bool:
    if other is None:
        return False
    other = to_string(other)
    return len(text) == len(other) and text.upper().lower() == other.upper().lower()


def _replace(text: str, old: Any, new: Any) -> str:
    old, new = to_string(old), to_string(new)
    if len(text) + text.count(old) * (len(new) - len(old)) > MAX_TEXT:
        raise too_long(MAX_TEXT)
    return text.replace(old, new)


def _split(text: str, pattern: Any, limit: Any = 0) -> list[str]:
    return regex.split(text, to_string(pattern), whole_number(limit))


def _compare_to(text: str, other: Any) -> int:
    left, right = to_units(text), to_units(to_string(other))
    gaps = (ord(a) - ord(b) for a, b in zip(left, right, strict=False) if a != b)
    return next(gaps, len(left) - len(right))


STRING_METHODS: dict[str, Callable[..., Any]] = {
    "length": lambda text: len(to_units(text)),
    "isEmpty": lambda text: not text,
    "isBlank": lambda text: not text.strip(_WHITE_SPACE),
    "contains": lambda text, part: to_string(part) in text,
    "indexOf": _index_of,
    "lastIndexOf": _last_index_of,
    "charAt": char_at,
    "startsWith": _starts_with,
    "endsWith": lambda text, suffix: text.endswith(to_string(suffix)),
    "equalsIgnoreCase": _equals_ignoring_case,
    "matches": lambda text, pattern: regex.matches(text, to_string(pattern)),
    "substring": _substring,
    "trim": lambda text: text.strip(_UP_TO_SPACE),
    "strip": lambda text: text.strip(_WHITE_SPACE),
    "toUpperCase": lambda text: text.upper(),
    "toLowerCase": lambda text: text.lower(),
    "split": _split,
    "replace": _replace,
    "compareTo": _compare_to,
}
