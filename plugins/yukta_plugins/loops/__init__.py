"""Running one processor again and again on its own output."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta_plugins.loops.nodes import LoopPredicate, LoopStream
else:
    __getattr__ = lazy_exports(__name__, LoopPredicate="nodes", LoopStream="nodes")

__all__ = ["LoopPredicate", "LoopStream"]


@hookimpl
def yukta_node_types() -> list[Lazy]:
    return [
        Lazy(f"{__name__}.nodes:LoopPredicate", "LOOP_PREDICATE"),
        Lazy(f"{__name__}.nodes:LoopStream", "LOOP_STREAM"),
    ]
