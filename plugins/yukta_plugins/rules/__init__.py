"""The rule supervisor and the rule control plane, which act on JSON files of rules."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl

if TYPE_CHECKING:
    from yukta.plugin import SettingGroups, Supervisor

_KEYS = ("yukta.supervisor.rules", "yukta.control-plane.rules")


@hookimpl
def yukta_settings() -> Lazy:
    return Lazy(f"{__name__}.settings:RuleSettings", *_KEYS)


@hookimpl
def yukta_supervisors(settings: "SettingGroups") -> "list[Supervisor]":
    if not settings.any_under(*_KEYS):
        return []
    from yukta_plugins.rules.settings import supervisors_of

    return supervisors_of(settings)
