"""What the operators do to values."""

import math
import operator
from collections.abc import Callable
from typing import Any

from yukta.expressions import regex
from yukta.expressions.errors import EvaluationError
from yukta.expressions.limits import MAX_CONCATENATION, MAX_INTEGER_BITS, too_long
from yukta.expressions.text import bounded_text, text_form, to_units
from yukta.expressions.values import described, kind_of

Binary = Callable[[Any, Any], Any]

NUMBERS = frozenset({int, float})

_BOOLEAN_WORDS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}


def to_boolean(value: Any) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and (word := value.strip().lower()) in _BOOLEAN_WORDS:
        return _BOOLEAN_WORDS[word]
    raise EvaluationError(f"expected a boolean, not {described(value)}")


def to_string(value: Any) -> str:
    """Convert an argument that must be text. Of the other kinds, only a number converts."""
    if isinstance(value, str) or kind_of(value) == "number":
        return text_form(value)
    raise EvaluationError(f"expected a string, not {described(value)}")


def _mismatch(symbol: str, *operands: Any) -> EvaluationError:
    return EvaluationError(f"'{symbol}' does not apply to {' and '.join(map(described, operands))}")


def _both_integers(symbol: str, left: Any, right: Any) -> bool:
    """Tell integer arithmetic from floating point, and refuse anything else."""
    if type(left) is int and type(right) is int:
        return True
    if kind_of(left) != "number" or kind_of(right) != "number":
        raise _mismatch(symbol, left, right)
    return isinstance(left, int) and isinstance(right, int)


def _check_bits(bits: int) -> None:
    if bits > MAX_INTEGER_BITS:
        raise EvaluationError(f"the integer would be larger than {MAX_INTEGER_BITS:,} bits")


def _check_divisor(divisor: int) -> None:
    if divisor == 0:
        raise EvaluationError("division by zero")


def add(left: Any, right: Any) -> Any:
    if type(left) in NUMBERS and type(right) in NUMBERS:
        return left + right
    if not (isinstance(left, str) or isinstance(right, str)):
        _both_integers("+", left, right)
        return left + right
    if type(left) is not str:
        left = _concatenated(left)
    if type(right) is not str:
        right = _concatenated(right)
    if len(left) + len(right) > MAX_CONCATENATION:
        raise too_long(MAX_CONCATENATION)
    return left + right


def _concatenated(value: Any) -> str:
    if kind_of(value) != "list":
        return bounded_text(value, MAX_CONCATENATION)
    parts, size = [], -1
    for item in value:
        if kind_of(item) == "map":
            raise EvaluationError("'+' cannot join a list of maps into text")
        parts.append(_concatenated(item))
        size += len(parts[-1]) + 1
        if size > MAX_CONCATENATION:
            raise too_long(MAX_CONCATENATION)
    return ",".join(parts)


def subtract(left: Any, right: Any) -> Any:
    _both_integers("-", left, right)
    return left - right


def multiply(left: Any, right: Any) -> Any:
    if isinstance(left, str) and type(right) is int:
        if right < 0:
            raise EvaluationError("text cannot be repeated a negative number of times")
        if len(left) * right > MAX_CONCATENATION:
            raise too_long(MAX_CONCATENATION)
        return left * right
    integers = _both_integers("*", left, right)
    product = left * right
    if integers:
        _check_bits(product.bit_length())
    return product


def divide(left: Any, right: Any) -> Any:
    if _both_integers("/", left, right):
        _check_divisor(right)
        return left // right if (left < 0) == (right < 0) else -(-left // right)
    return left / right if right else left * math.copysign(math.inf, right)


def remainder(left: Any, right: Any) -> Any:
    if _both_integers("%", left, right):
        _check_divisor(right)
        return left % abs(right) if left >= 0 else -(-left % abs(right))
    return math.fmod(left, right) if right and not math.isinf(left) else math.nan


def power(base: Any, exponent: Any) -> Any:
    if not _both_integers("^", base, exponent):
        return _float_power(float(base), float(exponent))
    if exponent < 0:
        _check_divisor(base)
        return base**-exponent if abs(base) == 1 else 0
    # The first check is a lower bound, so that no huge power is ever computed.
    _check_bits((base.bit_length() - 1) * exponent)
    result = base**exponent
    _check_bits(result.bit_length())
    return result


def _float_power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        if base < 0 and not exponent.is_integer():
            return math.nan
        return math.copysign(math.inf, base if exponent % 2 == 1 else 1)


def _signed(symbol: str, apply: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def signed(value: Any) -> Any:
        if kind_of(value) != "number":
            raise _mismatch(symbol, value)
        return apply(value)

    return signed


def equal(left: Any, right: Any) -> bool:
    return bool(left == right) and _alike(left, right, bool)


def identical(left: Any, right: Any) -> bool:
    """Java's `equals`, for which 1 is not 1.0."""
    return bool(left == right) and _alike(left, right, bool, float)


def _alike(left: Any, right: Any, *distinct: type) -> bool:
    """Given values that Python finds equal, check that it did not take `true` for 1."""
    if left is right or type(left) is str:
        return True
    if isinstance(left, list):
        return all(_alike(a, b, *distinct) for a, b in zip(left, right, strict=True))
    if isinstance(left, dict):
        return all(_alike(item, right[key], *distinct) for key, item in left.items())
    return type(left) is type(right) or not (type(left) in distinct or type(right) in distinct)


def _ordering(symbol: str, holds: Binary) -> Binary:
    def compare(left: Any, right: Any) -> Any:
        if type(left) in NUMBERS and type(right) in NUMBERS:
            return holds(left, right)
        if left is None or right is None:
            return holds(left is not None, right is not None)
        kind = kind_of(left)
        if kind != kind_of(right) or kind in ("list", "map", "message"):
            raise _mismatch(symbol, left, right)
        return holds(to_units(left), to_units(right)) if kind == "string" else holds(left, right)

    return compare


_at_most = _ordering("between", operator.le)


def between(value: Any, bounds: Any) -> Any:
    if kind_of(bounds) != "list" or len(bounds) != 2:
        raise EvaluationError("'between' needs a list of two values on its right")
    return _at_most(bounds[0], value) and _at_most(value, bounds[1])


def matches(text: Any, pattern: Any) -> bool:
    if not isinstance(pattern, str) or kind_of(text) not in ("string", "number"):
        raise _mismatch("matches", text, pattern)
    return regex.matches(text_form(text), pattern)


ORDERINGS: dict[str, Binary] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
BINARY: dict[str, Binary] = {
    "+": add,
    "-": subtract,
    "*": multiply,
    "/": divide,
    "%": remainder,
    "^": power,
    "==": equal,
    "!=": lambda left, right: not equal(left, right),
    "between": between,
    "matches": matches,
    **{symbol: _ordering(symbol, holds) for symbol, holds in ORDERINGS.items()},
}
UNARY: dict[str, Callable[[Any], Any]] = {
    "-": _signed("-", operator.neg),
    "+": _signed("+", operator.pos),
    "!": lambda value: not to_boolean(value),
}
