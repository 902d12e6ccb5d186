"""Where a run's messages begin."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta_plugins.triggers.api import ApiTrigger
    from yukta_plugins.triggers.constant import ConstantSource
    from yukta_plugins.triggers.schedule import ScheduleTrigger
    from yukta_plugins.triggers.webhook import WebhookTrigger
else:
    __getattr__ = lazy_exports(
        __name__,
        ApiTrigger="api",
        ConstantSource="constant",
        ScheduleTrigger="schedule",
        WebhookTrigger="webhook",
    )

__all__ = ["ApiTrigger", "ConstantSource", "ScheduleTrigger", "WebhookTrigger"]


@hookimpl
def yukta_node_types() -> list[Lazy]:
    return [
        Lazy(f"{__name__}.api:ApiTrigger", "API_TRIGGER", "api-trigger"),
        Lazy(f"{__name__}.constant:ConstantSource", "CONSTANT_SOURCE"),
        Lazy(f"{__name__}.schedule:ScheduleTrigger", "SCHEDULE_TRIGGER"),
        Lazy(f"{__name__}.webhook:WebhookTrigger", "WEBHOOK_TRIGGER"),
    ]
