"""The closures that an expression compiles to.

Each takes `#this` and the evaluation's frame. A fast path covers only cases in which Python's
own operation gives the language's answer, and hands every other case to the general code.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from yukta.expressions.errors import EvaluationError
from yukta.expressions.limits import Budget
from yukta.expressions.members import Method, map_key, read_index, read_property
from yukta.expressions.operators import BINARY, NUMBERS, ORDERINGS, Binary, to_boolean
from yukta.expressions.values import described, kind_of


class Frame(Budget):
    """What one evaluation shares. Short expressions with no loop or variable run without one."""

    __slots__ = ("root", "variables")

    def __init__(self, root: Any, variables: Mapping[str, Any] | None) -> None:
        Budget.__init__(self)
        self.root = root
        self.variables = variables or {}


Run = Callable[[Any, Any], Any]
# A step also takes, first, the value that the path has reached.
Step = Callable[[Any, Any, Any], Any]

_MISS = (AttributeError, KeyError, TypeError)
_EQUALITIES: dict[str, Binary] = {"==": operator.eq, "!=": operator.ne}
_ON_NUMBERS = {"+": operator.add, "-": operator.sub, **ORDERINGS, **_EQUALITIES}


def constant(value: Any) -> Run:
    return lambda this, frame: value


def metered(run: Run) -> Run:
    def meter(this: Any, frame: Frame) -> Any:
        frame.check_time()
        return run(this, frame)

    return meter


def metered_step(step: Step) -> Step:
    def meter(value: Any, this: Any, frame: Frame) -> Any:
        frame.check_time()
        return step(value, this, frame)

    return meter


def message_keys(field: str, keys: Sequence[str], general: Run) -> Run:
    """Read `payload.a.b` or `metadata.k` by plain subscripts."""
    if field == "payload" and len(keys) == 1:
        (only,) = keys

        def payload_key(this: Any, frame: Frame) -> Any:
            try:
                return this.payload[only]
            except _MISS:
                return general(this, frame)

        return payload_key

    of_payload = field == "payload"

    def nested_keys(this: Any, frame: Frame) -> Any:
        try:
            value = this.payload if of_payload else this.metadata
            for key in keys:
                value = value[key]
        except _MISS:
            return general(this, frame)
        return value

    return nested_keys


def optional_key(field: str, keys: Sequence[str], general: Run) -> Run:
    """Read `payload.a['k']`, whose last key is often absent, with no exception for that."""
    of_payload = field == "payload"
    *leading, last = keys

    def read(this: Any, frame: Frame) -> Any:
        try:
            value = this.payload if of_payload else this.metadata
            for key in leading:
                value = value[key]
            return value.get(last)
        except _MISS:
            return general(this, frame)

    return read


def own_property(name: str) -> Run:
    def read(this: Any, frame: Frame) -> Any:
        return this[name] if type(this) is dict and name in this else read_property(this, name)

    return read


def path(start: Run, steps: Sequence[Step]) -> Run:
    if not steps:
        return start
    if len(steps) == 1:
        (only,) = steps
        return lambda this, frame: only(start(this, frame), this, frame)

    def follow(this: Any, frame: Frame) -> Any:
        value = start(this, frame)
        for step in steps:
            value = step(value, this, frame)
        return value

    return follow


def null_safe(step: Step) -> Step:
    return lambda value, this, frame: None if value is None else step(value, this, frame)


def property_step(name: str) -> Step:
    def read(value: Any, this: Any, frame: Frame) -> Any:
        return value[name] if type(value) is dict and name in value else read_property(value, name)

    return read


def index_step(index: Run, word: str | None) -> Step:
    def read(value: Any, this: Any, frame: Frame) -> Any:
        if word is not None and kind_of(value) == "map":
            return value.get(word)
        return read_index(value, index(this, frame))

    return read


def call_step(
    name: str, methods: Mapping[str, Method], arguments: Sequence[Run], metered: bool
) -> Step:
    first = arguments[0] if len(arguments) == 1 else None

    def call(value: Any, this: Any, frame: Frame) -> Any:
        method = methods.get(kind_of(value))
        if method is None:
            raise EvaluationError(f"cannot call {name}() on {described(value)}")
        if first is not None:
            result = method(value, first(this, frame))
        elif arguments:
            result = method(value, *[argument(this, frame) for argument in arguments])
        else:
            result = method(value)
        if metered:
            frame.spend(len(result) if isinstance(result, (str, list)) else 0)
        return result

    return call


def _items(value: Any) -> Any:
    kind = kind_of(value)
    if kind == "map":
        return ({"key": key, "value": item} for key, item in value.items())
    if kind != "list":
        raise EvaluationError(f"cannot select or project from {described(value)}")
    return value


def selection_step(symbol: str, condition: Run) -> Step:
    def select(value: Any, this: Any, frame: Frame) -> Any:
        kept = []
        for item in _items(value):
            frame.check_time()
            verdict = condition(item, frame)
            if verdict is True:
                kept.append(item)
                if symbol == "^":
                    break
            elif verdict is not False:
                raise EvaluationError(f"a selection needs a boolean, not {described(verdict)}")
        if symbol != "?" and not kept:
            return None
        if kind_of(value) == "list":
            return kept if symbol == "?" else kept[-1]
        return {entry["key"]: entry["value"] for entry in (kept if symbol == "?" else kept[-1:])}

    return select


def projection_step(body: Run, may_grow: bool) -> Step:
    def project(value: Any, this: Any, frame: Frame) -> Any:
        results = []
        for item in _items(value):
            result = body(item, frame)
            if may_grow and type(result) not in NUMBERS:
                frame.spend_on(result)
            else:
                frame.check_time()
            results.append(result)
        return results

    return project


def list_of(items: Sequence[Run]) -> Run:
    return lambda this, frame: [item(this, frame) for item in items]


def map_of(entries: Sequence[tuple[str | Run, Run]]) -> Run:
    def build(this: Any, frame: Frame) -> Any:
        built = {}
        for key, value in entries:
            built[key if isinstance(key, str) else map_key(key(this, frame))] = value(this, frame)
        return built

    return build


def unary(apply: Callable[[Any], Any], operand: Run) -> Run:
    return lambda this, frame: apply(operand(this, frame))


def operation(first: Run, rest: Sequence[tuple[Binary, Run]]) -> Run:
    if len(rest) == 1:
        ((only, second),) = rest
        return lambda this, frame: only(first(this, frame), second(this, frame))

    def fold(this: Any, frame: Frame) -> Any:
        value = first(this, frame)
        for apply, operand in rest:
            value = apply(value, operand(this, frame))
        return value

    return fold


def with_constant(left: Run, payload_key: str | None, symbol: str, right: Any) -> Run:
    """Apply an operator to a constant. If *left* is just `payload.key`, read that in line."""
    general = BINARY[symbol]
    native, types = _native(symbol, right)

    def apply(this: Any, frame: Frame) -> Any:
        value = left(this, frame)
        return native(value, right) if type(value) in types else general(value, right)

    def apply_to_payload_key(this: Any, frame: Frame) -> Any:
        try:
            value = this.payload[payload_key]
        except _MISS:
            return apply(this, frame)
        return native(value, right) if type(value) in types else general(value, right)

    return apply if payload_key is None else apply_to_payload_key


def _native(symbol: str, right: Any) -> tuple[Binary, frozenset[type]]:
    """Return Python's own operator, and the types of left operand for which it is right."""
    if type(right) in NUMBERS:
        if symbol in _ON_NUMBERS:
            return _ON_NUMBERS[symbol], NUMBERS
        if symbol == "*" and abs(right) < 2**64:
            return operator.mul, NUMBERS
    elif symbol in _EQUALITIES:
        return _EQUALITIES[symbol], frozenset({str, bool, type(None)})
    return BINARY[symbol], frozenset()


def logic(decisive: bool, operands: Sequence[Run]) -> Run:
    undecided = not decisive

    def decide(this: Any, frame: Frame) -> bool:
        for operand in operands:
            value = operand(this, frame)
            if value is not undecided and (value is decisive or to_boolean(value) is decisive):
                return decisive
        return undecided

    return decide


def choice(arms: Sequence[tuple[Run, Run | None]], otherwise: Run) -> Run:
    def choose(this: Any, frame: Frame) -> Any:
        for test, result in arms:
            value = test(this, frame)
            if result is None:
                if value is not None and value != "":
                    return value
            elif value is True or (value is not False and to_boolean(value)):
                return result(this, frame)
        return otherwise(this, frame)

    return choose
