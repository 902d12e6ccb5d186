"""Nodes that decide where a message goes, or make many of one."""

from yukta.plugin import Node, hookimpl
from yukta_plugins.routing.branch import Branch
from yukta_plugins.routing.filter import Filter
from yukta_plugins.routing.recipient_list import RecipientList
from yukta_plugins.routing.splitter import Splitter

__all__ = ["Branch", "Filter", "RecipientList", "Splitter"]


@hookimpl
def yukta_node_types() -> list[type[Node]]:
    return [Branch, Filter, Splitter, RecipientList]
