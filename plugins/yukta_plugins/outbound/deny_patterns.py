"""An operator's RE2 patterns, and every text of a value in which they are sought."""

import contextlib
import functools
import json
from collections.abc import Iterable, Iterator
from typing import Any

from yukta.plugin import Json


@functools.lru_cache(maxsize=1024)
def _compiled(pattern: str) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        raise ValueError(f"{pattern!r} is no RE2 pattern: {error.args[0].decode()}") from None


def are_patterns(_: object, __: object, patterns: tuple[str, ...]) -> None:
    for pattern in patterns:
        _compiled(pattern)


def _texts_in(whole: Json) -> Iterator[str]:
    """Each key and string by itself, since JSON's escapes would hide a quote or a line break."""
    pending = [whole]
    while pending:
        if isinstance(value := pending.pop(), str):
            yield value
            if "\\" in value:
                with contextlib.suppress(ValueError, RecursionError):
                    # JSON within a string; as pairs, so that a repeated key hides no value.
                    pending.append(json.loads(value, object_pairs_hook=list, strict=False))
        elif isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list | tuple):
            pending += value


def first_match(patterns: tuple[str, ...], values: Iterable[Json]) -> int | None:
    """The index of the first pattern that is found in any of the values."""
    if not patterns:
        return None
    texts = {text.encode(errors="replace") for text in _texts_in(list(values))}
    found = (any(map(_compiled(pattern).search, texts)) for pattern in patterns)
    return next((index for index, is_found in enumerate(found) if is_found), None)
