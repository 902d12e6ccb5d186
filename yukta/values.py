"""Payloads: making JSON values of what users give us, and typed values of those.

A *sealed* value is a checked JSON value that only the engine refers to. It is never changed, so
branches, retries and records share it, and user code gets copies.
"""

import enum
import gc
import math
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, Union, get_args, get_origin

import cattrs
import msgspec
from cattrs.v import format_exception

from yukta.errors import BadInput

Json: TypeAlias = Any
Reader: TypeAlias = Callable[[Sequence[Json]], list[Any]]

MAX_DEPTH = 200
MAX_BYTES = 64 * 2**20
_SHALLOW_BYTES = 2 * MAX_DEPTH  # each level costs two brackets
_FEW = 8  # values, for which a check of the whole batch is not worth its set-up
_SCALARS = frozenset({str, int, float, bool, type(None)})
JSON_TYPES = _SCALARS | {dict, list}
NOT_JSON = object()
_NOT_ENCODABLE = (TypeError, ValueError, RecursionError, OverflowError, msgspec.MsgspecError)
_TOO_LARGE = f"is larger than the limit of {MAX_BYTES >> 20} MiB"
_TOO_DEEP = f"the value is nested more than {MAX_DEPTH} levels deep, or contains itself"


class _Absent(enum.Enum):
    NO_PAYLOAD = enum.auto()


NO_PAYLOAD: Any = _Absent.NO_PAYLOAD
"""The default of a start payload, which is then `{}`. None is a payload like any other."""

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder().decode


def copy_json(value: Json) -> Json:
    return decode(encode(value))


def _deeper_than(value: Json, limit: int) -> bool:
    # get_referents descends one level of lists and dicts at C speed.
    level = [value]
    for _ in range(limit):
        if not (level := gc.get_referents(*level)):
            return False
    return any(type(item) in (dict, list) for item in level)


def copy_if_json(value: Any, depth: int = MAX_DEPTH + 1, tally: "Codec | None" = None) -> Json:
    """A sealed copy of plain JSON within the limits, or `NOT_JSON`. By default, of a batch."""
    try:
        if len(data := encode(value)) > MAX_BYTES:
            return NOT_JSON
        copy = decode(data)
        # msgspec writes NaN as null, tuples as lists and number keys as text without a word.
        if copy != value:
            return NOT_JSON
    except _NOT_ENCODABLE:
        return NOT_JSON
    if len(data) <= _SHALLOW_BYTES:
        return copy
    if tally is not None:
        tally.bulk += len(data)
    return NOT_JSON if _deeper_than(copy, depth) else copy


def is_json(value: Any) -> bool:
    """Whether *value* is plain JSON within the limits of a payload."""
    return copy_if_json(value, MAX_DEPTH) is not NOT_JSON


def encode_if_json(batch: Sequence[Any]) -> bytes | None:
    """None unless all of *batch* is plain JSON within the limits."""
    if len(batch) > _FEW and (data := encode_if_flat(batch)):
        return data
    return None if copy_if_json(batch) is NOT_JSON else encode(batch)


def encode_if_flat(rows: Sequence[Any]) -> bytes | None:
    """None unless *rows* are certainly sound JSON objects of scalars. Far cheaper than a copy."""
    if set(map(type, rows)) != {dict} or set(map(type, set().union(*rows))) != {str}:
        return None
    if not (kinds := set(map(type, gc.get_referents(*rows)))) <= _SCALARS:
        return None
    try:
        data = encode(rows)
    except _NOT_ENCODABLE:
        return None
    return data if len(data) <= MAX_BYTES and not (float in kinds and b"null" in data) else None


class Codec:
    """Converts payloads with one engine's cattrs converter."""

    def __init__(self, converter: cattrs.Converter) -> None:
        self._converter = converter
        self.bulk = 0  # bytes of the larger values that were sealed, until someone resets it
        self._readers: dict[Any, Reader] = {}

    def seal(self, value: Any, name: str = "payload") -> Json:
        """A sealed copy of *value*. Raises `BadInput`, naming the field, if there is none."""
        try:
            if type(value) not in JSON_TYPES and not isinstance(value, bytes):
                value = self._converter.unstructure(value)
            if (copy := copy_if_json(value, MAX_DEPTH, self)) is not NOT_JSON:
                return copy
            if _encoded_size(value) > MAX_BYTES:  # known far sooner than by converting it
                raise BadInput(f"{name} {_TOO_LARGE}")
            sealed = self._convert(value, name, MAX_DEPTH)
        except RecursionError:
            raise BadInput(f"{name}: {_TOO_DEEP}") from None
        if (size := len(encode(sealed))) > MAX_BYTES:
            raise BadInput(f"{name} {_TOO_LARGE}")
        self.bulk += size
        return sealed

    def _convert(self, value: Any, path: str, levels: int) -> Json:
        kind = type(value)
        if (kind is str and value.isascii()) or (kind is int and value.bit_length() < 64):
            return value
        if isinstance(value, enum.Enum):
            value = value.value
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str | int | float):
            return _scalar(value, path)
        if isinstance(value, Mapping | list | tuple) and not levels:
            raise RecursionError
        if isinstance(value, Mapping):
            for key in value:
                if not isinstance(key, str):
                    raise BadInput(f"{path} has a key of type {type(key).__name__}; keys are text")
            return {
                _scalar(key, path): self._convert(item, f"{path}.{key}", levels - 1)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._convert(item, f"{path}[{i}]", levels - 1) for i, item in enumerate(value)]
        # Bare bytes would reach an untyped receiver as base64 text, which is not what was sent.
        plain = value if isinstance(value, bytes) else self._converter.unstructure(value)
        if type(plain) is type(value):
            raise BadInput(f"{path} is of type {type(value).__name__}, which has no JSON form")
        return self._convert(plain, path, levels)

    def reader(self, annotation: Any) -> Reader:
        """A function from sealed values to fresh values of the type *annotation*."""
        if (reader := self._readers.get(annotation)) is None:
            reader = self._readers[annotation] = self._make_reader(annotation)
        return reader

    def _make_reader(self, annotation: Any) -> Reader:
        if annotation in (Any, object, None):
            return copy_json
        hook = self._converter.get_structure_hook(annotation)
        name = getattr(annotation, "__name__", None) if not get_args(annotation) else None

        def by_cattrs(values: Sequence[Json]) -> list[Any]:
            try:
                return [hook(value, annotation) for value in copy_json(values)]
            except Exception as error:
                faults = "; ".join(cattrs.transform_error(error, "payload", _describe))
                raise BadInput(f"the payload is no {name or annotation}: {faults}") from error

        if not _is_plain(annotation):
            return by_cattrs
        decode_typed = msgspec.json.Decoder(list[annotation]).decode

        def by_msgspec(values: Sequence[Json]) -> list[Any]:
            try:
                return decode_typed(encode(values))
            except msgspec.ValidationError:
                return by_cattrs(values)  # its error names the field

        return by_msgspec


def _encoded_size(value: Any) -> int:
    try:
        return len(encode(value))
    except _NOT_ENCODABLE:
        return 0


def _scalar(value: str | int | float, path: str) -> Json:
    if isinstance(value, float) and not math.isfinite(value):
        raise BadInput(f"{path} is {value}, which has no JSON form")
    base = next(kind for kind in (str, int, float) if isinstance(value, kind))
    try:
        return decode(encode(str.__str__(value) if base is str else base(value)))
    except _NOT_ENCODABLE:
        fault = "holds a lone surrogate" if base is str else "has too many digits"
        raise BadInput(f"{path} {fault}, so it has no JSON form") from None


def _is_plain(annotation: Any) -> bool:
    """Whether msgspec checks and copies this type exactly as the converter would."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, types.UnionType):
        plain = len(arguments) == 2 and type(None) in arguments
    else:
        plain = origin is list or (origin is dict and arguments[0] is str)
    return all(map(_is_plain, arguments)) if plain else annotation in (Any, *JSON_TYPES)


def _describe(error: BaseException, annotation: type | None) -> str:
    if isinstance(error, TypeError | cattrs.StructureHandlerNotFoundError):
        return str(error)
    return format_exception(error, annotation)
