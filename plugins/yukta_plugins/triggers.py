"""Where a run's messages begin."""

import attrs

from yukta.plugin import Node, Traits, Trigger, hookimpl


@attrs.frozen
class ApiTrigger(Trigger):
    """Emits one message, whose payload is the start payload."""

    type_name = "API_TRIGGER"
    aliases = ("api-trigger",)

    def traits(self) -> Traits:
        return Traits(pure=True)


@hookimpl
def yukta_node_types() -> list[type[Node]]:
    return [ApiTrigger]
