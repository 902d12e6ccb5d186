"""Every hook that a plugin can implement. Mark an implementation with `yukta.hookimpl`.

Hooks are synchronous, and are called when an engine opens unless they say otherwise. A node
type, a settings class or a command may be given as a `yukta.Lazy`, which is imported when needed.
"""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    import cattrs
    import click

    from yukta.journal import Store
    from yukta.lazy import Lazy
    from yukta.nodes import Node
    from yukta.observers import Observer
    from yukta.placement.base import Placement
    from yukta.settings import SettingGroups
    from yukta.supervisors import Supervisor

hookspec = pluggy.HookspecMarker("yukta")
hookimpl = pluggy.HookimplMarker("yukta")


@hookspec
def yukta_node_types() -> "Iterable[type[Node] | Callable[..., Any] | Lazy] | None":
    """Return node classes, or functions decorated with `@yukta.node(type=...)`."""


@hookspec
def yukta_settings() -> "type | Lazy | Iterable[type | Lazy] | None":
    """Return the attrs class, or classes, whose fields are this plugin's settings."""


@hookspec
def yukta_supervisors(settings: "SettingGroups") -> "Iterable[Supervisor] | None":
    """Return new supervisors for this engine. Raising `Invalid` stops it from opening."""


@hookspec
def yukta_observers(settings: "SettingGroups") -> "Iterable[Observer] | None":
    """Return new observers for this engine. With none, no event is ever made for them."""


@hookspec
def yukta_conversions(converter: "cattrs.Converter") -> None:
    """Register cattrs hooks for the types that functions take and return."""


@hookspec(firstresult=True)
def yukta_store(location: str, settings: "SettingGroups") -> "Store | None":
    """Return an unopened store for *location*, or None if it is not yours."""


@hookspec(firstresult=True)
def yukta_placement(settings: "SettingGroups") -> "Placement | None":
    """Return what carries the attempts of this engine's placed nodes, or None if you are off."""


@hookspec(firstresult=True)
def yukta_secret(name: str, session_id: str) -> str | None:
    """Return the secret behind `decrypted:<name>`, or None to let the environment answer.

    It is called on the engine's loop each time that a secret is used, so it must not block.
    """


@hookspec
def yukta_commands() -> "Iterable[click.Command | Lazy] | None":
    """Return commands to add to the `yukta` command line."""
