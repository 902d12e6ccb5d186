"""Matching and splitting on RE2, whose time is linear in the text."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from yukta.expressions.errors import EvaluationError, ExpressionSyntaxError
from yukta.expressions.limits import MAX_LENGTH, Budget
from yukta.expressions.regex_syntax import invalid, translate

_PLAIN_SEPARATOR = re.compile(r"[^\\.^$*+?()\[\]{}|]+|\\([^0-9A-Za-z])")


@lru_cache(maxsize=128)
def _compiled(pattern: str) -> Any:
    import re2

    if len(pattern) > MAX_LENGTH:
        raise invalid(f"it is longer than {MAX_LENGTH:,} characters")
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(translate(pattern).encode(), options)
    except re2.error as error:
        # After the colon RE2 quotes the pattern.
        raise invalid(error.args[0].partition(b":")[0].decode()) from None


def check_pattern(pattern: str, position: int) -> int:
    """Refuse a pattern, written at *position*, that could never be used. Returns its size."""
    try:
        return int(_compiled(pattern).programsize)
    except EvaluationError as error:
        raise ExpressionSyntaxError(str(error), position) from None


def matches(text: str, pattern: str) -> bool:
    # Bytes spare the binding its conversion of offsets.
    return _compiled(pattern).fullmatch(text.encode(errors="replace")) is not None


def split(text: str, pattern: str, limit: int) -> list[str]:
    """Split as Java does: at most *limit* parts if positive; with 0, no trailing empty ones."""
    cuts = min(limit - 1, len(text)) if limit > 0 else -1
    if plain := _PLAIN_SEPARATOR.fullmatch(pattern):
        parts = text.split(plain[1] or pattern, cuts)
    else:
        parts, start = [], 0
        for begin, end in _separators(text, pattern):
            if len(parts) == cuts:
                break
            parts.append(text[start:begin])
            start = end
        parts.append(text[start:])
    if limit == 0 and text:
        while parts and not parts[-1]:
            parts.pop()
    return parts


def _separators(text: str, pattern: str) -> Iterator[tuple[int, int]]:
    budget = Budget()
    # The binding can report an empty match twice, and Java ignores one at the very start.
    previous = (0, 0)
    for match in _compiled(pattern).finditer(text):
        budget.check_time()
        if match.span() != previous:
            previous = match.span()
            yield previous
