"""One engine's plugins, and the node types that they bring."""

import logging
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, Any

import pluggy

from yukta import hookspecs
from yukta.conversion import payload_converter
from yukta.definition.functions import node_type_of
from yukta.engine_settings import EngineSettings
from yukta.errors import Invalid, NotFound
from yukta.idle_settings import IDLE_GROUPS
from yukta.installed import installed_plugins, load_failure
from yukta.journal import SharingSettings
from yukta.lazy import Lazy
from yukta.nodes import Collector, Joiner, Node, Processor
from yukta.records import fields_by_key, nearest
from yukta.settings import SettingGroups, Settings
from yukta.store_location import StoreSettings
from yukta.values import Codec

if TYPE_CHECKING:
    from yukta.placement.base import Placement

_log = logging.getLogger("yukta")


class Registry:
    """Installed plugins that fail are set aside and named; those passed in raise at once.

    What a plugin gives as a `Lazy` is imported on first need, and set aside if that fails.
    """

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        self._manager = pluggy.PluginManager("yukta")
        self._manager.add_hookspecs(hookspecs)
        self.hook = self._manager.hook
        self._types: dict[str, type[Node] | Lazy] = {}
        self._groups: list[type | Lazy] = [
            EngineSettings,
            SharingSettings,
            StoreSettings,
            *IDLE_GROUPS,
        ]
        self.failures: list[str] = []
        self.placement: Placement | None = None  # once the settings are read
        self._converter = payload_converter()
        self.codec = Codec(self._converter)
        for entry in installed_plugins():
            try:
                self._add(entry.load(), f"{entry.name} ({entry.value})")
            except (Exception, SystemExit) as error:
                self._set_aside(load_failure(entry, error))
        for plugin in plugins:
            self._add(plugin, None)

    def _set_aside(self, failure: str) -> None:
        self.failures.append(failure)
        _log.error("%s", failure, exc_info=True)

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
            offered = call("yukta_node_types") or ()
            checked = (each if isinstance(each, Lazy) else _checked(each) for each in offered)
            types = {_names(each)[0]: each for each in checked}
            groups = call("yukta_settings") or ()
            groups = [groups] if isinstance(groups, type | Lazy) else groups
            groups = [each if isinstance(each, Lazy) else _checked_group(each) for each in groups]
            call("yukta_conversions", converter=self._converter)
            # An installed plugin must not take over a type by the luck of import order.
            if name and (taken := [each for each in types if each in self._types]):
                raise Invalid(f"another plugin already provides {', '.join(taken)}")
        except BaseException:
            if self._manager.is_registered(plugin):
                self._manager.unregister(plugin)
            raise
        self._groups += groups
        self._types |= types

    def read_settings(self, raw: Settings) -> SettingGroups:
        """Raises `Invalid`. A lazy class is left alone while none of its keys is set."""
        try:
            return self._read(raw, self.setting_groups(lambda lazy: raw.any_under(*lazy.names)))
        except Invalid:  # the hint for a misspelt key needs every key
            return self._read(raw, self.setting_groups())

    def _read(self, raw: Settings, groups: list[type]) -> SettingGroups:
        # The keys of a plugin that failed to load are unknown, which must not stop the others.
        return raw.read(groups, strict=not self.failures)

    def setting_groups(self, wanted: Callable[[Lazy], bool] = lambda _: True) -> list[type]:
        for lazy in [each for each in self._groups if isinstance(each, Lazy) and wanted(each)]:
            try:
                self._groups[self._groups.index(lazy)] = _checked_group(lazy.load())
            except (Exception, SystemExit) as error:
                self._groups.remove(lazy)
                self._set_aside(f"the settings at {lazy.path} failed to load: {error!r}")
        return [each for each in self._groups if not isinstance(each, Lazy)]

    @property
    def type_names(self) -> Collection[str]:
        return self._types.keys()

    def node_types(self) -> dict[str, type[Node]]:
        """All of them, which imports the lazy ones."""
        return {name: cls for name in list(self._types) if (cls := self._loaded(name))}

    def _loaded(self, name: str) -> type[Node] | None:
        if not isinstance(entry := self._types[name], Lazy):
            return entry
        try:
            if (cls := _checked(entry.load())).type_name != name:
                raise Invalid(f"its type_name is {cls.type_name!r}")
            # Or else an alias would work or not, by whether something had loaded the class.
            if set(_names(cls)) != set(entry.names):
                raise Invalid(f"its Lazy must give exactly the names {_names(cls)}")
        except (Exception, SystemExit) as error:
            del self._types[name]
            self._set_aside(f"the node type {name} ({entry.path}) failed to load: {error!r}")
            return None
        self._types[name] = cls
        return cls

    def register(self, node_type: type[Node] | Callable[..., Any]) -> type[Node]:
        checked = _checked(node_type)
        self._types[checked.type_name] = checked
        return checked

    def unregister(self, type_name: str) -> None:
        del self._types[self.find(type_name).type_name]

    def find(self, type_name: str) -> type[Node]:
        by_alias = (name for name, each in self._types.items() if type_name in _names(each))
        name = type_name if type_name in self._types else next(by_alias, None)
        if name is not None and (node_type := self._loaded(name)):
            return node_type
        hint = "" if self.failures else nearest(type_name, self._types)
        raise NotFound(f"Plugin not found for type: {type_name}{hint}")


def _names(entry: type[Node] | Lazy) -> tuple[str, ...]:
    return entry.names if isinstance(entry, Lazy) else (entry.type_name, *entry.aliases)


def _checked_group(group: type) -> type:
    fields_by_key(group)
    return group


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
