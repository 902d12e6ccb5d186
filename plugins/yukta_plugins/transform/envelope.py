"""MAPPER's `envelope`: setting the fields that a message carries along."""

import msgspec

from yukta.expressions import Interpolated
from yukta.plugin import BadInput, Context, Json, Site, nearest

TTL = "ttlMs"
_NUMBERS = ("priority", TTL)
_KEYS = (*_NUMBERS, "formatIndicator", "replyTo", "correlationId")


def check_envelope(envelope: dict[str, Interpolated], site: Site) -> None:
    for key, value in envelope.items():
        if key not in _KEYS:
            hint = nearest(key, _KEYS) or f"; expected {', '.join(_KEYS)}"
            site.refuse(key, f"unknown key{hint}")
        elif isinstance(value.value, dict | list):
            site.refuse(key, "expected text or a number")
        elif key in _NUMBERS and value.is_constant and value.value is not None:
            try:
                _whole_number(key, value.value)
            except BadInput as error:
                site.refuse(key, str(error))


def envelope_fields(envelope: dict[str, Interpolated], ctx: Context) -> dict[str, Json]:
    """The message fields to set. A value that resolves to nothing leaves its field alone."""
    fields: dict[str, Json] = {}
    for key, setting in envelope.items():
        value = setting.resolve(ctx) if key in _NUMBERS else setting.resolve_text(ctx)
        if value is None:
            continue
        if key == TTL:
            fields["expiration"] = round(ctx.now() * 1000) + _whole_number(key, value)
        else:
            fields[key] = _whole_number(key, value) if key in _NUMBERS else value
    return fields


def _whole_number(key: str, value: Json) -> int:
    try:
        number = msgspec.convert(value, int, strict=False)
    except msgspec.ValidationError:
        raise BadInput(f"the envelope's {key} must be a whole number") from None
    if key == TTL and number < 0:
        raise BadInput(f"the envelope's {key} must not be negative")
    return number
