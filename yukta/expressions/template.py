"""Handlebars templates over a message."""

from collections.abc import Callable

from yukta.expressions.errors import failure
from yukta.expressions.limits import MAX_TEMPLATE_LENGTH, Budget, check_source
from yukta.expressions.source import Source
from yukta.expressions.values import MessageView


class Template(Source):
    """A compiled template. Raises `ExpressionSyntaxError` if the text is not one."""

    __slots__ = ("_render",)

    _render: Callable[[MessageView, None, Budget], str]

    def __init__(self, text: "str | Template") -> None:
        if isinstance(text, Template):
            self._text, self._render = text._text, text._render
            return
        from yukta.expressions.handlebars import compile_template

        check_source(text, MAX_TEMPLATE_LENGTH)
        self._text, self._render = text, compile_template(text)

    def render(self, message: MessageView) -> str:
        """Return the text. It raises `EvaluationError` only past a limit of time or size."""
        try:
            return self._render(message, None, Budget())
        except Exception as error:
            raise failure(error, self._text) from None
