"""The small languages of a workflow: expressions, conditions, templates and placeholders."""

from yukta.expressions.errors import EvaluationError, ExpressionSyntaxError
from yukta.expressions.expression import Expression
from yukta.expressions.placeholders import Interpolated, Piece, Scope
from yukta.expressions.simple import SimpleCondition
from yukta.expressions.template import Template
from yukta.expressions.text import text_form
from yukta.expressions.values import MessageView
from yukta.expressions.variables import Variables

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
