"""Deciding whether an engine is traced, and to which provider."""

import sys
from typing import TYPE_CHECKING

import attrs

from yukta import Invalid
from yukta.plugin import Observer, SettingGroups, hookimpl, setting

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider


@attrs.frozen(kw_only=True)
class TracingSettings:
    enabled: bool | None = attrs.field(
        default=None,
        metadata=setting(
            "yukta.tracing.enabled",
            "Send spans to the global tracer provider. Unset: if there is one when an engine opens",
        ),
    )


@attrs.frozen
class Tracing:
    """A plugin that sends an engine's spans to a provider which is not the global one."""

    provider: "TracerProvider"

    @hookimpl
    def yukta_observers(self) -> list[Observer]:
        return [_observer(self.provider)]


def observers_of(settings: SettingGroups) -> list[Observer]:
    enabled = settings.of(TracingSettings).enabled
    return [_observer(None)] if enabled or (enabled is None and _has_provider()) else []


def _has_provider() -> bool:
    # Nobody can have set one without importing this.
    if (trace := sys.modules.get("opentelemetry.trace")) is None:
        return False
    stand_ins = trace.ProxyTracerProvider, trace.NoOpTracerProvider
    return not isinstance(trace.get_tracer_provider(), stand_ins)


def _observer(provider: "TracerProvider | None") -> Observer:
    try:
        from yukta_plugins.tracing.spans import SpanObserver
    except ModuleNotFoundError as error:
        raise Invalid("tracing needs an extra: pip install 'yukta[otel]'") from error
    return SpanObserver(provider)
