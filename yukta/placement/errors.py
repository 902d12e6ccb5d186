"""A worker's exception as a record, and as an exception again that policies treat alike.

Nothing is imported or called for it: only built-in classes and Yukta's own come back as
themselves, and any other as a class of the same name.
"""

import builtins
import functools
import sys
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

from yukta import errors
from yukta.definition.policy import error_classes
from yukta.placement.records import Raised
from yukta.runtime.failures import describe, sole_error
from yukta.secrets import Mask

Names = tuple[tuple[str, str], ...]
_KNOWN = {module.__name__: module for module in (builtins, errors)}


def record_of(error: BaseException, node_id: str, mask: Mask) -> Raised:
    fault, own = describe(node_id, error, mask)[0], type(sole := sole_error(error))
    text = fault.error.removeprefix(own.__name__).removeprefix(": ")
    causes = (each for each in error_classes(error) if each not in own.__mro__)
    seconds = sole.seconds if isinstance(sole, errors.RetryAfter) else 0
    return Raised(_names(own.__mro__), _names(causes), text, fault.traceback, seconds)


def _names(classes: Iterable[type]) -> Names:
    return tuple(dict.fromkeys((each.__module__, each.__qualname__) for each in classes))


def error_of(raised: Raised) -> Exception:
    error = _instance(_class_like(raised.classes, genuine=True), raised.text)
    if isinstance(error, errors.RetryAfter):
        error.seconds = raised.retry_after
    if raised.causes:
        error.__cause__ = _instance(_class_like(raised.causes, genuine=False), "on the worker")
    if raised.traceback:
        error.add_note(f"On the worker:\n{raised.traceback.rstrip()}")
    return error


def _instance(cls: type[Exception], text: str) -> Exception:
    error = cls.__new__(cls)  # each class has a constructor of its own
    error.args = (text,)
    return error


@functools.lru_cache(maxsize=256)
def _class_like(names: Names, genuine: bool) -> type[Exception]:
    namesakes: list[type] = []
    known: list[Any] = []
    for module, name in names:
        found = getattr(_KNOWN.get(module), name, None)
        if found in (Exception, BaseException, object):
            continue
        usable = isinstance(found, type) and issubclass(found, Exception)
        if genuine and usable and found is not ExceptionGroup:
            known.append(found)
        else:
            namesakes.append(_named(module, name, ()))
    return _named(*names[0], (*namesakes, *known, Exception))


def _named(module: str, name: str, bases: tuple[type, ...]) -> type:
    body = {
        "__module__": _module_here(module, name),
        "__qualname__": name,
        "__str__": BaseException.__str__,
    }
    return type(name.rpartition(".")[2], bases, body)


def _module_here(module: str, name: str) -> str:
    """The file that a worker loaded as `app` may be `__main__` or `shop.app` in this process."""
    if "." in module or module in sys.modules:
        return module
    for here, loaded in list(sys.modules.items()):
        names = getattr(loaded, "__dict__", {})
        stem = PurePath(names.get("__file__") or "").stem.replace("-", "_")
        if stem == module.rstrip("_") and name.partition(".")[0] in names:
            return here
    return module
