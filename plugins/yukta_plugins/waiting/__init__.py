"""Nodes that park a message: for a while, for a person, or for another workflow."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta_plugins.waiting.nodes import Delay, SubWorkflow, WaitForSignal
else:
    __getattr__ = lazy_exports(__name__, Delay="nodes", SubWorkflow="nodes", WaitForSignal="nodes")

__all__ = ["Delay", "SubWorkflow", "WaitForSignal"]


@hookimpl
def yukta_node_types() -> list[Lazy]:
    return [
        Lazy(f"{__name__}.nodes:Delay", "DELAY"),
        Lazy(f"{__name__}.nodes:WaitForSignal", "WAIT_FOR_SIGNAL"),
        Lazy(f"{__name__}.nodes:SubWorkflow", "SUB_WORKFLOW"),
    ]
