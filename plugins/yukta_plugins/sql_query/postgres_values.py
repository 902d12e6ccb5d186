"""JSON values as PostgreSQL's parameters, and its columns as JSON values. Both go as text."""

import base64
import json
import re
from collections.abc import Callable
from decimal import Decimal

import msgspec
from psycopg import postgres
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Loader, Transformer
from psycopg.pq import Format
from psycopg.types.array import register_array

from yukta.plugin import BadInput, Json, is_json
from yukta_plugins.sql_query.call import finite

UNTYPED, TEXT = 0, postgres.types["text"].oid
_BYTEA = postgres.types["bytea"].oid
SESSION = (
    "SET DateStyle = ISO; SET IntervalStyle = iso_8601; SET extra_float_digits = 3;"
    " SET bytea_output = hex; SET standard_conforming_strings = on"
)
"""What is assumed here, and in reading the statement, whatever the server's defaults are."""


def type_of(value: Json) -> int:
    """That of the same value as a literal. So text takes the type that its place asks for."""
    if isinstance(value, bool):
        name = "bool"
    elif isinstance(value, int) and -(2**63) <= value < 2**63:
        name = "int4" if -(2**31) <= value < 2**31 else "int8"
    elif isinstance(value, int | float):
        name = "numeric"
    else:
        return UNTYPED
    return postgres.types[name].oid


def dumped(value: Json, type: int) -> bytes | None:
    """For a parameter of that *type*."""
    info = postgres.types.get(type)
    if isinstance(value, list) and info and info.array_oid == type:
        return _array(value, info.oid)
    if isinstance(value, str) and type == _BYTEA:
        return _binary(value)
    if not isinstance(value, str):
        return None if value is None else msgspec.json.encode(value)
    if "\0" in value:  # libpq would cut the text there
        raise BadInput("a parameter holds a NUL character, which PostgreSQL cannot store")
    return value.encode()


def _array(value: Json, item_type: int) -> bytes:
    if isinstance(value, list):
        return b"{%b}" % b",".join(_array(each, item_type) for each in value)
    if (data := dumped(value, item_type)) is None:
        return b"NULL"
    return b'"%b"' % re.sub(rb'(["\\])', rb"\\\1", data)


def _binary(text: str) -> bytes:
    try:
        return b"\\x" + base64.b64decode(text, validate=True).hex().encode()
    except ValueError:
        raise BadInput(
            "a bytea parameter must be base64; for text, write convert_to(?, 'UTF8')"
        ) from None


def _moment(text: str) -> str:
    """ISO has no form for `infinity`, so that and a date BC stay as PostgreSQL writes them."""
    if text.endswith("BC"):
        return text
    return re.sub(r"([+-]\d\d)$", r"\1:00", text.replace(" ", "T"))


def _exactly(text: str) -> float | str:
    number = float(text)
    return number if Decimal(repr(number)) == Decimal(text) else text


def _document(text: str) -> Json:
    if not is_json({"rows": [{"": (value := json.loads(text, parse_float=_exactly))}]}):
        raise ValueError("it is too deep for a payload, or holds a lone surrogate")
    return value


_READERS: dict[str, Callable[[str], Json]] = {
    "bool": "t".__eq__,
    "bytea": lambda text: base64.b64encode(bytes.fromhex(text[2:])).decode(),
    **dict.fromkeys(("int2", "int4", "int8", "oid"), int),
    **dict.fromkeys(("float4", "float8"), lambda text: finite(float(text))),
    **dict.fromkeys(("timestamp", "timestamptz", "timetz"), _moment),
    **dict.fromkeys(("json", "jsonb"), _document),
}


def _loader(read: Callable[[str], Json]) -> type[Loader]:
    class Reading(Loader):
        def load(self, data: Buffer) -> Json:
            return read(str(data, "utf-8"))

    return Reading


def _adapters() -> AdaptersMap:
    adapters = AdaptersMap(types=postgres.types)
    adapters.register_loader(UNTYPED, _loader(str))  # for every other type: its own text form
    for name, read in _READERS.items():
        adapters.register_loader(name, _loader(read))
    for info in list(postgres.types):
        register_array(info, adapters)
    return adapters


_ADAPTERS = _adapters()


def readers_of(types: list[int]) -> list[Callable[[bytes], Json]]:
    transformer = Transformer(_ADAPTERS)
    return [transformer.get_loader(type, Format.TEXT).load for type in types]
