"""Snapshots of runs, built from their records when someone asks."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import attrs

from yukta.journal import NodeEnd, NodeMemory, RunRecord, RunRow
from yukta.nodes import Role
from yukta.status import FAILED, Status
from yukta.values import Json, copy_json

if TYPE_CHECKING:
    from yukta.runtime.run import Run


@attrs.frozen
class HeldMessage:
    payload: Json
    metadata: dict[str, Json]


@attrs.frozen
class LiveNode:
    """A node that has had input and has not ended."""

    execution_id: str
    session_id: str
    workflow_id: str
    node_id: str
    type: str
    since: datetime | None
    last_heartbeat: datetime | None


@attrs.frozen
class NodeProgress:
    node_id: str
    type: str
    status: Status
    received: int
    start_time: datetime | None
    end_time: datetime | None
    metadata: dict[str, Json]
    paused: bool = False
    step_mode: bool = False
    skipping: bool = False
    breakpoint: tuple[str, str] | None = None
    waiting: int = 0
    """Messages that have arrived, and not yet entered."""
    held: HeldMessage | None = None
    """The next of those, if the node's gate keeps it out."""


@attrs.frozen
class RunSummary:
    execution_id: str
    session_id: str
    workflow_id: str
    parent_execution_id: str | None
    status: Status
    start_time: datetime
    end_time: datetime | None


@attrs.frozen
class Progress(RunSummary):
    root_execution_id: str
    """Its own id, unless it is a child."""
    control_state: str | None
    paused: bool
    priority: float
    definition_version: str
    restart_of: str | None
    continued_as: str | None
    result_count: int
    log_count: int
    error: str | None
    held: str | None
    """Why a recovered run has not resumed, such as code that is missing."""
    nodes: dict[str, NodeProgress]
    """By id, in topological order."""


def time_at(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def summary_of(row: RunRow) -> RunSummary:
    ids = row.id, row.session_id, row.workflow_id, row.parent_id
    return RunSummary(
        *ids, row.status, datetime.fromtimestamp(row.started, UTC), time_at(row.ended)
    )


def progress_of(record: RunRecord, run: "Run | None") -> Progress:
    nodes = [node_progress(record, index) for index in range(len(record.outline.nodes))]
    if run is not None and record.ended is None:
        for index in record.memories.keys() | run.stations.keys():
            nodes[index] = _with_gate(nodes[index], run, index)
    return Progress(
        **attrs.asdict(summary_of(record.row()), recurse=False),
        root_execution_id=record.root_id or record.id,
        control_state=record.control_state,
        definition_version=record.outline.hash,
        restart_of=record.restart_of,
        continued_as=record.continued_as,
        result_count=record.result_count,
        log_count=record.log_count,
        error=record.fault.error if record.fault else None,
        held=run.held if run and record.ended is None else None,
        paused=record.paused and record.ended is None,
        priority=record.priority,
        nodes={node.node_id: node for node in nodes},
    )


def _with_gate(node: NodeProgress, run: "Run", index: int) -> NodeProgress:
    memory, station = run.record.memories.get(index, NodeMemory()), run.stations.get(index)
    waiting = station.waiting() if station and not station.ended else ()
    closed = run.record.paused or memory.paused or (memory.stepping and not memory.steps)
    held = None
    if waiting and closed:
        held = HeldMessage(*copy_json((waiting[0].payload, waiting[0].envelope.metadata)))
    gate: dict[str, Json] = {
        "paused": memory.paused,
        "step_mode": memory.stepping,
        "skipping": memory.skipping,
    }
    return attrs.evolve(node, **gate, breakpoint=memory.breakpoint, waiting=len(waiting), held=held)


def live_nodes_of(run: "Run") -> Iterator[LiveNode]:
    record, outline = run.record, run.record.outline
    for index in sorted(run.live_nodes()):
        node, beat = outline.nodes[index], getattr(run.stations.get(index), "heartbeat_at", None)
        ids = record.id, outline.session_id, outline.workflow_id, node.id, node.type
        yield LiveNode(*ids, time_at(record.began.get(index)), time_at(beat))


def end_of(record: RunRecord, index: int) -> NodeEnd | None:
    """A run records only the ends that do not follow from its own."""
    if index in record.ends or record.ended is None:
        return record.ends.get(index)
    if index in record.received:
        return NodeEnd(Status.SUCCESS, record.ended)
    if record.status is Status.SUCCESS:
        return NodeEnd(Status.SKIPPED, record.ended)
    status = Status.UPSTREAM_FAILED if record.status in FAILED else Status.CANCELLED
    return NodeEnd(status, record.ended)


def node_progress(record: RunRecord, index: int) -> NodeProgress:
    node, end, reached = (
        record.outline.nodes[index],
        end_of(record, index),
        index in record.received,
    )
    running = reached and record.status is not Status.QUEUED
    status = end.status if end else Status.RUNNING if running else Status.PENDING
    metadata: dict[str, Json] = dict(record.tallies.get(index, {}))
    if end and end.fault and end.fault.node_id == node.id:
        metadata["error"] = end.fault.error
    if index in record.replayed:
        metadata["replayedFrom"] = record.restart_of
    if node.role is Role.TERMINAL and status in (Status.SUCCESS, Status.SKIPPED):
        metadata |= {"reached": reached, **(copy_json(node.report) if reached else {})}
    times = time_at(record.began.get(index)), time_at(end.time if end else None)
    return NodeProgress(node.id, node.type, status, record.received.get(index, 0), *times, metadata)
