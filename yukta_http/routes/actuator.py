"""Health, metrics and debugging, in the shapes of Spring's actuator."""

import logging
import platform
import traceback
from importlib.metadata import version
from typing import Any

import trio

from yukta import Unavailable
from yukta_http.access import Role
from yukta_http.binding import query_of
from yukta_http.call import Call
from yukta_http.envelope import Refusal
from yukta_http.records import operations as shown
from yukta_http.records.requests import LevelRequest
from yukta_http.routing import Bare, Document, Routes

route = Routes("Actuator", "/actuator")
_HEALTH_SECONDS = 5
_LEVELS = {"OFF": 100, "ERROR": 40, "WARN": 30, "INFO": 20, "DEBUG": 10, "TRACE": 5}


@route("GET /health", Role.ANYONE, actuator="health")
async def get_health(call: Call) -> Bare[shown.Health]:
    """UP, or DOWN with 503 while the store fails or the server shuts down. It shows any role."""
    failing: str | None = "store"
    with trio.move_on_after(_HEALTH_SECONDS):
        try:
            await call.engine.check_health()
            failing = None
        except Unavailable as error:
            failing = "engine" if error.reason == "shutdown" else "store"
    health = shown.Health("DOWN" if failing else "UP", call.engine.role)
    if call.caller.role is Role.ADMIN and call.caller.sessions is None:
        parts = ("engine", "store")
        health.components = {
            part: {"status": "DOWN" if part == failing else "UP"} for part in parts
        }
    return Bare(health, 503 if failing else 200)


@route("GET /info", Role.ADMIN, actuator="info")
async def get_info(call: Call) -> Bare[dict[str, Any]]:
    """The versions in use, and whether runs outlast the process."""
    return Bare(
        {
            "build": {"name": "yukta", "version": version("yukta")},
            "python": {"version": platform.python_version()},
            "store": {"durable": call.engine.durable},
        }
    )


@route("GET /metrics", Role.ADMIN, actuator="metrics")
async def list_metrics(call: Call) -> Bare[shown.MetricNames]:
    """The names of the metrics."""
    return Bare(shown.MetricNames(call.service.metrics.names()))


@route("GET /metrics/{name}", Role.ADMIN, actuator="metrics")
async def get_metric(call: Call, name: str, tag: str = "") -> Bare[shown.Metric]:
    """One metric. Each `tag=key:value` narrows it."""
    given = [value for key, value in query_of(call) if key == "tag"] if tag else []
    pairs = [pair.partition(":") for value in given for pair in value.split(",")]
    if not all(colon for _, colon, _ in pairs):
        raise Refusal(400, "A tag is written as key:value")
    return Bare(call.service.metrics.read(name, {(key, value) for key, _, value in pairs}))


@route("GET /prometheus", Role.ADMIN, actuator="prometheus")
async def get_prometheus(call: Call) -> Document:
    """All metrics, in Prometheus's text format."""
    return Document(call.service.metrics.exposition(), "text/plain; version=0.0.4; charset=utf-8")


def _logger(name: str) -> logging.Logger:
    if name != "ROOT" and name not in logging.root.manager.loggerDict:
        raise Refusal(404, f"Logger not found: {name}")
    return logging.root if name == "ROOT" else logging.getLogger(name)


def _levels(logger: logging.Logger) -> shown.LoggerLevels:
    def name_of(level: int) -> str:
        return next((name for name, number in _LEVELS.items() if level >= number), "TRACE")

    configured = name_of(logger.level) if logger.level else None
    return shown.LoggerLevels(configured, name_of(logger.getEffectiveLevel()))


@route("GET /loggers", Role.ADMIN, actuator="loggers")
async def list_loggers() -> Bare[shown.Loggers]:
    """Every logger's level."""
    names = ["ROOT", *sorted(logging.root.manager.loggerDict)]
    return Bare(shown.Loggers(list(_LEVELS), {name: _levels(_logger(name)) for name in names}))


@route("GET /loggers/{name}", Role.ADMIN, actuator="loggers")
async def get_logger(name: str) -> Bare[shown.LoggerLevels]:
    """One logger's level."""
    return Bare(_levels(_logger(name)))


@route("POST /loggers/{name}", Role.ADMIN, status=204, actuator="loggers")
async def set_log_level(name: str, body: LevelRequest) -> None:
    """Set a logger's level. Without one, it follows its parent."""
    _logger(name).setLevel(_LEVELS.get(body.configured_level or "", logging.NOTSET))


@route("GET /mappings", Role.ADMIN, actuator="mappings")
async def list_mappings(call: Call) -> Bare[dict[str, list[shown.Mapping]]]:
    """Every route, with the role that it needs."""
    routes = call.service.routes
    rows = [shown.Mapping(r.method, r.path, r.role.name, r.handler.__name__) for r in routes]
    return Bare({"mappings": rows})


@route("GET /threaddump", Role.ADMIN, actuator="threaddump")
async def dump_tasks() -> Bare[shown.TaskDump]:
    """The tree of trio's tasks, each with the place where it waits."""

    def dump(task: trio.lowlevel.Task) -> shown.TaskDump:
        frames = traceback.StackSummary.extract(task.iter_await_frames(), lookup_lines=False)
        stack = [f"{frame.name} ({frame.filename}:{frame.lineno})" for frame in frames]
        children = (child for nursery in task.child_nurseries for child in nursery.child_tasks)
        return shown.TaskDump(task.name, stack, [dump(child) for child in children])

    return Bare(dump(trio.lowlevel.current_root_task() or trio.lowlevel.current_task()))
