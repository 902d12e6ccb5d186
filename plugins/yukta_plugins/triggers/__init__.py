"""Where a run's messages begin."""

from yukta.plugin import Node, hookimpl
from yukta_plugins.triggers.api import ApiTrigger
from yukta_plugins.triggers.constant import ConstantSource
from yukta_plugins.triggers.schedule import ScheduleTrigger
from yukta_plugins.triggers.webhook import WebhookTrigger

__all__ = ["ApiTrigger", "ConstantSource", "ScheduleTrigger", "WebhookTrigger"]


@hookimpl
def yukta_node_types() -> list[type[Node]]:
    return [ApiTrigger, ConstantSource, ScheduleTrigger, WebhookTrigger]
