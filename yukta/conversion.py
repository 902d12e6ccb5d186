"""The cattrs converter between users' types and JSON values.

cattrs coerces by default (`int(2.5)`, `bool("false")`, `list("abc")`), which would turn a wrong
payload into a wrong result. These hooks refuse instead.
"""

import base64
import collections.abc
import dataclasses
import datetime
import decimal
import types
import uuid
from collections.abc import Callable
from typing import Any, get_args, get_origin, get_type_hints

import attrs
import cattrs
from cattrs.cols import is_namedtuple, list_structure_factory, mapping_structure_factory
from cattrs.gen import make_dict_structure_fn
from cattrs.strategies import configure_union_passthrough

from yukta.errors import BadInput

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


def _dump_model(model: Any) -> Any:
    dumped = model.model_dump(mode="json", by_alias=True)
    if "*" * 10 in repr(dumped) and type(model).model_validate(dumped) != model:
        raise BadInput(f"{type(model).__name__} has a secret field, which has no JSON form")
    return dumped


def _is_record(annotation: Any) -> bool:
    cls = get_origin(annotation) or annotation
    return isinstance(cls, type) and (attrs.has(cls) or dataclasses.is_dataclass(cls))


def _is_mapping(annotation: Any) -> bool:
    origin = get_origin(annotation) or annotation
    return origin in (dict, collections.abc.Mapping, collections.abc.MutableMapping)


def _is_fixed_tuple(annotation: Any) -> bool:
    return is_namedtuple(annotation) or (
        get_origin(annotation) is tuple and get_args(annotation)[-1:] not in ((), (...,))
    )


def refuse_non_objects(
    converter: cattrs.Converter, applies: Callable[[Any], bool], factory: Callable[..., Any]
) -> None:
    def make_hook(annotation: Any) -> Callable[[Any, Any], Any]:
        structure = factory(annotation, converter)
        return lambda value, _: structure(expect(value, dict), annotation)

    converter.register_structure_hook_factory(applies, make_hook)


def _convert_records(converter: cattrs.Converter) -> None:
    def by_real_types(cls: Any) -> Callable[[Any], Any]:
        # By declared types a subclass would lose fields, and None in a Decimal become "None".
        fields = attrs.fields(cls) if attrs.has(cls) else dataclasses.fields(cls)
        names = [field.name for field in fields]
        return lambda record: {name: converter.unstructure(getattr(record, name)) for name in names}

    def fixed_tuple(annotation: Any) -> Callable[[Any, Any], Any]:
        named = is_namedtuple(annotation)
        hints = get_type_hints(annotation) if named else {}
        kinds = [hints.get(n, Any) for n in annotation._fields] if named else get_args(annotation)

        def structure(value: Any, _: Any) -> Any:
            if len(expect(value, list)) != len(kinds):
                raise TypeError(f"expected {len(kinds)} items, got {len(value)}")
            items = map(converter.structure, value, kinds)
            return annotation(*items) if named else tuple(items)

        return structure

    converter.register_unstructure_hook_factory(_is_record, by_real_types)
    converter.register_unstructure_hook_func(is_namedtuple, lambda r: converter.unstructure([*r]))
    converter.register_structure_hook_factory(_is_fixed_tuple, fixed_tuple)
    refuse_non_objects(converter, _is_record, make_dict_structure_fn)
    refuse_non_objects(converter, _is_mapping, mapping_structure_factory)


def payload_converter() -> cattrs.Converter:
    converter = cattrs.Converter(unstruct_collection_overrides={collections.abc.Set: list})
    structure, unstructure = converter.register_structure_hook, converter.register_unstructure_hook
    structure(int, lambda value, _: expect(value, int))
    structure(float, lambda value, _: float(expect(value, float, int)))
    structure(str, lambda value, _: expect(value, str))
    structure(bool, lambda value, _: expect(value, bool))
    structure(bytes, lambda value, _: base64.b64decode(expect(value, str), validate=True))
    _convert_records(converter)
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
    converter.register_unstructure_hook_func(_is_pydantic_model, _dump_model)
    refuse_non_lists(converter, lambda value: expect(value, list))
    configure_union_passthrough(str | bool | int | float | None, converter)
    return converter
