"""Remote workers, whose pools are work queues on NATS JetStream."""

import logging
from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl

if TYPE_CHECKING:
    from yukta.plugin import Placement, SettingGroups


@hookimpl
def yukta_settings() -> Lazy:
    return Lazy(f"{__name__}.settings:WorkerSettings", "yukta.workers", "spring.ssl")


@hookimpl
def yukta_placement(settings: "SettingGroups") -> "Placement | None":
    if not settings.any_under("yukta.workers"):
        return None
    from yukta_plugins.remote_workers.settings import WorkerSettings

    if not (own := settings.of(WorkerSettings)).addresses:
        if own.token:  # which alone makes the Java Yukta accept workers
            logging.getLogger("yukta").warning(
                "No worker can join: yukta.workers.token needs NATS in yukta.workers.control-plane"
            )
        return None
    own.require_client()
    from yukta_plugins.remote_workers.dispatcher import Dispatcher

    return Dispatcher(own)


@hookimpl
def yukta_commands() -> list[Lazy]:
    return [Lazy(f"{__name__}.command:worker", "worker", help="Run the attempts of placed nodes.")]
