"""OpenTelemetry tracing. Unless it is wanted, nothing is imported and no event is made."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta.plugin import Observer, SettingGroups
    from yukta_plugins.tracing.observers import Tracing, TracingSettings
else:
    __getattr__ = lazy_exports(__name__, Tracing="observers", TracingSettings="observers")

__all__ = ["Tracing", "TracingSettings"]


@hookimpl
def yukta_settings() -> Lazy:
    return Lazy(f"{__name__}.observers:TracingSettings", "yukta.tracing")


@hookimpl
def yukta_observers(settings: "SettingGroups") -> "list[Observer]":
    from yukta_plugins.tracing.observers import observers_of

    return observers_of(settings)
