"""CONSTANT_SOURCE: one message, written in the config."""

from typing import Literal

import attrs

from yukta.expressions import Interpolated
from yukta.plugin import Context, Json, Message, Site, Traits, Trigger, doc
from yukta_plugins.transform.objects import interpolated_values, put, split_path


@attrs.frozen(kw_only=True)
class ConstantSource(Trigger):
    """Emits one message that holds `variables`.

    A secret is stored and shown as `decrypted:<name>`. A later node's placeholder, such as
    `${payload.token}`, gives its value.
    """

    type_name = "CONSTANT_SOURCE"

    variables: dict[str, Interpolated] = attrs.field(
        factory=dict,
        converter=interpolated_values,
        metadata=doc("Dotted keys nest. A variable that resolves to nothing is left out"),
    )
    target: Literal["PAYLOAD", "METADATA"] = attrs.field(
        default="PAYLOAD", metadata=doc("Where they go. With `METADATA` the payload is `{}`")
    )

    def prepare(self, site: Site) -> None:
        for name in self.variables:
            split_path(name, site, f"variables[{name}]")

    def traits(self) -> Traits:
        return Traits(pure=True)

    def process(self, message: Message, ctx: Context) -> Message:
        values: dict[str, Json] = {}
        for name, variable in self.variables.items():
            if (value := variable.resolve(ctx)) is not None or variable.value is None:
                put(values, name.split("."), value)
        if self.target == "METADATA":
            return ctx.carry_secrets(message.replace({}, metadata=message.metadata | values))
        return ctx.carry_secrets(message.replace(values))
