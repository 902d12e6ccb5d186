"""Remote workers, whose pools are work queues on NATS JetStream."""

from typing import TYPE_CHECKING

from yukta.plugin import Placement, SettingGroups, hookimpl
from yukta_plugins.remote_workers.settings import WorkerSettings

if TYPE_CHECKING:
    import click


@hookimpl
def yukta_settings() -> type:
    return WorkerSettings


@hookimpl
def yukta_placement(settings: SettingGroups) -> Placement | None:
    if not (own := settings.of(WorkerSettings)).addresses:
        return None
    own.require_client()
    from yukta_plugins.remote_workers.dispatcher import Dispatcher

    return Dispatcher(own)


@hookimpl
def yukta_commands() -> "list[click.Command]":
    from yukta_plugins.remote_workers.command import worker

    return [worker]
