"""Nodes that reshape or check a payload."""

from yukta.plugin import Node, hookimpl
from yukta_plugins.transform.content_filter import ContentFilter
from yukta_plugins.transform.mapper import Mapper
from yukta_plugins.transform.script import ScriptSettings
from yukta_plugins.transform.validate import Validate

__all__ = ["ContentFilter", "Mapper", "Validate"]


@hookimpl
def yukta_node_types() -> list[type[Node]]:
    return [Mapper, Validate, ContentFilter]


@hookimpl
def yukta_settings() -> type:
    return ScriptSettings
