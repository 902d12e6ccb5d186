"""Reading attrs records from JSON (definitions, node config, settings), and writing them back.

Reading reports every fault, each with its field. A field's key is its name in camelCase, or
`metadata["key"]`.
"""

import difflib
import functools
import heapq
import math
import re
import types
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import timedelta
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import attrs
import cattrs
import msgspec
from cattrs.cols import mapping_structure_factory

from yukta.conversion import expect, refuse_non_lists, refuse_non_objects
from yukta.errors import Invalid, Problem
from yukta.expressions import Expression, Interpolated, Template
from yukta.values import Json

Record = TypeVar("Record")

# A comma in brackets, as in the pattern `a{1,3}`, or after a backslash, separates nothing.
_LIST_ITEM = re.compile(r"(?:\\.|\{[^{}]*\}|\[[^\[\]]*\]|\([^()]*\)|[^,])+", re.DOTALL)
_COMPARED_NAMES = 20
_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Size(int):
    """A number of bytes, written as `1048576`, `512KB` or `1MB`."""


def key_of(field: "attrs.Attribute[Any]") -> str:
    return str(field.metadata.get("key") or _camel_case(field.name))


@functools.lru_cache(maxsize=4096)
def _camel_case(name: str) -> str:
    return re.sub(r"_(\w)", lambda match: match[1].upper(), name)


def fields_by_key(cls: type) -> "dict[str, attrs.Attribute[Any]]":
    return {key_of(field): field for field in attrs.fields(attrs.resolve_types(cls)) if field.init}


def nearest(name: str, known: Collection[str]) -> str:
    """A hint to append to a message about an unknown *name*."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matcher = difflib.SequenceMatcher(b=(wanted := name[:256].lower()))

    def shared_letters(candidate: str) -> float:
        matcher.set_seq1(candidate)
        return matcher.quick_ratio()

    # The full comparison takes quadratic time or worse, so only the likeliest get it.
    likeliest = heapq.nlargest(_COMPARED_NAMES, by_lower_case, key=shared_letters)
    close = difflib.get_close_matches(wanted, likeliest, n=1, cutoff=0.5)
    return f"; did you mean {by_lower_case[close[0]]!r}?" if close else ""


def read_record(cls: type[Record], data: Json, *, split_lists: bool = False) -> Record:
    """Raises `Invalid`. With *split_lists*, comma-separated text counts as a list."""
    try:
        return _converter(split_lists).structure(data, cls)
    except (ValueError, TypeError) as error:
        raise Invalid(_problems(error, "")) from None


def write_record(value: Any) -> Json:
    """The JSON that `read_record` reads back as *value*. Defaults are left out."""
    if isinstance(value, Expression | Template):
        return value.text
    if isinstance(value, Interpolated):
        return value.value
    if isinstance(value, timedelta):
        return msgspec.to_builtins(value)
    if isinstance(value, Mapping):
        return {key: write_record(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [write_record(item) for item in value]
    if not attrs.has(type(value)):
        return value
    return {
        key: write_record(item)
        for key, field in fields_by_key(type(value)).items()
        if (item := getattr(value, field.name)) != default_of(field)
    }


def default_of(field: "attrs.Attribute[Any]") -> Any:
    factory = getattr(field.default, "factory", None)
    return field.default if factory is None else factory()


def _problems(error: BaseException, path: str) -> Iterator[Problem]:
    if isinstance(error, UnicodeEncodeError):
        yield Problem("is not valid Unicode text", path)
    elif isinstance(error, Invalid):
        for problem in error.problems:
            yield attrs.evolve(problem, field=".".join(filter(None, (path, problem.field))))
    elif isinstance(error, cattrs.IterableValidationError):
        for cause, note in error.group_exceptions()[0]:
            yield from _problems(cause, f"{path}[{note.index}]")
    else:
        # attrs' validators begin with the Python name, and some add the field to their arguments.
        has_field = any(isinstance(argument, attrs.Attribute) for argument in error.args)
        text = str(error.args[0] if has_field else error)
        yield Problem(re.sub(r"^'\w+' (?=must)", "", text), path)


def _record_hook(cls: type, converter: cattrs.Converter) -> Callable[[Json, Any], Any]:
    fields = fields_by_key(cls)

    def structure(data: Json, _: Any) -> Any:
        problems = [
            Problem(f"unknown key{nearest(str(key), fields)}", key)
            for key in expect(data, dict)
            if key not in fields
        ]
        values = {}
        for key, field in fields.items():
            if data.get(key) is None and not (key in data and types.NoneType in _options(field)):
                if field.default is attrs.NOTHING:
                    problems.append(Problem("is required", key))
                continue
            try:
                value = converter.structure(data[key], field.type or Any)
                if field.validator is not None:
                    field.validator(None, field, value)
                values[field.alias] = value
            except (ValueError, TypeError, ExceptionGroup) as error:
                problems.extend(_problems(error, key))
        if problems:
            raise Invalid(problems)
        return cls(**values)

    return structure


def _options(field: "attrs.Attribute[Any]") -> tuple[Any, ...]:
    return get_args(field.type) if get_origin(field.type) in (Union, types.UnionType) else ()


def _number(value: Json, cls: type) -> Any:
    try:
        number: float = msgspec.convert(
            value.strip() if type(value) is str else value, cls, strict=False
        )
        if math.isfinite(number):
            return number
    except (msgspec.ValidationError, OverflowError):
        pass
    raise ValueError(f"expected {'a whole' if cls is int else 'a'} number, got {value!r:.60}")


def _boolean(value: Json, _: type) -> bool:
    if (text := str(value).strip().lower()) not in ("true", "false"):
        raise ValueError(f"expected true or false, got {value!r:.60}")
    return text == "true"


def _choice(value: Json, annotation: Any) -> Any:
    for option in get_args(annotation):
        if str(option).lower() == str(value).strip().lower():
            return option
    options = ", ".join(map(str, get_args(annotation)))
    raise ValueError(f"expected one of {options}, got {value!r:.60}")


def _duration(value: Any, _: type) -> timedelta:
    try:
        if type(value) is str and (
            match := re.fullmatch(r"([\d.]+) *(ms|[smhd])?", value.strip().lower())
        ):
            # As in Spring, text without a unit counts milliseconds.
            value = float(match[1]) * _SECONDS_PER_UNIT[match[2] or "ms"]
        duration = msgspec.convert(value, timedelta, strict=False)
        if duration >= timedelta():
            return duration
    except (ValueError, msgspec.ValidationError):
        pass
    raise ValueError(f"expected a duration such as 30s, 10m or PT1H, got {value!r:.60}")


def _size(value: Any, _: type) -> Size:
    if not (match := re.fullmatch(r"(\d{1,15}) *([KMGT]?)(?:I?B)?", str(value).strip().upper())):
        raise ValueError(f"expected a size such as 512KB or 1MB, got {value!r:.60}")
    return Size(int(match[1]) << 10 * " KMGT".index(match[2] or " "))


def _as_list(value: Any, split: bool) -> Any:
    if split and isinstance(value, str):
        return [item for part in _LIST_ITEM.findall(value) if (item := part.strip())]
    return expect(value, list, tuple, set, frozenset)


def _has_origin(origin: object) -> Callable[[Any], bool]:
    return lambda annotation: get_origin(annotation) is origin


@functools.cache
def _converter(split_lists: bool) -> cattrs.Converter:
    converter = cattrs.Converter()
    structure = converter.register_structure_hook
    structure(int, _number)
    structure(float, _number)
    structure(bool, _boolean)
    structure(str, lambda value, _: expect(value, str))
    structure(timedelta, _duration)
    structure(Size, _size)
    structure(Expression, lambda value, _: Expression(expect(value, str)))
    structure(Template, lambda value, _: Template(expect(value, str)))
    structure(Interpolated, lambda value, _: Interpolated(value))
    converter.register_structure_hook_func(_has_origin(Literal), _choice)
    converter.register_structure_hook_factory(attrs.has, _record_hook)
    refuse_non_lists(converter, functools.partial(_as_list, split=split_lists))
    refuse_non_objects(converter, _has_origin(dict), mapping_structure_factory)
    return converter
