"""Running a program for each message."""

from yukta.plugin import Node, hookimpl
from yukta_plugins.process._node import ProcessExecutor
from yukta_plugins.process._permissions import ProcessSettings
from yukta_plugins.process._reports import Report

__all__ = ["ProcessExecutor", "ProcessSettings", "Report"]


@hookimpl
def yukta_node_types() -> list[type[Node]]:
    return [ProcessExecutor]


@hookimpl
def yukta_settings() -> type:
    return ProcessSettings
