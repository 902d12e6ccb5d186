"""Nodes that reshape or check a payload."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta_plugins.transform.content_filter import ContentFilter
    from yukta_plugins.transform.mapper import Mapper
    from yukta_plugins.transform.validate import Validate
else:
    __getattr__ = lazy_exports(
        __name__, ContentFilter="content_filter", Mapper="mapper", Validate="validate"
    )

__all__ = ["ContentFilter", "Mapper", "Validate"]


@hookimpl
def yukta_node_types() -> list[Lazy]:
    return [
        Lazy(f"{__name__}.mapper:Mapper", "MAPPER"),
        Lazy(f"{__name__}.validate:Validate", "VALIDATE"),
        Lazy(f"{__name__}.content_filter:ContentFilter", "CONTENT_FILTER", "CONTENT-FILTER"),
    ]


@hookimpl
def yukta_settings() -> Lazy:
    return Lazy(f"{__name__}.script:ScriptSettings", "yukta.script")
