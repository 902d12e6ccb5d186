"""Values as text, the way Java prints them."""

import math
from datetime import datetime
from typing import Any

from yukta.expressions.errors import EvaluationError
from yukta.expressions.limits import MAX_TEXT, too_long
from yukta.expressions.values import kind_of


def text_form(value: Any) -> str:
    """Return Java's text for *value*: `null`, `true`, `5.0`, `1.25E7`, `[a, b]`, `{id=1}`."""
    if type(value) is str:
        return value
    try:
        return bounded_text(value, MAX_TEXT)
    except RecursionError:
        raise EvaluationError("a value is nested too deeply") from None


def bounded_text(value: Any, limit: int) -> str:
    """Return the text form, giving up as soon as a list or map passes *limit* characters."""
    if type(value) is int:
        return str(value)
    kind = kind_of(value)
    if kind == "string":
        return str.__str__(value)
    if kind == "number":
        return _float_text(value) if isinstance(value, float) else int.__repr__(value)
    if kind == "boolean":
        return "true" if value else "false"
    if kind == "null":
        return "null"
    if kind == "timestamp":
        return _timestamp_text(value)
    if kind == "message":
        return bounded_text(value.to_json(), limit)
    parts, size = [], 0
    for item in value:
        part = bounded_text(item, limit)
        if kind == "map":
            part = f"{part}={bounded_text(value[item], limit)}"
        size += len(part) + 2
        if size > limit:
            raise too_long(limit)
        parts.append(part)
    joined = ", ".join(parts)
    return f"[{joined}]" if kind == "list" else f"{{{joined}}}"


def _float_text(number: float) -> str:
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return float.__repr__(number)
    if math.isnan(number):
        return "NaN"
    sign = "-" if number < 0 else ""
    if math.isinf(number):
        return f"{sign}Infinity"
    mantissa, _, power = repr(abs(number)).partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits = (whole + fraction).lstrip("0")
    exponent = int(power or 0) + len(digits) - len(fraction) - 1
    return f"{sign}{digits[0]}.{digits[1:].rstrip('0') or '0'}E{exponent}"


def _timestamp_text(moment: datetime) -> str:
    micros = moment.microsecond
    precision = "microseconds" if micros % 1000 else "milliseconds" if micros else "seconds"
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")


def to_units(text: str) -> str:
    """Return *text* with one character per UTF-16 code unit, which is how Java counts."""
    if text.isascii() or len(text.encode("utf-16-le", "surrogatepass")) == 2 * len(text):
        return text
    return text.translate({code: _pair(code) for code in map(ord, set(text)) if code > 0xFFFF})


def _pair(code: int) -> str:
    high, low = divmod(code - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)


def from_units(units: str) -> str:
    """Undo `to_units`. Half of a pair has no JSON form, so it becomes U+FFFD."""
    if units.isascii():
        return units
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
