"""Nodes and control planes that ask a model a closed question."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta.plugin import SettingGroups, Supervisor
    from yukta_plugins.decisions.nodes import Ask, Classify, Gate, Score
    from yukta_plugins.decisions.windows import Anomaly, Dedupe
else:
    __getattr__ = lazy_exports(
        __name__,
        Ask="nodes",
        Classify="nodes",
        Gate="nodes",
        Score="nodes",
        Anomaly="windows",
        Dedupe="windows",
    )

__all__ = ["Anomaly", "Ask", "Classify", "Dedupe", "Gate", "Score"]


@hookimpl
def yukta_node_types() -> list[Lazy]:
    return [
        Lazy(f"{__name__}.nodes:Classify", "CLASSIFY"),
        Lazy(f"{__name__}.nodes:Gate", "GATE"),
        Lazy(f"{__name__}.nodes:Score", "SCORE"),
        Lazy(f"{__name__}.nodes:Ask", "ASK"),
        Lazy(f"{__name__}.windows:Anomaly", "ANOMALY"),
        Lazy(f"{__name__}.windows:Dedupe", "DEDUPE"),
    ]


@hookimpl
def yukta_settings() -> list[Lazy]:
    return [
        Lazy(f"{__name__}.plane_settings:ModelPlaneSettings", "yukta.control-plane.model"),
        Lazy(f"{__name__}.plane_settings:RulesFirstSettings", "yukta.control-plane.rules-first"),
    ]


@hookimpl
def yukta_supervisors(settings: "SettingGroups") -> "list[Supervisor]":
    if not settings.any_under("yukta.control-plane"):
        return []
    from yukta_plugins.decisions.planes import planes_of

    return planes_of(settings)
