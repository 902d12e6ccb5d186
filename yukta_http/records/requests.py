"""Request bodies, with the rules and the messages that the Java Yukta has for their fields."""

import re
from typing import Annotated, Any, Literal

import msgspec

from yukta_http.bodies import rule
from yukta_http.records import Record


def not_blank(message: str) -> msgspec.Meta:
    return rule(message, str.strip, minLength=1)


def at_most(length: int, name: str) -> msgspec.Meta:
    message = f"{name} must be at most {length} characters"
    return rule(message, lambda text: len(text) <= length, maxLength=length)


def _is_safe(id: str) -> bool:
    return not re.search(r"[/\\]|\.\.", id)


SessionId = Annotated[
    str,
    not_blank("Session ID is required"),
    at_most(256, "Session ID"),
    rule("Invalid session ID format", _is_safe),
]
WorkflowId = Annotated[str, not_blank("Workflow ID is mandatory")]
NodeCommand = Annotated[
    dict[str, Any],
    rule("Command payload must not be empty", len, minProperties=1),
    rule(
        "Command payload may have at most 100 entries",
        lambda entries: len(entries) <= 100,
        maxProperties=100,
    ),
]


class Request(Record, forbid_unknown_fields=True, omit_defaults=True):
    pass


class NodeRequest(Request):
    node_id: Annotated[str, not_blank("Node ID cannot be blank")]
    type: Annotated[str, not_blank("Plugin type cannot be blank")]
    config: dict[str, Any] | None = None
    group: str | None = None
    color: str | None = None


class EdgeRequest(Request):
    source: Annotated[str, not_blank("Source node ID cannot be blank")]
    target: Annotated[str, not_blank("Target node ID cannot be blank")]
    source_port: str | None = None


class WorkflowRequest(Request):
    workflow_id: WorkflowId
    description: Annotated[
        str, not_blank("Workflow description is mandatory"), at_most(256, "Workflow description")
    ]
    nodes: Annotated[
        list[NodeRequest], rule("Workflow must contain at least one node", len, minItems=1)
    ]
    edges: list[EdgeRequest] | None = None
    timeout_seconds: float | None = None
    group_colors: dict[str, str] | None = None


class SessionRequest(Request):
    session_id: SessionId
    name: Annotated[str, not_blank("Session name is mandatory"), at_most(256, "Session name")]
    description: Annotated[
        str, not_blank("Session description is mandatory"), at_most(256, "Session description")
    ]
    initiator: Annotated[str, not_blank("Initiator is mandatory")]
    project_path: Annotated[
        str, not_blank("Project path is required"), at_most(1024, "Project path")
    ]
    workflows: Annotated[
        dict[str, WorkflowRequest],
        rule("At least one workflow definition is required", len, minProperties=1),
    ]
    tags: dict[str, str] | None = None


class WorkflowFile(WorkflowRequest, kw_only=True):
    description: str | None = None  # type: ignore[assignment]


class SessionFile(Request):
    """A session as files have it. The engine checks the rest."""

    session_id: SessionId
    workflows: dict[str, WorkflowFile]
    name: str | None = None
    description: str | None = None
    initiator: str | None = None
    project_path: str | None = None
    tags: dict[str, str] | None = None


class StartRequest(Request):
    session_id: SessionId
    workflow_id: WorkflowId
    payload: Any = None


class NoteRequest(Request):
    version: Annotated[str, not_blank("Version is required")]
    note: Annotated[str, at_most(1000, "Note")] | None = None


class ScheduleRequest(Request):
    """It has either `cron`, or `every` in seconds."""

    workflow_id: WorkflowId
    cron: str | None = None
    every: float | None = None
    payload: Any = None
    zone: str | None = None
    missed: Literal["skip", "latest", "all"] | None = None
    overlap: Literal["skip", "queue", "allow"] | None = None


class LevelRequest(Request):
    configured_level: Literal["OFF", "ERROR", "WARN", "INFO", "DEBUG", "TRACE"] | None = None
