"""Nodes that speak plain HTTP."""

from yukta.plugin import Node, hookimpl
from yukta_plugins.web.notify import NotifyTerminal
from yukta_plugins.web.request import HttpRequest

__all__ = ["HttpRequest", "NotifyTerminal"]


@hookimpl
def yukta_node_types() -> list[type[Node]]:
    return [HttpRequest, NotifyTerminal]
