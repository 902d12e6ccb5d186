"""Yukta: an embeddable workflow engine. Plugins also import `yukta.plugin`."""

from typing import TYPE_CHECKING

from yukta.hookspecs import hookimpl
from yukta.lazy import Lazy, lazy_exports

if TYPE_CHECKING:
    from yukta import aio as aio
    from yukta import blocking as blocking
    from yukta import events
    from yukta import testing as testing
    from yukta.catalogue import ConfigField, NodeType
    from yukta.control.admission import Limits
    from yukta.control.event_feed import Observation, Subscription
    from yukta.control.ticker import Schedule
    from yukta.definition.builder import Step, Workflow, join, merge
    from yukta.definition.functions import node
    from yukta.definition.layout import Layout
    from yukta.definition.records import SessionDefinition, WorkflowDefinition
    from yukta.definition.versions import Diff, Version
    from yukta.engine import Engine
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
    from yukta.messages import Failure
    from yukta.opening import open_engine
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
else:
    __getattr__ = lazy_exports(
        __name__,
        aio="aio",
        blocking="blocking",
        events="events",
        testing="testing",
        ConfigField="catalogue",
        NodeType="catalogue",
        Limits="control.admission",
        Observation="control.event_feed",
        Subscription="control.event_feed",
        Schedule="control.ticker",
        Step="definition.builder",
        Workflow="definition.builder",
        join="definition.builder",
        merge="definition.builder",
        node="definition.functions",
        Layout="definition.layout",
        SessionDefinition="definition.records",
        WorkflowDefinition="definition.records",
        Diff="definition.versions",
        Version="definition.versions",
        Engine="engine",
        open_engine="opening",
        AbortRun="errors",
        BadInput="errors",
        Conflict="errors",
        ExecutionFailed="errors",
        Invalid="errors",
        NodeError="errors",
        NotFound="errors",
        OverLimit="errors",
        Problem="errors",
        RetryAfter="errors",
        Unavailable="errors",
        Vetoed="errors",
        YuktaError="errors",
        Approval="execution",
        Execution="execution",
        ExecutionNode="execution_node",
        Failure="messages",
        SKIP="outcomes",
        Route="outcomes",
        Skip="outcomes",
        Worker="placement.base",
        HeldMessage="progress",
        LiveNode="progress",
        NodeProgress="progress",
        Progress="progress",
        RunSummary="progress",
        Context="runtime.context",
        LogLine="runtime.feeds",
        Reader="runtime.feeds",
        ResultEvent="runtime.result_events",
        Snapshot="runtime.status_history",
        Session="session",
        Settings="settings",
        Status="status",
        StopMode="status",
    )

    def __dir__():
        return sorted({*globals(), *__all__})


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
    "Lazy",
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
    "lazy_exports",
    "merge",
    "node",
    "open_engine",
]
