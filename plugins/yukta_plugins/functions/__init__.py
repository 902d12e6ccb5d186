"""The node that a Python function becomes."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta_plugins.functions.nodes import Python
else:
    __getattr__ = lazy_exports(__name__, Python="nodes")

__all__ = ["Python"]


@hookimpl
def yukta_node_types() -> list[Lazy]:
    return [Lazy(f"{__name__}.nodes:Python", "PYTHON")]
