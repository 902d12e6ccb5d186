"""Nodes and control planes that ask a model a closed question."""

from yukta.plugin import Node, SettingGroups, Supervisor, hookimpl
from yukta_plugins.decisions.nodes import Ask, Classify, Gate, Score
from yukta_plugins.decisions.plane_settings import ModelPlaneSettings, RulesFirstSettings
from yukta_plugins.decisions.planes import planes_of
from yukta_plugins.decisions.windows import Anomaly, Dedupe


@hookimpl
def yukta_node_types() -> list[type[Node]]:
    return [Classify, Gate, Score, Ask, Anomaly, Dedupe]


@hookimpl
def yukta_settings() -> list[type]:
    return [ModelPlaneSettings, RulesFirstSettings]


@hookimpl
def yukta_supervisors(settings: SettingGroups) -> list[Supervisor]:
    return planes_of(settings)
