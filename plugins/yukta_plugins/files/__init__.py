"""Reading and writing text files inside one folder."""

from yukta.plugin import Node, hookimpl
from yukta_plugins.files._nodes import FileRead, FileSettings, FileWrite

__all__ = ["FileRead", "FileSettings", "FileWrite"]


@hookimpl
def yukta_node_types() -> list[type[Node]]:
    return [FileRead, FileWrite]


@hookimpl
def yukta_settings() -> type:
    return FileSettings
