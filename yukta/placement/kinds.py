"""The name by which an engine and a worker agree that they mean the same function."""

import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import PurePath
from types import CodeType
from typing import Any

from yukta.definition.functions import name_of, options_of
from yukta.values import encode


def function_kind(workflow_id: str, node_id: str, function: Callable[..., Any]) -> str:
    """By its file's name, not its module's: a program is `__main__` only to itself."""
    undo = options_of(function).undo
    function, code = _innermost(function)
    codes = code, _innermost(undo)[1] if undo else None
    sources = [each and _source(each, each.co_filename) for each in codes]
    version = hashlib.blake2b(encode(sources), digest_size=6).hexdigest()
    file = f" of {PurePath(code.co_filename).name}" if code else ""
    place = f"as {node_id!r} in {workflow_id!r}"
    return f"the function {name_of(function)}{file}, version {version}, {place}"


def _innermost(function: Callable[..., Any]) -> tuple[Callable[..., Any], CodeType | None]:
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    called = function if inspect.isroutine(function) else type(function).__call__
    return function, getattr(called, "__code__", None)


@functools.lru_cache(maxsize=4096)
def _source(code: CodeType, file: str) -> list[str]:
    """Read once, since the file may be edited later. Code of two files can compare equal."""
    try:
        lines, _ = inspect.getsourcelines(code)
    except OSError:
        return []
    return [line.rstrip() for line in lines]
