"""AGENT: a model and its tools, in a loop that a crash cannot make pay twice."""

from yukta.plugin import Node, hookimpl
from yukta_plugins.agent.node import Agent

__all__ = ["Agent"]


@hookimpl
def yukta_node_types() -> list[type[Node]]:
    return [Agent]
