"""One engine's plugins, and the node types that they bring."""

import functools
import logging
import sys
from collections.abc import Callable, Iterable
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

from yukta import hookspecs
from yukta.conversion import payload_converter
from yukta.definition.functions import node_type_of
from yukta.engine_settings import EngineSettings
from yukta.errors import Invalid, NotFound
from yukta.idle_settings import IDLE_GROUPS
from yukta.journal import SharingSettings
from yukta.nodes import Collector, Joiner, Node, Processor
from yukta.records import fields_by_key, nearest
from yukta.store_location import StoreSettings
from yukta.values import Codec

if TYPE_CHECKING:
    from yukta.placement.base import Placement

_log = logging.getLogger("yukta")


def _stamp(folder: str) -> tuple[str, float | None]:
    try:
        return folder, Path(folder).stat().st_mtime_ns
    except OSError:
        return folder, None


@functools.lru_cache(maxsize=1)
def _installed(*_stamps: object) -> EntryPoints:
    """Reading every package's metadata is most of opening an engine. An install changes a stamp."""
    return entry_points(group="yukta")


class Registry:
    """Installed plugins that fail are set aside and named; those passed in raise at once."""

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        self._manager = pluggy.PluginManager("yukta")
        self._manager.add_hookspecs(hookspecs)
        self.hook = self._manager.hook
        self.node_types: dict[str, type[Node]] = {}
        self.setting_groups: list[type] = [
            EngineSettings,
            SharingSettings,
            StoreSettings,
            *IDLE_GROUPS,
        ]
        self.failures: list[str] = []
        self.placement: Placement | None = None  # once the settings are read
        self._converter = payload_converter()
        self.codec = Codec(self._converter)
        for entry in _installed(*map(_stamp, sys.path)):
            try:
                self._add(entry.load(), f"{entry.name} ({entry.value})")
            except (Exception, SystemExit) as error:
                failure = f"plugin {entry.name!r} ({entry.value}) failed to load: {error!r}"
                self.failures.append(failure)
                _log.error("%s", failure, exc_info=True)
        for plugin in plugins:
            self._add(plugin, None)

    def _add(self, plugin: object, name: str | None) -> None:
        if self._manager.is_registered(plugin):
            return

        def call(hook: str, **arguments: Any) -> Any:
            for implementation in getattr(self.hook, hook).get_hookimpls():
                if implementation.plugin is plugin:
                    return implementation.function(*map(arguments.get, implementation.argnames))
            return None

        try:
            self._manager.register(plugin, name)
            self._manager.check_pending()
            types = [_checked(node_type) for node_type in call("yukta_node_types") or ()]
            groups = call("yukta_settings") or ()
            groups = [groups] if isinstance(groups, type) else list(groups)
            for group in groups:
                fields_by_key(group)
            call("yukta_conversions", converter=self._converter)
            # An installed plugin must not take over a type by the luck of import order.
            if name and (taken := [t.type_name for t in types if t.type_name in self.node_types]):
                raise Invalid(f"another plugin already provides {', '.join(taken)}")
        except BaseException:
            if self._manager.is_registered(plugin):
                self._manager.unregister(plugin)
            raise
        self.setting_groups += groups
        self.node_types.update((node_type.type_name, node_type) for node_type in types)

    def register(self, node_type: type[Node] | Callable[..., Any]) -> type[Node]:
        checked = _checked(node_type)
        self.node_types[checked.type_name] = checked
        return checked

    def unregister(self, type_name: str) -> None:
        del self.node_types[self.find(type_name).type_name]

    def find(self, type_name: str) -> type[Node]:
        if type_name in self.node_types:
            return self.node_types[type_name]
        for node_type in self.node_types.values():
            if type_name in node_type.aliases:
                return node_type
        hint = "" if self.failures else nearest(type_name, self.node_types)
        raise NotFound(f"Plugin not found for type: {type_name}{hint}")


def _checked(candidate: type[Node] | Callable[..., Any]) -> type[Node]:
    cls = candidate if isinstance(candidate, type) else node_type_of(candidate)
    if not (issubclass(cls, Processor | Collector | Joiner) and hasattr(cls, "__attrs_attrs__")):
        raise Invalid(
            f"{cls.__name__} is no node type: make it an attrs class that derives from"
            " yukta.plugin.Processor, Trigger, Terminal, Collector or Joiner"
        )
    if not getattr(cls, "type_name", None):
        raise Invalid(f"{cls.__name__} needs a `type_name`, by which workflows refer to it")
    fields_by_key(cls)  # an annotation that does not resolve fails here, and not in a workflow
    return cls
