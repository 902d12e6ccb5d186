"""The cattrs converter between users' types and JSON values.

cattrs coerces by default (`int(2.5)`, `bool("false")`, `list("abc")`), which would turn a wrong
payload into a wrong result. These hooks refuse instead.
"""

import base64
import collections.abc
import datetime
import decimal
import types
import uuid
from collections.abc import Callable
from typing import Any, get_args, get_origin

import cattrs
from cattrs.cols import list_structure_factory
from cattrs.strategies import configure_union_passthrough

_CONTAINERS: dict[Any, Callable[[list[Any]], Any]] = {
    list: list,
    tuple: tuple,
    set: set,
    frozenset: frozenset,
    collections.abc.Sequence: list,
    collections.abc.MutableSequence: list,
    collections.abc.Iterable: list,
}
_JSON_NAMES = {
    type(None): "null",
    bool: "a boolean",
    int: "an integer",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "an object",
}


def expect(value: Any, *types: type) -> Any:
    """Return *value* if it is exactly one of *types*; the error never quotes the value."""
    if type(value) not in types:
        found = _JSON_NAMES.get(type(value), type(value).__name__)
        raise TypeError(f"expected {_JSON_NAMES[types[0]]}, got {found}")
    return value


def refuse_non_lists(converter: cattrs.Converter, as_list: Callable[[Any], Any]) -> None:
    """Structure every homogeneous collection from what *as_list* returns or refuses."""

    def is_collection(annotation: Any) -> bool:
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
        return origin in _CONTAINERS and (origin is not tuple or arguments[-1:] in ((), (...,)))

    def make_hook(annotation: Any) -> Callable[[Any, Any], Any]:
        container = _CONTAINERS[get_origin(annotation) or annotation]
        as_items: Any = types.GenericAlias(list, get_args(annotation)[:1] or (Any,))
        structure = list_structure_factory(as_items, converter)
        return lambda value, _: container(structure(as_list(value), as_items))

    converter.register_structure_hook_factory(is_collection, make_hook)


def _is_pydantic_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and hasattr(annotation, "model_validate")


def payload_converter() -> cattrs.Converter:
    converter = cattrs.Converter(unstruct_collection_overrides={collections.abc.Set: list})
    structure, unstructure = converter.register_structure_hook, converter.register_unstructure_hook
    structure(int, lambda value, _: expect(value, int))
    structure(float, lambda value, _: float(expect(value, float, int)))
    structure(str, lambda value, _: expect(value, str))
    structure(bool, lambda value, _: expect(value, bool))
    structure(bytes, lambda value, _: base64.b64decode(expect(value, str), validate=True))
    unstructure(bytes, lambda value: base64.b64encode(value).decode())
    for moment in (datetime.date, datetime.datetime, datetime.time):
        structure(moment, lambda value, cls: cls.fromisoformat(expect(value, str)))
        unstructure(moment, lambda value: value.isoformat())
    structure(datetime.timedelta, lambda value, cls: cls(seconds=expect(value, float, int)))
    unstructure(datetime.timedelta, lambda value: value.total_seconds())
    structure(decimal.Decimal, lambda value, cls: cls(str(expect(value, str, int, float))))
    unstructure(decimal.Decimal, str)
    structure(uuid.UUID, lambda value, cls: cls(expect(value, str)))
    unstructure(uuid.UUID, str)
    converter.register_structure_hook_func(
        _is_pydantic_model, lambda value, cls: cls.model_validate(value)
    )
    converter.register_unstructure_hook_func(
        _is_pydantic_model, lambda model: model.model_dump(mode="json", by_alias=True)
    )
    refuse_non_lists(converter, lambda value: expect(value, list))
    configure_union_passthrough(str | bool | int | float | None, converter)
    return converter
