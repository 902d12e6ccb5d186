"""Reading a JSON body into its record, with every bad field listed."""

import functools
import types
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from yukta.plugin import MAX_DEPTH, Json, is_json, parse_json
from yukta_http.call import Call
from yukta_http.envelope import LONGEST_NAME, MOST_ERRORS, FieldError, Refusal

_UNKNOWN = "Unknown field: "
_KINDS: dict[Any, tuple[tuple[type, ...], str]] = {
    str: ((str,), "text"),
    bool: ((bool,), "true or false"),
    int: ((int,), "a whole number"),
    float: ((int, float), "a number"),
    list: ((list,), "a list"),
    dict: ((dict,), "an object"),
}

Check = Callable[[Json, str], Iterator[FieldError]]


def rule(message: str, holds: Callable[[Any], object], **schema: Json) -> msgspec.Meta:
    """For `Annotated`. A field's first rule also speaks when the field is missing."""
    return msgspec.Meta(extra={"message": message, "holds": holds}, extra_json_schema=schema)


def read_body(call: Call, annotation: Any) -> Any:
    if not call.body:
        if types.NoneType in get_args(annotation):
            return None
        raise Refusal(400, "The request needs a JSON body")
    media_type = call.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type != "application/json" and not media_type.endswith("+json"):
        raise Refusal(415, "The body must be sent as Content-Type: application/json")
    return checked(parse_json(call.body, "The body is not valid JSON"), annotation)


def checked(data: Json, annotation: Any) -> Any:
    if not is_json(data):
        raise Refusal(
            400,
            f"The body is nested more than {MAX_DEPTH} levels deep, or holds NaN, an infinite"
            " number or half a surrogate pair",
        )
    if not isinstance(data, dict):
        raise Refusal(400, "The body must be a JSON object")
    found = zip(_check_for(annotation)(data, ""), range(MOST_ERRORS), strict=False)
    if errors := [error for error, _ in found]:
        unknown = any(error.message.startswith(_UNKNOWN) for error in errors)
        raise Refusal(400, "Invalid request body" if unknown else "Validation failed", errors)
    return msgspec.convert(data, annotation)


def _rules(annotation: Any) -> list[dict[str, Any]]:
    metadata = annotation.__metadata__ if get_origin(annotation) is Annotated else ()
    return [each.extra for each in metadata if each.extra]


@functools.cache
def _check_for(annotation: Any) -> Check:
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        return _with_rules(_check_for(arguments[0]), _rules(annotation))
    if origin in (Union, types.UnionType):  # with None, which counts as missing
        return _check_for(arguments[0])
    if origin is Any:
        return lambda *_: iter(())
    if origin is Literal:
        choice = f"Must be one of {', '.join(arguments)}"
        return _with_rules(_check_for(str), [{"message": choice, "holds": arguments.__contains__}])
    is_record = issubclass(origin, msgspec.Struct)
    kinds, name = _KINDS[dict if is_record else origin]
    inside = _record_check(origin) if is_record else _items_check(arguments)

    def check(value: Json, path: str) -> Iterator[FieldError]:
        if type(value) not in kinds or (origin is float and abs(value) > 1e300):
            yield FieldError(path, f"Must be {name}")
        elif inside is not None:
            yield from inside(value, path)

    return check


def _with_rules(inner: Check, rules: list[dict[str, Any]]) -> Check:
    def check(value: Json, path: str) -> Iterator[FieldError]:
        of_right_type = True
        for error in inner(value, path):
            of_right_type &= error.field != path
            yield error
        for each in rules if of_right_type else ():
            if not each["holds"](value):
                yield FieldError(path or "payload", each["message"])

    return check


def _items_check(arguments: tuple[Any, ...]) -> Check | None:
    if not arguments or arguments[-1] is Any:
        return None
    inner = _check_for(arguments[-1])

    def check(items: Json, path: str) -> Iterator[FieldError]:
        for key, item in items.items() if isinstance(items, dict) else enumerate(items):
            yield from inner(item, f"{path}[{str(key)[:LONGEST_NAME]}]")

    return check


def _record_check(record: type[msgspec.Struct]) -> Check:
    fields = {
        field.encode_name: (_check_for(field.type), field.required, _rules(field.type))
        for field in msgspec.structs.fields(record)
    }

    def check(data: Json, path: str) -> Iterator[FieldError]:
        within = f"{path}." if path else ""
        unknown = [key[:LONGEST_NAME] for key in data if key not in fields]
        for key in unknown:
            yield FieldError(within + key, f"{_UNKNOWN}'{key}'")
        for key, (inner, required, rules) in fields.items():
            if data.get(key) is not None:
                yield from inner(data[key], within + key)
            elif required and not unknown:  # or else it is likely there, misspelt
                yield FieldError(within + key, rules[0]["message"] if rules else "Is required")

    return check
