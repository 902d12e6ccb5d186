"""Nodes that ask a model a closed question."""

from yukta.plugin import Node, hookimpl
from yukta_plugins.decisions.nodes import Ask, Classify, Gate, Score
from yukta_plugins.decisions.windows import Anomaly, Dedupe


@hookimpl
def yukta_node_types() -> list[type[Node]]:
    return [Classify, Gate, Score, Ask, Anomaly, Dedupe]
