"""Reading and writing text files inside one folder."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta_plugins.files.nodes import FileRead, FileSettings, FileWrite
else:
    __getattr__ = lazy_exports(__name__, FileRead="nodes", FileSettings="nodes", FileWrite="nodes")

__all__ = ["FileRead", "FileSettings", "FileWrite"]


@hookimpl
def yukta_node_types() -> list[Lazy]:
    return [
        Lazy(f"{__name__}.nodes:FileRead", "FILE_READ"),
        Lazy(f"{__name__}.nodes:FileWrite", "FILE_WRITE"),
    ]


@hookimpl
def yukta_settings() -> Lazy:
    return Lazy(f"{__name__}.nodes:FileSettings", "yukta.files")
