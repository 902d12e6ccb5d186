"""Statements on SQLite and PostgreSQL."""

from yukta.plugin import Node, hookimpl
from yukta_plugins.sql_query._node import SqlQuery, SqlSettings

__all__ = ["SqlQuery"]


@hookimpl
def yukta_node_types() -> list[type[Node]]:
    return [SqlQuery]


@hookimpl
def yukta_settings() -> type:
    return SqlSettings
