"""The history of conversations with a model."""

from yukta.plugin import Node, hookimpl
from yukta_plugins.chat_memory._node import ChatMemorySettings, SessionMemory

__all__ = ["SessionMemory"]


@hookimpl
def yukta_node_types() -> list[type[Node]]:
    return [SessionMemory]


@hookimpl
def yukta_settings() -> type:
    return ChatMemorySettings
