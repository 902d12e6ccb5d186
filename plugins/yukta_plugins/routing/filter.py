"""FILTER: passing only the messages that meet a condition."""

from collections.abc import Callable
from typing import Any, Literal

import attrs

from yukta.expressions import EvaluationError, Expression, ExpressionSyntaxError, SimpleCondition
from yukta.plugin import SKIP, Context, Message, Node, Processor, Route, Site, Traits, doc
from yukta_plugins.routing.ports import optional_port


@attrs.frozen(kw_only=True)
class Filter(Processor):
    """Passes a message on, unchanged, if `condition` is true. Null counts as false."""

    type_name = "FILTER"

    condition: str = attrs.field(metadata=doc("Must give a boolean") | {"kind": "EXPRESSION"})
    language: Literal["SpEL", "SIMPLE"] | None = attrs.field(
        default=None, metadata=doc("The language of `condition`. Default: `SpEL`, an expression")
    )
    engine: Literal["SpEL", "SIMPLE"] = attrs.field(
        default="SpEL",
        metadata=doc("As text, the same as `language`, which wins. An object is the engine policy"),
    )
    discard_port: str | None = attrs.field(
        default=None,
        validator=optional_port,
        metadata=doc("A port for the other messages, which are otherwise dropped"),
    )
    strict_mode: bool = attrs.field(
        default=True,
        metadata=doc("`false` drops a message whose condition fails, bypassing `discardPort`"),
    )
    allow_after_heavy: bool = attrs.field(
        default=False, metadata=doc("Has no effect: a filter may stand anywhere")
    )

    def prepare(self, site: Site) -> Node | None:
        language = SimpleCondition if (self.language or self.engine) == "SIMPLE" else Expression
        try:
            return _Filtering(language(self.condition).test, self.discard_port, self.strict_mode)
        except ExpressionSyntaxError as error:
            site.refuse("condition", str(error))
            return None


@attrs.frozen
class _Filtering(Processor):
    test: Callable[[Message], bool]
    discard_port: str | None
    strict: bool

    def traits(self) -> Traits:
        return Traits(ports=tuple(filter(None, ("default", self.discard_port))), pure=True)

    def process(self, message: Message, ctx: Context) -> Any:
        try:
            if self.test(message):
                return message
        except EvaluationError:
            if self.strict:
                raise
            return SKIP
        return Route(self.discard_port, message) if self.discard_port else SKIP
