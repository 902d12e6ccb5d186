"""Values that a session keeps from one run to the next."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta_plugins.key_value.nodes import KvStore
else:
    __getattr__ = lazy_exports(__name__, KvStore="nodes")

__all__ = ["KvStore"]


@hookimpl
def yukta_node_types() -> list[Lazy]:
    return [Lazy(f"{__name__}.nodes:KvStore", "KV_STORE")]
