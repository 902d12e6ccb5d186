"""Nodes that speak plain HTTP."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta_plugins.web.notify import NotifyTerminal
    from yukta_plugins.web.request import HttpRequest
else:
    __getattr__ = lazy_exports(__name__, NotifyTerminal="notify", HttpRequest="request")

__all__ = ["HttpRequest", "NotifyTerminal"]


@hookimpl
def yukta_node_types() -> list[Lazy]:
    return [
        Lazy(f"{__name__}.request:HttpRequest", "HTTP_REQUEST"),
        Lazy(f"{__name__}.notify:NotifyTerminal", "NOTIFY_TERMINAL"),
    ]
