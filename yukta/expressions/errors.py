"""The two errors of the small languages."""

from yukta.errors import BadInput

_QUOTED_LENGTH = 200


class ExpressionSyntaxError(ValueError):
    """The text is not valid in its language. `position` counts characters from 0."""

    def __init__(self, problem: str, position: int) -> None:
        super().__init__(problem, position)
        self.problem, self.position = problem, position

    def __str__(self) -> str:
        return f"Syntax error at position {self.position}: {self.problem}"


class EvaluationError(BadInput):
    """Evaluation failed on this message. The text names the cause, and never a value."""


def failure(error: Exception, source: str) -> EvaluationError:
    """Restate *error*, met while evaluating *source*. Python's own texts may quote values."""
    match error:
        case EvaluationError():
            cause = str(error)
        case RecursionError():
            cause = "a value is nested too deeply"
        case OverflowError() | MemoryError():
            cause = "a value is too large"
        case UnicodeEncodeError():
            cause = "a text holds a lone surrogate"
        case _:
            cause = f"a value cannot be used ({type(error).__name__})"
    return EvaluationError(f'Cannot evaluate "{shortened(source)}": {cause}')


def shortened(source: str) -> str:
    return source if len(source) <= _QUOTED_LENGTH else source[:_QUOTED_LENGTH] + "..."
