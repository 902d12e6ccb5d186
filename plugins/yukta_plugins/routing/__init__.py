"""Nodes that decide where a message goes, or make many of one."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta_plugins.routing.branch import Branch
    from yukta_plugins.routing.filter import Filter
    from yukta_plugins.routing.recipient_list import RecipientList
    from yukta_plugins.routing.splitter import Splitter
else:
    __getattr__ = lazy_exports(
        __name__,
        Branch="branch",
        Filter="filter",
        RecipientList="recipient_list",
        Splitter="splitter",
    )

__all__ = ["Branch", "Filter", "RecipientList", "Splitter"]


@hookimpl
def yukta_node_types() -> list[Lazy]:
    return [
        Lazy(f"{__name__}.branch:Branch", "BRANCH"),
        Lazy(f"{__name__}.filter:Filter", "FILTER"),
        Lazy(f"{__name__}.splitter:Splitter", "SPLITTER"),
        Lazy(f"{__name__}.recipient_list:RecipientList", "RECIPIENT_LIST"),
    ]
