"""The settings of the control planes that ask a model. Both have the same keys for it."""

from datetime import timedelta
from typing import Any, Literal

import attrs
from attrs.validators import ge, gt, le, min_len

from yukta import Invalid, Problem
from yukta.plugin import read_record, setting
from yukta_plugins.decisions.questions import not_blank

MODEL, RULES_FIRST = "yukta.control-plane.model.", "yukta.control-plane.rules-first.model."
RULES_FILE = "yukta.control-plane.rules-first.rules-file"
EventName = Literal["NodeStatusChanged", "WorkflowStatusChanged", "ControlOutcome", "LogLine"]


@attrs.frozen
class Option:
    description: str = attrs.field(validator=not_blank)
    command: Literal["NONE", "PAUSE", "STOP"] = "NONE"


_USUAL_OPTIONS = {
    "continue": Option("This is normal progress, or trouble that will pass by itself"),
    "pause": Option(
        "This needs a person: repeated failure, retries used up, bad credentials or exhausted"
        " resources",
        "PAUSE",
    ),
}


@attrs.frozen(kw_only=True)
class PlaneModel:
    name: str | None = attrs.field(
        default=None, metadata=setting("name", "The model. Setting it turns the plane on")
    )
    backend: Literal["SYSTEMONE", "LLM"] = attrs.field(
        default="SYSTEMONE", metadata=setting("backend", "`SYSTEMONE`, or `LLM` for a chat model")
    )
    provider: Literal["openai", "openai-compatible", "anthropic", "ollama"] | None = attrs.field(
        default=None, metadata=setting("provider", "For `LLM`: `openai`, `anthropic` or `ollama`")
    )
    base_url: str | None = attrs.field(
        default=None,
        repr=False,
        metadata=setting("base-url", "Default: the provider's own, or `http://localhost:11434`"),
    )
    api_key: str | None = attrs.field(
        default=None, repr=False, metadata=setting("api-key", "The provider's key")
    )
    timeout: timedelta = attrs.field(
        default=timedelta(seconds=2),
        validator=gt(timedelta()),
        metadata=setting("timeout", "For each question"),
    )
    min_probability: float = attrs.field(
        default=0.6,
        validator=[ge(0.0), le(1.0)],
        metadata=setting("min-probability", "A weaker answer sends no command"),
    )
    instructions: str = attrs.field(
        default="What should happen to the workflow run after this event?",
        validator=not_blank,
        metadata=setting("instructions", "The question"),
    )
    option_keys: dict[str, str] = attrs.field(
        factory=dict,
        metadata=setting(
            "options.*", "`<answer>.description` and `<answer>.command`: `NONE`, `PAUSE` or `STOP`"
        ),
    )
    events: tuple[EventName, ...] = attrs.field(
        default=("NodeStatusChanged", "WorkflowStatusChanged"),
        validator=min_len(1),
        metadata=setting("events", "The types of event to ask about"),
    )

    def options(self, prefix: str) -> dict[str, Option]:
        """Raises `Invalid`."""
        stem = f"{prefix}options"
        given: dict[str, dict[str, str]] = {}
        for key, value in self.option_keys.items():
            answer, _, field = key.removeprefix(f"{stem}.").rpartition(".")
            if not answer.strip():
                raise Invalid([Problem("must end in <answer>.description or .command", key)])
            given.setdefault(answer, {})[field] = value
        if len(given) == 1:
            raise Invalid([Problem("needs 2 or more answers", stem)])
        return {name: _option(f"{stem}.{name}", given[name]) for name in given} or _USUAL_OPTIONS


def _option(key: str, fields: dict[str, str]) -> Option:
    try:
        return read_record(Option, fields)
    except Invalid as error:
        raise Invalid(attrs.evolve(p, field=f"{key}.{p.field}") for p in error.problems) from None


def _under(prefix: str) -> Any:
    def with_prefix(_: type, fields: "list[attrs.Attribute[Any]]") -> "list[attrs.Attribute[Any]]":
        return [
            field.evolve(metadata={**field.metadata, "key": prefix + field.metadata["key"]})
            if field.name in attrs.fields_dict(PlaneModel)
            else field
            for field in fields
        ]

    return with_prefix


@attrs.frozen(kw_only=True, field_transformer=_under(MODEL))
class ModelPlaneSettings(PlaneModel):
    pass


@attrs.frozen(kw_only=True, field_transformer=_under(RULES_FIRST))
class RulesFirstSettings(PlaneModel):
    rules_file: str | None = attrs.field(
        default=None, metadata=setting(RULES_FILE, "The rule file of `rules-first-control-plane`")
    )
