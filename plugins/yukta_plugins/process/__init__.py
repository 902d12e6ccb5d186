"""Running a program for each message."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta_plugins.process.node import ProcessExecutor
    from yukta_plugins.process.permissions import ProcessSettings
    from yukta_plugins.process.reports import Report
else:
    __getattr__ = lazy_exports(
        __name__, ProcessExecutor="node", ProcessSettings="permissions", Report="reports"
    )

__all__ = ["ProcessExecutor", "ProcessSettings", "Report"]


@hookimpl
def yukta_node_types() -> list[Lazy]:
    return [Lazy(f"{__name__}.node:ProcessExecutor", "PROCESS_EXECUTOR")]


@hookimpl
def yukta_settings() -> Lazy:
    return Lazy(f"{__name__}.permissions:ProcessSettings", "yukta.process")
