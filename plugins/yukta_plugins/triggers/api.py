"""API_TRIGGER: the start payload as a message."""

import attrs

from yukta.plugin import Traits, Trigger


@attrs.frozen
class ApiTrigger(Trigger):
    """Emits one message, whose payload is the start payload."""

    type_name = "API_TRIGGER"
    aliases = ("api-trigger",)

    def traits(self) -> Traits:
        return Traits(pure=True)
