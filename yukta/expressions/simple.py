"""FILTER's SIMPLE language: one test on one path."""

import re

from yukta.expressions import regex
from yukta.expressions.errors import ExpressionSyntaxError, failure
from yukta.expressions.limits import MAX_LENGTH, check_source
from yukta.expressions.source import Source
from yukta.expressions.text import text_form
from yukta.expressions.values import MISSING, MessageView, descend

_WORDS = re.compile(r"\s*(\S*)\s*(\S*)\s*(.*)", re.DOTALL)
_PATH = re.compile(r"payload(?:\.[^.]+)*|metadata\..+")


class SimpleCondition(Source):
    """`path == value`, `path exists` or `path matches regex`, on the value's text form."""

    __slots__ = ("_keys", "_of_payload", "_operand", "_operator")

    def __init__(self, text: "str | SimpleCondition") -> None:
        self._text = text.text if isinstance(text, SimpleCondition) else text
        check_source(self._text, MAX_LENGTH)
        words = next(_WORDS.finditer(self._text.rstrip()))
        path, self._operator, operand = words.groups()
        if not _PATH.fullmatch(path):
            problem = "expected payload, payload.<path> or metadata.<key>"
            raise ExpressionSyntaxError(problem, words.start(1))
        if self._operator not in ("==", "exists", "matches"):
            problem = "expected ==, exists or matches, with spaces around it"
            raise ExpressionSyntaxError(problem, words.start(2))
        if bool(operand) == (self._operator == "exists"):
            problem = f"expected {'nothing' if operand else 'a value'} after '{self._operator}'"
            raise ExpressionSyntaxError(problem, words.start(3))
        quoted = len(operand) > 1 and operand[0] == operand[-1] and operand[0] in "'\""
        self._operand: str = operand[1:-1] if quoted else operand
        if self._operator == "matches":
            regex.check_pattern(self._operand, words.start(3))
        self._of_payload = path.startswith("payload")
        self._keys = path.split(".", -1 if self._of_payload else 1)[1:]

    def test(self, message: MessageView) -> bool:
        """Tell whether *message* passes. A missing path never does."""
        try:
            start = message.payload if self._of_payload else message.metadata
            value = descend(start, self._keys, MISSING)
            if value is MISSING:
                return False
            if self._operator == "==":
                return text_form(value) == self._operand
            if self._operator == "exists":
                return value is not None
            return value is not None and regex.matches(text_form(value), self._operand)
        except Exception as error:
            raise failure(error, self._text) from None
