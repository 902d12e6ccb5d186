"""Replies about the server itself: limits, the audit, plugins, supervisors and the actuator."""

from datetime import datetime
from typing import Any, Literal, Self

import msgspec

import yukta
from yukta_http.records import Record


class Caps(Record):
    max_concurrent: int
    max_per_workflow: int


class Limits(Caps):
    max_per_session: int
    running: int
    queued: int
    queue_capacity: int


class AuditEntry(Record, omit_defaults=True):
    time: datetime
    execution_id: str
    command: str
    applied: bool
    node_id: str | None = None
    actor: str | None = None
    reason: str | None = None


class PluginSummary(Record):
    type: str
    category: str


class ConfigField(Record):
    name: str
    type: str
    required: bool
    default_value: Any
    options: tuple[str, ...]
    description: str


class PluginDetails(PluginSummary):
    description: str
    usage_pattern: str
    output_ports: tuple[str, ...]
    config_schema: list[ConfigField]
    ui_design: None = None

    @classmethod
    def of(cls, node_type: yukta.NodeType) -> Self:
        schema = [
            ConfigField(f.name, f.type, f.required, f.default, f.options, f.description)
            for f in node_type.config_schema
        ]
        config = {f.name: f"<{'|'.join(f.options) or f.type}>" for f in schema if f.required}
        sample = {"nodeId": "<id>", "type": node_type.type, "config": config}
        usage = msgspec.json.encode(sample).decode()
        return cls(
            node_type.type, node_type.role, node_type.description, usage, node_type.ports, schema
        )


class Heartbeat(Record):
    node_id: str
    uptime: int
    timestamp: datetime


class HeartbeatMessage(Record):
    id: str
    trace_id: str
    workflow_id: str
    source_node_id: str
    timestamp: datetime
    payload: Heartbeat
    control_message: bool = True
    metadata: dict[str, Any] = {}
    message_history: list[str] = []


class CommandAnswer(Record):
    payload: Any


class Supervisor(Record):
    id: str
    kind: str
    type: str
    order: int
    dry_run: bool
    max_commands_per_second: int
    applied: int
    rejected: int
    recorded: int
    rate_limited: int


class Worker(Record):
    worker_id: str
    pools: list[str]
    plugin_types: list[str]
    capacity: int
    used_slots: int
    draining: bool
    registered_at: datetime
    lease_until: datetime

    @classmethod
    def of(cls, worker: yukta.Worker) -> "Worker":
        return cls(
            worker.id,
            list(worker.pools),
            list(worker.types),
            worker.capacity,
            worker.used_slots,
            worker.draining,
            worker.registered_at,
            worker.lease_until,
        )


class Health(Record, omit_defaults=True):
    status: Literal["UP", "DOWN"]
    role: Literal["active", "standby"] | None = None
    components: dict[str, dict[str, str]] | None = None


class MetricNames(Record):
    names: list[str]


class Statistic(Record):
    statistic: Literal["VALUE", "COUNT", "TOTAL_TIME", "MAX"]
    value: float


class TagValues(Record):
    tag: str
    values: list[str]


class Metric(Record):
    name: str
    description: str
    base_unit: str | None
    measurements: list[Statistic]
    available_tags: list[TagValues]


class LoggerLevels(Record):
    configured_level: str | None
    effective_level: str


class Loggers(Record):
    levels: list[str]
    loggers: dict[str, LoggerLevels]


class Mapping(Record):
    method: str
    path: str
    role: str
    handler: str


class TaskDump(Record):
    name: str
    stack: list[str]
    children: list["TaskDump"]
