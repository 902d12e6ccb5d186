"""All that a plugin needs to write node types and declare settings."""

from yukta.commands import Action, Command
from yukta.cron import Cron
from yukta.definition.site import Site
from yukta.errors import AbortRun, BadInput, NodeError, RetryAfter
from yukta.hookspecs import hookimpl
from yukta.json_files import parse_json, read_json
from yukta.messages import Message, iso_time
from yukta.nodes import (
    Collector,
    Group,
    HookCall,
    Joiner,
    Node,
    Processor,
    Style,
    Terminal,
    Traits,
    Trigger,
    doc,
)
from yukta.observers import Observer
from yukta.outcomes import (
    SKIP,
    Answer,
    AwaitSignal,
    Checkpoint,
    ChildEnd,
    Many,
    Route,
    RunWorkflow,
    Sleep,
    Wait,
    Wake,
)
from yukta.placement.base import Order, Placement, PlacementHost, WorkerLost
from yukta.placement.job import Job
from yukta.records import Size, nearest, read_record
from yukta.runtime.context import Context
from yukta.runtime.session_data import SessionData
from yukta.settings import SettingGroups, setting
from yukta.supervisors import ControlPlane, Decision, Send, Sent, Supervisor
from yukta.values import MAX_DEPTH, Json, is_json

__all__ = [
    "MAX_DEPTH",
    "SKIP",
    "AbortRun",
    "Action",
    "Answer",
    "AwaitSignal",
    "BadInput",
    "Checkpoint",
    "ChildEnd",
    "Collector",
    "Command",
    "Context",
    "ControlPlane",
    "Cron",
    "Decision",
    "Group",
    "HookCall",
    "Job",
    "Joiner",
    "Json",
    "Many",
    "Message",
    "Node",
    "NodeError",
    "Observer",
    "Order",
    "Placement",
    "PlacementHost",
    "Processor",
    "RetryAfter",
    "Route",
    "RunWorkflow",
    "Send",
    "Sent",
    "SessionData",
    "SettingGroups",
    "Site",
    "Size",
    "Sleep",
    "Style",
    "Supervisor",
    "Terminal",
    "Traits",
    "Trigger",
    "Wait",
    "Wake",
    "WorkerLost",
    "doc",
    "hookimpl",
    "is_json",
    "iso_time",
    "nearest",
    "parse_json",
    "read_json",
    "read_record",
    "setting",
]
