"""The history of conversations with a model."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta_plugins.chat_memory.node import SessionMemory
else:
    __getattr__ = lazy_exports(__name__, SessionMemory="node")

__all__ = ["SessionMemory"]


@hookimpl
def yukta_node_types() -> list[Lazy]:
    return [Lazy(f"{__name__}.node:SessionMemory", "SESSION_MEMORY")]


@hookimpl
def yukta_settings() -> Lazy:
    return Lazy(f"{__name__}.node:ChatMemorySettings", "yukta.session-memory.ttl")
