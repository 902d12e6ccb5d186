"""The small languages of a workflow: expressions, conditions, templates and placeholders."""

from yukta.expressions._errors import EvaluationError, ExpressionSyntaxError
from yukta.expressions._expression import Expression
from yukta.expressions._placeholders import Interpolated, Piece, Scope
from yukta.expressions._simple import SimpleCondition
from yukta.expressions._template import Template
from yukta.expressions._text import text_form
from yukta.expressions._values import MessageView
from yukta.expressions._variables import Variables

__all__ = [
    "EvaluationError",
    "Expression",
    "ExpressionSyntaxError",
    "Interpolated",
    "MessageView",
    "Piece",
    "Scope",
    "SimpleCondition",
    "Template",
    "Variables",
    "text_form",
]
