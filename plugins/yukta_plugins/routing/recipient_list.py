"""RECIPIENT_LIST: a copy of a message for each of several ports."""

from collections.abc import Sequence
from typing import Any, Literal

import attrs
from attrs.converters import optional

from yukta.expressions import Expression, text_form
from yukta.plugin import BadInput, Context, Json, Many, Message, Route, Site, Traits, doc
from yukta_plugins.routing.fallible import Fallible
from yukta_plugins.routing.ports import port_names


@attrs.frozen(kw_only=True)
class RecipientList(Fallible):
    """Sends each message, unchanged, to every port on a fixed or computed list."""

    type_name = "RECIPIENT_LIST"

    mode: Literal["STATIC", "DYNAMIC", "EXTERNAL"] = attrs.field(
        default="DYNAMIC", metadata=doc("Use `recipients`, `expression` or `sourceField`")
    )
    recipients: Sequence[str] | None = attrs.field(
        default=None,
        validator=port_names,
        metadata=doc("The ports. Required by `STATIC`") | {"kind": "LIST"},
    )
    expression: Expression | None = attrs.field(
        default=None,
        converter=optional(Expression),
        metadata=doc("Gives a port's name or a list of them; null is none. Required by `DYNAMIC`"),
    )
    source_field: Expression | None = attrs.field(
        default=None,
        converter=optional(Expression),
        metadata=doc("Works like `expression`. Required by `EXTERNAL`"),
    )
    parallel: bool = attrs.field(
        default=True, metadata=doc("Has no effect: inputs are routed in order, without waiting")
    )

    def prepare(self, site: Site) -> None:
        key, value = {
            "STATIC": ("recipients", self.recipients),
            "DYNAMIC": ("expression", self.expression),
            "EXTERNAL": ("sourceField", self.source_field),
        }[self.mode]
        if value is None:
            site.refuse(key, f"is required when mode is {self.mode}")
        elif not value:
            site.warn(key, "is empty, so every message is dropped")

    def traits(self) -> Traits:
        ports = (self.recipients or ()) if self.mode == "STATIC" else ("*",)
        return Traits(
            ports=self.with_error_port(*ports) or ("default",),
            pure=True,
            splits=len(set(ports)) < len(ports),
        )

    def process(self, message: Message, ctx: Context) -> Any:
        try:
            return Many([Route(port, message) for port in self._ports(message)])
        except BadInput as error:
            return self.failed(message, error)

    def _ports(self, message: Message) -> Sequence[str]:
        source = self.expression if self.mode == "DYNAMIC" else self.source_field
        if self.mode == "STATIC" or source is None:
            return self.recipients or ()
        if (found := source.evaluate(message)) is None:
            return ()
        return [_port(name, source) for name in (found if isinstance(found, list) else [found])]


def _port(name: Json, source: Expression) -> str:
    if name is None or isinstance(name, dict | list):
        raise BadInput(f'"{source.text}" must give the name of a port, or a list of names')
    if name == "error":
        raise BadInput(f'"{source.text}" gave the port error, which is kept for failed messages')
    return text_form(name)
