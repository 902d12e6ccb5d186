"""AGENT: a model and its tools, in a loop that a crash cannot make pay twice."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta_plugins.agent.node import Agent
else:
    __getattr__ = lazy_exports(__name__, Agent="node")

__all__ = ["Agent"]


@hookimpl
def yukta_node_types() -> list[Lazy]:
    return [Lazy(f"{__name__}.node:Agent", "AGENT")]
