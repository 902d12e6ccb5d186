"""BRANCH: choosing a port by a key or by conditions."""

from collections.abc import Callable
from typing import Any, Literal

import attrs
from attrs.converters import optional
from attrs.validators import min_len

from yukta.expressions import Expression, ExpressionSyntaxError, text_form
from yukta.plugin import (
    SKIP,
    BadInput,
    Context,
    Many,
    Message,
    Node,
    Processor,
    Route,
    Site,
    Traits,
    doc,
)
from yukta_plugins.routing.fallible import Fallible
from yukta_plugins.routing.ports import optional_port, port_names


@attrs.frozen(kw_only=True)
class Branch(Fallible):
    """Sends each message, unchanged, to the port of the case that it matches.

    Every case's port needs an edge, and so does `defaultPort`.
    """

    type_name = "BRANCH"

    mode: Literal["SELECT_KEY", "EXPRESSION"] = attrs.field(
        metadata=doc("Look `selector` up in `cases`, or try each case as a condition")
    )
    selector: Expression | None = attrs.field(
        default=None,
        converter=optional(Expression),
        metadata=doc("Required by `SELECT_KEY`. Its text form is the key; null matches nothing"),
    )
    cases: dict[str, str] = attrs.field(
        validator=[min_len(1), port_names],
        metadata=doc("`{key: port}`, or `{condition: port}` in the order to try them"),
    )
    default_port: str | None = attrs.field(
        default=None,
        validator=optional_port,
        metadata=doc("For a message that matches no case, which is otherwise an error"),
    )
    allow_multiple_matches: bool = attrs.field(
        default=False, metadata=doc("Send a copy for each true condition, not only the first")
    )

    def prepare(self, site: Site) -> Node | None:
        if self.mode == "EXPRESSION":
            return _ByConditions(self, tuple(self._conditions(site)))
        if self.selector is None:
            site.refuse("selector", "is required when mode is SELECT_KEY")
            return None
        return _ByKey(self, self.selector)

    def _conditions(self, site: Site) -> list[tuple[Callable[[Message], bool], str]]:
        conditions: list[tuple[Callable[[Message], bool], str]] = []
        for text, port in self.cases.items():
            try:
                conditions.append((Expression(text).test, port))
            except ExpressionSyntaxError as error:
                site.refuse(f"cases[{text}]", str(error))
        return conditions

    def traits(self) -> Traits:
        ports = tuple(filter(None, (*self.cases.values(), self.default_port)))
        copies = self.allow_multiple_matches and self.mode == "EXPRESSION"
        return Traits(
            ports=self.with_error_port(*ports),
            required_ports=ports,
            pure=True,
            splits=copies and len(set(self.cases.values())) < len(self.cases),
        )


@attrs.frozen
class _Branching(Processor):
    config: Branch

    def traits(self) -> Traits:
        return self.config.traits()

    def unmatched(self, message: Message) -> Any:
        config = self.config
        if config.default_port:
            return Route(config.default_port, message)
        if not config.strict_mode:
            return SKIP
        return config.failed(message, BadInput("No case matches, and there is no defaultPort"))


@attrs.frozen
class _ByKey(_Branching):
    selector: Expression

    def process(self, message: Message, ctx: Context) -> Any:
        try:
            key = self.selector.evaluate(message)
        except BadInput as error:
            return self.config.failed(message, error)
        port = None if key is None else self.config.cases.get(text_form(key))
        return Route(port, message) if port else self.unmatched(message)


@attrs.frozen
class _ByConditions(_Branching):
    conditions: tuple[tuple[Callable[[Message], bool], str], ...]

    def process(self, message: Message, ctx: Context) -> Any:
        routes = []
        try:
            for test, port in self.conditions:
                if test(message):
                    if not self.config.allow_multiple_matches:
                        return Route(port, message)
                    routes.append(Route(port, message))
        except BadInput as error:
            return self.config.failed(message, error)
        return Many(routes) if routes else self.unmatched(message)
