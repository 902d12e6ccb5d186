"""Expressions: a restricted form of Spring's SpEL."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from yukta.expressions.errors import EvaluationError, failure
from yukta.expressions.limits import MAX_LENGTH, check_source
from yukta.expressions.source import Source
from yukta.expressions.values import MessageView, described

if TYPE_CHECKING:
    from yukta.expressions.closures import Run


class Expression(Source):
    """A compiled expression. Raises `ExpressionSyntaxError` if the text is not one."""

    __slots__ = ("_run",)

    _run: "Run"

    def __init__(self, text: "str | Expression") -> None:
        if isinstance(text, Expression):
            self._text, self._run = text._text, text._run
            return
        from yukta.expressions.compiler import compile_tree
        from yukta.expressions.parser import parse

        check_source(text, MAX_LENGTH)
        self._text, self._run = text, compile_tree(parse(text))

    def references(self) -> tuple[set[str], set[str]]:
        """The bare names that it reads from the root, and the methods that it calls."""
        from yukta.expressions.parser import parse
        from yukta.expressions.tree import references

        return references(parse(self._text))

    def evaluate(
        self, root: MessageView | Mapping[str, Any], variables: Mapping[str, Any] | None = None
    ) -> Any:
        """Return a JSON value, which may share parts with *root*, or raise `EvaluationError`.

        Bare names are read from *root*, and `#name` from *variables*.
        """
        try:
            run = self._run
            return run(root, variables)
        except Exception as error:
            raise failure(error, self._text) from None

    def test(
        self, root: MessageView | Mapping[str, Any], variables: Mapping[str, Any] | None = None
    ) -> bool:
        """Evaluate a condition: null is false, and any other non-boolean is an error."""
        try:
            run = self._run
            result = run(root, variables)
            if result is True:
                return True
            if result is False or result is None:
                return False
            raise EvaluationError(f"a condition must give a boolean, not {described(result)}")
        except Exception as error:
            raise failure(error, self._text) from None
