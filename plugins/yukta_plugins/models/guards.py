"""The `yukta.llm.*` settings: what may be said to a model, what it may say, and how often."""

import functools
from collections.abc import Iterable

import attrs
from attrs.validators import ge

from yukta.plugin import BadInput, Json, setting
from yukta_plugins.models.conversation import Prompt, as_text
from yukta_plugins.models.pace import Pace
from yukta_plugins.models.providers import provider_named
from yukta_plugins.outbound.deny_patterns import are_patterns, first_match

_DENY_INPUT, _DENY_OUTPUT = "yukta.llm.deny-input-patterns", "yukta.llm.deny-output-patterns"
_MAX_INPUT, _RATE_LIMIT = "yukta.llm.max-input-chars", "yukta.llm.rate-limit."


class Denied(BadInput):
    """A setting forbids the prompt or the reply."""


def _deny(what: str, values: Iterable[Json], patterns: tuple[str, ...], key: str) -> None:
    forms = (form for value in values for form in (value, as_text(value)))
    if (index := first_match(patterns, forms)) is not None:
        raise Denied(f"{what} matches {key}[{index}]")


def _limits(given: dict[str, int]) -> dict[str, int]:
    """By provider. Of a limit and that of its alias, the lower one holds."""
    limits = {}
    for key, limit in sorted(given.items(), key=lambda item: -item[1]):
        provider = provider_named(key.removeprefix(_RATE_LIMIT).replace(".", "-"))
        if limit < 0:
            raise ValueError(f"{key} must be >= 0")
        if limit:
            limits[provider.name] = limit
    return limits


@attrs.frozen(kw_only=True)
class LlmSettings:
    deny_input: tuple[str, ...] = attrs.field(
        default=(),
        validator=are_patterns,
        metadata=setting(_DENY_INPUT, "RE2 patterns that no part of a prompt may contain"),
    )
    deny_output: tuple[str, ...] = attrs.field(
        default=(),
        validator=are_patterns,
        metadata=setting(_DENY_OUTPUT, "RE2 patterns that no reply or tool argument may contain"),
    )
    max_input_chars: int = attrs.field(
        default=0,
        validator=ge(0),
        metadata=setting(_MAX_INPUT, "Most characters in the system text and all turns; 0: any"),
    )
    rate_limits: dict[str, int] = attrs.field(
        factory=dict,
        validator=lambda _, __, given: _limits(given),
        metadata=setting(
            f"{_RATE_LIMIT}*",
            "Requests in any minute to `openai`, `anthropic` or `ollama`, from the whole engine",
        ),
    )

    @functools.cached_property
    def paces(self) -> dict[str, Pace]:
        """Kept here because an engine's nodes and control planes share nothing but its settings."""
        limits = _limits(self.rate_limits)
        return {name: Pace(limit, _RATE_LIMIT + name) for name, limit in limits.items()}

    def check_input(self, prompt: Prompt) -> None:
        if most := self.max_input_chars:
            size = sum(len(as_text(part)) for part in prompt.parts())
            if size > most:
                raise Denied(f"the prompt has {size} characters, and {_MAX_INPUT} is {most}")
        _deny("the prompt", prompt.parts(), self.deny_input, _DENY_INPUT)

    def check_output(self, parts: Iterable[Json]) -> None:
        _deny("the model's reply", parts, self.deny_output, _DENY_OUTPUT)
