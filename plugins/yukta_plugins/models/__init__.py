"""LLM_CALL, and the guarded call of a chat model that other node types build on."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta_plugins.models.config import ModelConfig
    from yukta_plugins.models.conversation import Reply, ToolCall
    from yukta_plugins.models.guards import LlmSettings
    from yukta_plugins.models.node import LlmCall
else:
    __getattr__ = lazy_exports(
        __name__,
        ModelConfig="config",
        Reply="conversation",
        ToolCall="conversation",
        LlmSettings="guards",
        LlmCall="node",
    )

__all__ = ["LlmCall", "LlmSettings", "ModelConfig", "Reply", "ToolCall"]


@hookimpl
def yukta_node_types() -> list[Lazy]:
    return [Lazy(f"{__name__}.node:LlmCall", "LLM_CALL")]


@hookimpl
def yukta_settings() -> Lazy:
    return Lazy(f"{__name__}.guards:LlmSettings", "yukta.llm")
