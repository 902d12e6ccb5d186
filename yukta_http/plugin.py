"""What the adapter adds to every engine: its settings, and the command `yukta serve`."""

from typing import TYPE_CHECKING

from yukta import hookimpl
from yukta_http.settings import HttpSettings

if TYPE_CHECKING:
    import click


@hookimpl
def yukta_settings() -> type:
    return HttpSettings


@hookimpl
def yukta_commands() -> "list[click.Command]":
    from yukta_http.command import serve

    return [serve]
