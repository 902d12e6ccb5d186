"""Nodes that make one message of several."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta_plugins.gathering.nodes import Aggregate, Join
else:
    __getattr__ = lazy_exports(__name__, Aggregate="nodes", Join="nodes")

__all__ = ["Aggregate", "Join"]


@hookimpl
def yukta_node_types() -> list[Lazy]:
    return [
        Lazy(f"{__name__}.nodes:Aggregate", "AGGREGATE"),
        Lazy(f"{__name__}.nodes:Join", "JOIN"),
    ]
