"""Running one processor again and again on its own output."""

from yukta.plugin import Node, hookimpl
from yukta_plugins.loops._nodes import LoopPredicate, LoopStream

__all__ = ["LoopPredicate", "LoopStream"]


@hookimpl
def yukta_node_types() -> list[type[Node]]:
    return [LoopPredicate, LoopStream]
