"""Targets that compile a text and evaluate it. Each yields its input, and then tries it."""

import contextlib
import json
from datetime import UTC, datetime
from types import SimpleNamespace

from tests.fuzz.grammars import GRAMMAR, KEYS
from yukta.cron import Cron
from yukta.expressions import (
    EvaluationError,
    Expression,
    ExpressionSyntaxError,
    Interpolated,
    SimpleCondition,
    Template,
    Variables,
)

_PAYLOAD = {
    "n": 7,
    "f": 2.5,
    "s": "a,b  c",
    "u": "İß😀é\u2028",
    "list": [3, None, "x", [1.5], {"a": 1}],
    "lines": [{"n": n, "s": str(n)} for n in range(40)],
    "map": {"n": 1, "size": "XL", "": {}, "0": "12"},
    "none": None,
    "yes": True,
    "big": 10**400,
    "deep": json.loads('{"deep":' * 190 + "1" + "}" * 190),
    "empty": "",
    "long": "9" * 5000,
}
# The ordinary, and days on which the zones of the grammar changed their clocks.
_TIMES = (1_800_000_000, 0, 1_711_846_799.5, 1_729_990_800, 1_325_239_140, 1_541_300_340, 4e9)


class _Message:
    payload, metadata = _PAYLOAD, {"a.b": 1, "s": "x"}

    def field(self, name):
        return (self.to_json() | {"timestamp": datetime(2024, 3, 31, 0, 59, 1, 5, UTC)})[name]

    def to_json(self):
        envelope = {"id": "m", "timestamp": "2024-03-31T00:59:01.000005Z"}
        return envelope | {"payload": self.payload, "metadata": self.metadata}


_MESSAGE = _Message()
_SCOPE = SimpleNamespace(
    message=_MESSAGE,
    start_payload=_PAYLOAD,
    variables=Variables((), {"yukta.var.n": " 1e3 "}, {"YUKTA_VAR_N": "1_0"}),
    secret=lambda name: "hidden",
    reveal=lambda value: value,
    **dict.fromkeys(("execution_id", "session_id", "workflow_id", "node_id"), "id"),
)


@contextlib.contextmanager
def _compiling():
    try:
        yield
    except ExpressionSyntaxError as error:
        assert error.position >= 0 and error.problem


@contextlib.contextmanager
def _evaluating():
    try:
        yield
    except ExpressionSyntaxError as error:
        raise AssertionError("a syntax error after compiling") from error
    except EvaluationError as error:
        # This wording is the net under errors that nobody foresaw, and it names no cause.
        if "a value cannot be used (" in str(error):
            raise error.__context__ from None


def expression(choices):
    yield (text := choices.text(GRAMMAR, "expression"))
    with _compiling():
        compiled = Expression(text)
        compiled.references()
        with _evaluating():
            json.dumps(compiled.evaluate(_MESSAGE, {"limit": 3}))


def regex(choices):
    pattern = choices.text(GRAMMAR, "regex")
    subject = _PAYLOAD[choices.pick(("s", "u", "long", "empty"))]
    yield pattern
    for use in ("#text.matches(#pattern)", "#text.split(#pattern)"):
        with _evaluating():
            Expression(use).evaluate(_MESSAGE, {"text": subject, "pattern": pattern})


def simple(choices):
    yield (text := choices.text(GRAMMAR, "simple"))
    with _compiling():
        compiled = SimpleCondition(text)
        with _evaluating():
            assert compiled.test(_MESSAGE) in (True, False)


def template(choices):
    yield (text := choices.text(GRAMMAR, "template"))
    with _compiling():
        compiled = Template(text)
        with _evaluating():
            assert type(compiled.render(_MESSAGE)) is str


def placeholder(choices):
    def value(depth):
        match choices.below(5) if depth else 0:
            case 3:
                return choices.some(lambda: value(depth - 1))
            case 4:
                return dict(choices.some(lambda: (choices.pick(KEYS), value(depth - 1))))
        return choices.text(GRAMMAR, "interpolated")

    yield (written := value(3))
    with _compiling():
        compiled = Interpolated(written)
        for use in (compiled.resolve, compiled.resolve_text, compiled.pieces):
            with _evaluating():
                json.dumps(use(_SCOPE), allow_nan=False)


def cron(choices):
    zone, time = choices.expand(GRAMMAR, "zone"), choices.pick(_TIMES)
    yield (text := choices.text(GRAMMAR, "cron")), zone, time
    try:
        compiled = Cron(text, zone)
    except ValueError as error:
        if "cron" in str(error) or "zone" in str(error):
            return
        raise
    for _ in range(3):
        if (later := compiled.next_after(time)) is None:
            return
        assert later > time
        time = later
