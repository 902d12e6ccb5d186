"""Statements on SQLite and PostgreSQL."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta_plugins.sql_query.node import SqlQuery
else:
    __getattr__ = lazy_exports(__name__, SqlQuery="node")

__all__ = ["SqlQuery"]


@hookimpl
def yukta_node_types() -> list[Lazy]:
    return [Lazy(f"{__name__}.node:SqlQuery", "SQL_QUERY")]


@hookimpl
def yukta_settings() -> Lazy:
    return Lazy(f"{__name__}.node:SqlSettings", "yukta.sql")
