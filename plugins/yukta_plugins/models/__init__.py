"""LLM_CALL, and the guarded call of a chat model that other node types build on."""

from yukta.plugin import Node, hookimpl
from yukta_plugins.models.config import ModelConfig
from yukta_plugins.models.conversation import Reply, ToolCall
from yukta_plugins.models.guards import LlmSettings
from yukta_plugins.models.node import LlmCall

__all__ = ["LlmCall", "LlmSettings", "ModelConfig", "Reply", "ToolCall"]


@hookimpl
def yukta_node_types() -> list[type[Node]]:
    return [LlmCall]


@hookimpl
def yukta_settings() -> type:
    return LlmSettings
