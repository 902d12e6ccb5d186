"""VALIDATE: sorting payloads by the presence and types of their fields."""

from collections.abc import Sequence
from typing import Literal

import attrs

from yukta.plugin import Context, Json, Message, Processor, Route, Site, Traits, doc

_TYPE_NAMES = {
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    dict: "object",
    list: "array",
}


@attrs.frozen(kw_only=True)
class Validate(Processor):
    """Sends a payload that breaks a rule to the port `invalid`, unchanged.

    There its `failureReason` lists every problem. Names are top-level keys: dots are not followed.
    """

    type_name = "VALIDATE"

    required: Sequence[str] = attrs.field(
        default=(), metadata=doc("Fields that must be present and not null") | {"kind": "LIST"}
    )
    types: dict[str, Literal["string", "number", "boolean", "object", "array"]] = attrs.field(
        factory=dict,
        metadata=doc(
            "`{field: type}`: `string`, `number`, `boolean`, `object` or `array`. An absent or"
            " null field passes"
        ),
    )

    def prepare(self, site: Site) -> None:
        if not (self.required or self.types):
            site.refuse("required", "give at least one rule, in required or in types")

    def traits(self) -> Traits:
        return Traits(ports=("default", "invalid"), pure=True)

    def process(self, message: Message, ctx: Context) -> Message | Route:
        if not (problems := self._problems(message.payload)):
            return message
        marked = message.replace(origDest=self.type_name, failureReason="; ".join(problems))
        return Route("invalid", marked)

    def _problems(self, payload: Json) -> list[str]:
        if not isinstance(payload, dict):
            return ["payload is not an object"]
        problems = [f"missing field: {name}" for name in self.required if payload.get(name) is None]
        for name, wanted in self.types.items():
            if (value := payload.get(name)) is not None and _TYPE_NAMES[type(value)] != wanted:
                problems.append(f"field {name} is not {wanted}")
        return problems
