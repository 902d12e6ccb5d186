"""Yukta: an embeddable workflow engine. Plugins also import `yukta.plugin`."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from yukta import events
from yukta.catalogue import ConfigField, NodeType
from yukta.control.admission import Limits
from yukta.control.event_feed import Observation, Subscription
from yukta.control.ticker import Schedule
from yukta.definition.builder import Step, Workflow, join, merge
from yukta.definition.functions import node
from yukta.definition.layout import Layout
from yukta.definition.records import SessionDefinition, WorkflowDefinition
from yukta.definition.versions import Diff, Version
from yukta.engine import Engine, open_engine
from yukta.errors import (
    AbortRun,
    BadInput,
    Conflict,
    ExecutionFailed,
    Invalid,
    NodeError,
    NotFound,
    OverLimit,
    Problem,
    RetryAfter,
    Unavailable,
    Vetoed,
    YuktaError,
)
from yukta.execution import Approval, Execution
from yukta.execution_node import ExecutionNode
from yukta.hookspecs import hookimpl
from yukta.messages import Failure
from yukta.outcomes import SKIP, Route, Skip
from yukta.placement.base import Worker
from yukta.progress import HeldMessage, LiveNode, NodeProgress, Progress, RunSummary
from yukta.runtime.context import Context
from yukta.runtime.feeds import LogLine, Reader
from yukta.runtime.result_events import ResultEvent
from yukta.runtime.status_history import Snapshot
from yukta.session import Session
from yukta.settings import Settings
from yukta.status import Status, StopMode

if TYPE_CHECKING:
    from yukta import aio as aio
    from yukta import blocking as blocking
    from yukta import testing as testing
else:

    def __getattr__(name: str) -> ModuleType:
        """So that `import yukta` is enough, and costs no more for those who use none of these."""
        if name not in ("aio", "blocking", "testing"):
            raise AttributeError(f"module 'yukta' has no attribute {name!r}")
        return importlib.import_module(f"yukta.{name}")


__all__ = [
    "SKIP",
    "AbortRun",
    "Approval",
    "BadInput",
    "ConfigField",
    "Conflict",
    "Context",
    "Diff",
    "Engine",
    "Execution",
    "ExecutionFailed",
    "ExecutionNode",
    "Failure",
    "HeldMessage",
    "Invalid",
    "Layout",
    "Limits",
    "LiveNode",
    "LogLine",
    "NodeError",
    "NodeProgress",
    "NodeType",
    "NotFound",
    "Observation",
    "OverLimit",
    "Problem",
    "Progress",
    "Reader",
    "ResultEvent",
    "RetryAfter",
    "Route",
    "RunSummary",
    "Schedule",
    "Session",
    "SessionDefinition",
    "Settings",
    "Skip",
    "Snapshot",
    "Status",
    "Step",
    "StopMode",
    "Subscription",
    "Unavailable",
    "Version",
    "Vetoed",
    "Worker",
    "Workflow",
    "WorkflowDefinition",
    "YuktaError",
    "events",
    "hookimpl",
    "join",
    "merge",
    "node",
    "open_engine",
]
