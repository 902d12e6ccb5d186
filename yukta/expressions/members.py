"""Properties, indexes and methods: all that an expression can reach on a value."""

import inspect
import math
import struct
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from yukta.expressions.errors import EvaluationError
from yukta.expressions.limits import Budget
from yukta.expressions.operators import identical
from yukta.expressions.string_methods import STRING_METHODS, char_at
from yukta.expressions.text import text_form, to_units
from yukta.expressions.time_methods import TIME_METHODS
from yukta.expressions.values import described, kind_of, whole_number

Method = Callable[..., Any]


def map_key(value: Any) -> str:
    """JSON keys are text, so any other scalar stands for its text form."""
    if type(value) is not str and kind_of(value) in ("list", "map", "message"):
        raise EvaluationError(f"{described(value)} cannot be the key of a map")
    return text_form(value)


def read_property(value: Any, name: str) -> Any:
    kind = kind_of(value)
    if kind == "map" and name in value:
        return value[name]
    if kind == "message":
        try:
            return value.field(name)
        except KeyError:
            raise EvaluationError(f"the message has no field '{name}'") from None
    if getter := _GETTERS.get(kind, {}).get(name):
        return getter(value)
    if kind == "map":
        raise EvaluationError(f"the key '{name}' is missing")
    raise EvaluationError(f"cannot read '{name}' of {described(value)}")


def read_index(value: Any, index: Any) -> Any:
    match kind_of(value):
        case "map":
            return value.get(map_key(index))
        case "list":
            return _item_at(value, index)
        case "string":
            return char_at(value, index)
        case "message":
            try:
                return value.field(map_key(index))
            except KeyError:
                raise EvaluationError("the index names no field of the message") from None
    raise EvaluationError(f"cannot index {described(value)}")


def methods_named(name: str, count: int) -> dict[str, Method]:
    """Return, by kind of receiver, the methods called *name* that take *count* arguments."""
    found = {kind: methods[name] for kind, methods in _METHODS.items() if name in methods}
    if not found and name not in _ALLOWED_ON_NO_VALUE:
        raise EvaluationError(f"the method '{name}' is not allowed")
    fitting = {kind: method for kind, method in found.items() if count in _arity(method)}
    if found and not fitting:
        raise EvaluationError(f"the method '{name}' does not take {count} argument(s)")
    return fitting


@cache
def _arity(method: Method) -> range:
    _receiver, *parameters = inspect.signature(method).parameters.values()
    return range(sum(p.default is p.empty for p in parameters), len(parameters) + 1)


def _item_at(items: Sequence[Any], index: Any) -> Any:
    position = whole_number(index)
    if not 0 <= position < len(items):
        raise EvaluationError("the index is outside the list")
    return items[position]


def _index_of(items: Sequence[Any], sought: Any) -> int:
    position = -1
    try:
        while True:
            position = items.index(sought, position + 1)
            if identical(items[position], sought):
                return position
    except ValueError:
        return -1


def _last_index_of(items: Sequence[Any], sought: Any) -> int:
    from_end = _index_of(items[::-1], sought)
    return -1 if from_end < 0 else len(items) - 1 - from_end


def _truncated(number: float) -> int:
    if isinstance(number, float) and not math.isfinite(number):
        raise EvaluationError("the number is not finite")
    return int(number)


def _compare_to(left: Any, right: Any) -> int:
    if kind_of(left) != kind_of(right):
        raise EvaluationError(f"cannot compare {described(left)} with {described(right)}")
    return int(left > right) - int(left < right)


def _hash_code(value: Any) -> int:
    return (_hash(value, Budget()) + 2**31) % 2**32 - 2**31


def _hash(value: Any, budget: Budget) -> int:
    """Java's hash, modulo 2**32, so that workflows which shard by it keep their shards."""
    budget.check_time()
    match kind_of(value):
        case "null":
            return 0
        case "boolean":
            return 1231 if value else 1237
        case "number" if isinstance(value, float):
            return _folded(int.from_bytes(struct.pack(">d", value)))
        case "number":
            return int(value) if -(2**31) <= value < 2**31 else _folded(value)
        case "string":
            return _polynomial(0, map(ord, to_units(value)), budget)
        case "list":
            return _polynomial(1, (_hash(item, budget) for item in value), budget)
        case "map":
            return sum(_hash(key, budget) ^ _hash(item, budget) for key, item in value.items())
        case "timestamp":
            return _folded(math.floor(value.timestamp())) + 51_000 * int(value.microsecond)
    return _hash(value.to_json(), budget)


def _folded(bits: int) -> int:
    return bits ^ (bits >> 32)


def _polynomial(total: int, terms: Iterable[int], budget: Budget) -> int:
    for count, term in enumerate(terms):
        total = (31 * total + term) & 0xFFFFFFFF
        if count & 0xFFFF == 0xFFFF:
            budget.check_time()
    return total


_ANY: dict[str, Method] = {"equals": identical, "hashCode": _hash_code, "toString": text_form}
_SIZED: dict[str, Method] = {"size": lambda items: len(items), "isEmpty": lambda items: not items}
_BOOLEAN: dict[str, Method] = {"compareTo": _compare_to, "booleanValue": lambda value: value}
_NUMBER: dict[str, Method] = {
    "compareTo": _compare_to,
    "intValue": _truncated,
    "longValue": _truncated,
    "doubleValue": lambda number: float(number),
}
_LIST: dict[str, Method] = {
    "contains": lambda items, sought: _index_of(items, sought) >= 0,
    "get": _item_at,
    "indexOf": _index_of,
    "lastIndexOf": _last_index_of,
}
_MAP: dict[str, Method] = {
    "containsKey": lambda entries, key: map_key(key) in entries,
    "containsValue": lambda entries, sought: _index_of(list(entries.values()), sought) >= 0,
    "get": lambda entries, key: entries.get(map_key(key)),
    "getOrDefault": lambda entries, key, default: entries.get(map_key(key), default),
    "keySet": lambda entries: list(entries),
    "values": lambda entries: list(entries.values()),
}
_METHODS = {
    "string": _ANY | STRING_METHODS,
    "timestamp": _ANY | TIME_METHODS,
    "message": _ANY,
    "boolean": _ANY | _BOOLEAN,
    "number": _ANY | _NUMBER,
    "list": _ANY | _SIZED | _LIST,
    "map": _ANY | _SIZED | _MAP,
}
_ALLOWED_ON_NO_VALUE = frozenset({"abs", "max", "min", "name", "ordinal", "isPresent", "orElse"})
_GETTERS: dict[str, dict[str, Method]] = {
    "string": {"length": STRING_METHODS["length"], "empty": _SIZED["isEmpty"]},
    "list": {"size": len, "length": len, "empty": _SIZED["isEmpty"]},
    "map": {"size": len, "empty": _SIZED["isEmpty"]},
    "timestamp": {
        name[3].lower() + name[4:]: method
        for name, method in TIME_METHODS.items()
        if name.startswith("get")
    },
}
