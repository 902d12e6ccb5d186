"""How large a text may be, and how much one evaluation may spend."""

from time import monotonic
from typing import Any

from yukta.expressions.errors import EvaluationError, ExpressionSyntaxError

MAX_LENGTH = 10_000
MAX_TEMPLATE_LENGTH = 100_000
MAX_NESTING = 100
MAX_CONFIG_NESTING = 200
MAX_SECONDS = 1
MAX_CONCATENATION = 100_000
MAX_TEXT = 64 * 2**20
MAX_INTEGER_BITS = 4096
MAX_PATTERN_STEPS = 1_000_000
MAX_BUILT = 256 * 2**20

_VALUE_SIZE = 16


def check_source(text: object, limit: int) -> None:
    if not isinstance(text, str):
        raise ExpressionSyntaxError(f"expected text, not {type(text).__name__}", 0)
    if len(text) > limit:
        raise ExpressionSyntaxError(f"the text is longer than {limit:,} characters", limit)


def too_deep(position: int, limit: int = MAX_NESTING) -> ExpressionSyntaxError:
    return ExpressionSyntaxError(f"nested more than {limit} levels deep", position)


def too_long(limit: int) -> EvaluationError:
    return EvaluationError(f"the text would be longer than {limit:,} characters")


class Budget:
    """The time and memory that one evaluation has left."""

    __slots__ = ("_deadline", "_room")

    def __init__(self) -> None:
        self._deadline = monotonic() + MAX_SECONDS
        self._room = MAX_BUILT

    def check_time(self) -> None:
        if monotonic() > self._deadline:
            raise EvaluationError(f"it took longer than {MAX_SECONDS} s")

    def spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise EvaluationError(f"it built more than {MAX_BUILT >> 20} MiB of values")
        self.check_time()

    def spend_on(self, value: Any) -> None:
        """Charge for *value* as written out, since shared parts can double at every step."""
        pending = [[value]]
        while pending:
            items = pending.pop()
            size = _VALUE_SIZE * len(items)
            for item in items:
                if isinstance(item, str):
                    size += len(item)
                elif isinstance(item, list):
                    pending.append(item)
                elif isinstance(item, dict):
                    pending.append([*item, *item.values()])
                elif hasattr(item, "to_json"):
                    pending.append([item.to_json()])
            self.spend(size)
