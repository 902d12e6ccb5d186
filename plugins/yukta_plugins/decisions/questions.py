"""Closed questions, and reading a model's answers to them."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import attrs
import msgspec

from yukta import Invalid, Problem
from yukta.plugin import Json
from yukta_plugins.models.conversation import UnusableReply

Answer = dict[str, Any]
_MAX_LEVELS = 26


def check_options(options: Json) -> None:
    is_fit = isinstance(options, dict) and len(options) > 1
    if not (is_fit and all(name.strip() and type(text) is str for name, text in options.items())):
        raise ValueError("must be an object of 2 or more names, each with its description")


def check_levels(levels: Json) -> None:
    is_fit = isinstance(levels, list | tuple) and 2 <= len(levels) <= _MAX_LEVELS
    if not (is_fit and all(type(level) is str for level in levels)):
        raise ValueError(f"must be a list of 2 to {_MAX_LEVELS} names, the lowest first")


def not_blank(_: object, __: object, text: str) -> None:
    if not text.strip():
        raise ValueError("must not be blank")


@attrs.frozen
class Question:
    type: Literal["choice", "yesno", "score"]
    instructions: str = attrs.field(validator=not_blank)
    criteria: Any = None

    def __attrs_post_init__(self) -> None:
        try:
            if self.type != "yesno":
                (check_options if self.type == "choice" else check_levels)(self.criteria)
            elif self.criteria:
                raise ValueError("a yesno question has none")
        except ValueError as error:
            raise Invalid([Problem(str(error), "criteria")]) from None


@attrs.frozen
class Given:
    """What a model gave for one question, unchecked. Errors quote none of it: it may be secret."""

    name: str
    fields: Mapping[str, Any]

    @classmethod
    def among(cls, answers: Mapping[str, Any], name: str) -> "Given":
        if not isinstance(fields := answers.get(name), dict):
            raise UnusableReply(f"the model gave no answer to {name!r}")
        return cls(name, fields)

    def number(self, key: str, most: float = 1) -> float:
        try:
            number = msgspec.convert(self.fields.get(key), float, strict=False)
        except msgspec.ValidationError:
            number = math.nan
        if not math.isfinite(number):
            raise UnusableReply(f"the model's answer to {self.name!r} has no number for {key!r}")
        return min(max(number, 0.0), float(most))

    def choice(self) -> str:
        if type(choice := self.fields.get("choice")) not in (str, int):  # options may be numerals
            raise UnusableReply(f"the model's answer to {self.name!r} has no choice")
        return str(choice)

    def stray_choice(self) -> UnusableReply:
        return UnusableReply(f"the model's choice for {self.name!r} is none of the options")

    def score(self, question: Question) -> Answer:
        return {"score": self.number("score", len(question.criteria) - 1)}
