"""Building JSON objects by dotted path, without changing the values that they share."""

from collections.abc import Mapping, Sequence
from typing import Any, Final

from yukta.expressions import Interpolated
from yukta.plugin import BadInput, Json, Site

MISSING: Final[Any] = object()


class _Copy(dict[str, Json]):
    """A nested object made here, which may therefore be changed."""

    __slots__ = ()


def interpolated_values(values: Mapping[str, Any]) -> dict[str, Interpolated]:
    return {key: Interpolated(value) for key, value in values.items()}


def split_path(path: str, site: Site, field: str) -> tuple[str, ...]:
    keys = tuple(path.split("."))
    if "" in keys:
        site.refuse(field, "the path has an empty name; expected names joined by single dots")
    return keys


def get(value: Json, keys: Sequence[str]) -> Json:
    """The value at *keys*, through objects only, or `MISSING`."""
    for key in keys:
        if not isinstance(value, dict):
            return MISSING
        value = value.get(key, MISSING)
    return value


def put(target: dict[str, Json], keys: Sequence[str], value: Json) -> None:
    """Set a nested value, replacing any non-object in the way. Only *target* itself is changed."""
    _parent(target, keys)[keys[-1]] = value


def remove(target: dict[str, Json], keys: Sequence[str]) -> None:
    """Delete a nested value if it is there. Only *target* itself is changed."""
    if get(target, keys) is not MISSING:
        del _parent(target, keys)[keys[-1]]


def _parent(target: dict[str, Json], keys: Sequence[str]) -> dict[str, Json]:
    for key in keys[:-1]:
        child = target.get(key)
        if type(child) is not _Copy:
            child = target[key] = _Copy(child) if isinstance(child, dict) else _Copy()
        target = child
    return target


def flattened(nested: dict[str, Json]) -> dict[str, Json]:
    """Nested objects as dotted keys. Lists stay as they are, and empty objects vanish."""
    flat: dict[str, Json] = {}
    _flatten_into(flat, nested, "")
    return flat


def _flatten_into(flat: dict[str, Json], nested: dict[str, Json], prefix: str) -> None:
    for key, value in nested.items():
        if isinstance(value, dict):
            _flatten_into(flat, value, f"{prefix}{key}.")
        elif prefix + key in flat:
            raise BadInput("Cannot flatten: a dotted key and a nested field have the same name")
        else:
            flat[prefix + key] = value
