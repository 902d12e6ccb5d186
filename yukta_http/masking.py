"""Hiding the credentials that someone has written into a node's config."""

import re
from collections.abc import Collection, Iterator

from yukta import Engine
from yukta.plugin import Json

MASK = "********"
_NAMED_VALUES = ("headers", "env", "variables")
_CREDENTIAL_NAME = re.compile(r"auth|cookie|token|secret|passw|credential|key|signature", re.I)
_SECRET_FIELD = re.compile(r"(api_?key|password|secret|token)$", re.I)
_REFERENCE = re.compile(r"((Bearer|Basic|Token) )?(decrypted:[\w.-]+|\$\{[\w.:-]+\})", re.I)
_IN_URL = re.compile(
    r"(://(?:[^/@:\s]{0,256}:)?)[^/@\s]{1,256}(?=@)"
    r"|((?:^|[?&;])[\w-]{0,32}(?:token|secret|password|key|signature|sig)=)[^&;\s]+",
    re.I,
)
_SHORTEST_HIDDEN = 6  # a shorter text is everywhere, and protects nothing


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


def hidden_texts(config: Json, shown: Json) -> Iterator[str]:
    """The texts of *config* that masking has made into *shown*."""
    if isinstance(config, dict | list):
        for key in config if isinstance(config, dict) else range(len(config)):
            yield from hidden_texts(config[key], shown if shown == MASK else shown[key])
    elif isinstance(config, str) and config != shown and len(config) >= _SHORTEST_HIDDEN:
        yield config


def without_texts(value: Json, texts: Collection[str]) -> Json:
    if isinstance(value, dict):
        return {key: without_texts(item, texts) for key, item in value.items()}
    if isinstance(value, list):
        return [without_texts(item, texts) for item in value]
    for text in texts if isinstance(value, str) else ():
        value = value.replace(text, MASK)
    return value
