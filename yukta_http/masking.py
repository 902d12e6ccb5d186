"""Hiding the credentials that someone has written into a node's config."""

import re
from collections.abc import Collection

from yukta import Engine
from yukta.plugin import Json

MASK = "********"
_NAMED_VALUES = ("headers", "env", "variables")
_CREDENTIAL_NAME = re.compile(r"auth|cookie|token|secret|passw|credential|key|signature", re.I)
_SECRET_FIELD = re.compile(r"(api_?key|password|secret|token)$", re.I)
_REFERENCE = re.compile(r"((Bearer|Basic|Token) )?(decrypted:[\w.-]+|\$\{[\w.:-]+\})", re.I)
_IN_URL = re.compile(
    r"(://[^/@:\s]{0,256}:)[^/@\s]{1,256}(?=@)"
    r"|([?&;][\w-]{0,32}(?:token|secret|password|key|signature)=)[^&;\s]+",
    re.I,
)


def secret_fields(engine: Engine) -> dict[str, set[str]]:
    """By node type."""
    return {
        each.type: {field.name for field in each.config_schema if field.type == "SECRET"}
        for each in engine.catalogue()
    }


def masked(config: Json, fields: Collection[str] = (), named_values: bool = False) -> Json:
    """A copy. Besides *fields*, it goes by names at any depth: a config may hold another's."""
    if isinstance(config, list):
        return [masked(item) for item in config]
    if isinstance(config, str):
        return _IN_URL.sub(_mask_in_url, config)
    if not isinstance(config, dict):
        return config
    telling = _CREDENTIAL_NAME if named_values else _SECRET_FIELD
    return {
        key: MASK
        if (key in fields or telling.search(key)) and _is_literal(value)
        else masked(value, (), key in _NAMED_VALUES)
        for key, value in config.items()
    }


def _is_literal(value: Json) -> bool:
    return value is not None and not (isinstance(value, str) and _REFERENCE.fullmatch(value))


def _mask_in_url(match: re.Match[str]) -> str:
    before = match[1] or match[2]
    return before + MASK if _is_literal(match[0][len(before) :]) else match[0]
