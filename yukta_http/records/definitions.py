"""Replies about sessions, workflows, versions and schedules."""

from datetime import datetime
from typing import Any

from yukta import Status
from yukta_http.envelope import FieldError
from yukta_http.records import Record


class Node(Record, omit_defaults=True):
    node_id: str
    type: str
    config: dict[str, Any]
    group: str | None = None
    color: str | None = None


class Edge(Record, omit_defaults=True):
    source: str
    target: str
    source_port: str | None = None


class Workflow(Record, omit_defaults=True):
    workflow_id: str
    description: str | None
    nodes: list[Node]
    edges: list[Edge]
    timeout_seconds: float | None = None
    group_colors: dict[str, str] = {}


class SessionFacts(Record):
    session_id: str
    name: str | None
    description: str | None
    initiator: str | None
    project_path: str | None


class SessionConfig(SessionFacts):
    tags: dict[str, str]
    workflows: dict[str, Workflow]


class SessionSummary(SessionFacts):
    tags: list[str]
    workflow_count: int


class SessionDetails(SessionFacts):
    tags: list[str]
    workflow_ids: list[str]


class WorkflowSummary(Record):
    workflow_id: str
    description: str | None
    node_count: int
    edge_count: int
    status: Status | None


class GraphNode(Record):
    node_id: str
    type: str
    category: str | None
    description: str | None
    output_ports: list[str]
    group: str | None
    color: str | None
    ui_design: None = None


class Graph(Record):
    workflow_id: str
    description: str | None
    nodes: list[GraphNode]
    edges: list[Edge]
    topological_order: list[str]


class Validation(Record):
    valid: bool
    message: str | None
    output_ports: dict[str, list[str]]
    problems: list[FieldError]
    warnings: list[FieldError]


class Version(Record):
    id: str
    saved_at: datetime
    note: str | None


class Diff(Record):
    description_changed: bool
    added_nodes: list[str]
    removed_nodes: list[str]
    changed_nodes: list[str]
    added_edges: list[str]
    removed_edges: list[str]


class RolledBack(Record):
    workflow_id: str
    version: str


class Noted(RolledBack):
    note: str


class Schedule(Record):
    id: str
    workflow_id: str
    cron: str | None
    every: float | None
    zone: str
    missed: str
    overlap: str
    payload: Any
    next_tick: datetime | None
    last_execution_id: str | None
