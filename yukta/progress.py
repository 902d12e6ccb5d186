"""Snapshots of runs, built from their records when someone asks."""

from datetime import UTC, datetime

import attrs

from yukta.journal import NodeEnd, RunRecord, RunRow
from yukta.nodes import Role
from yukta.status import FAILED, Status
from yukta.values import Json, copy_json


@attrs.frozen
class NodeProgress:
    node_id: str
    type: str
    status: Status
    received: int
    start_time: datetime | None
    end_time: datetime | None
    metadata: dict[str, Json]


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
    control_state: str | None
    definition_version: str
    restart_of: str | None
    continued_as: str | None
    held: str | None
    """Why a recovered run has not resumed, such as code that is missing."""
    nodes: dict[str, NodeProgress]
    """By id, in topological order."""


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def summary_of(row: RunRow) -> RunSummary:
    ids = row.id, row.session_id, row.workflow_id, row.parent_id
    return RunSummary(*ids, row.status, datetime.fromtimestamp(row.started, UTC), _time(row.ended))


def progress_of(record: RunRecord, held: str | None) -> Progress:
    nodes = (_node_progress(record, index) for index in range(len(record.outline.nodes)))
    return Progress(
        **attrs.asdict(summary_of(record.row()), recurse=False),
        control_state=record.control_state,
        definition_version=record.outline.hash,
        restart_of=record.restart_of,
        continued_as=record.continued_as,
        held=held,
        nodes={node.node_id: node for node in nodes},
    )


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


def _node_progress(record: RunRecord, index: int) -> NodeProgress:
    node, end, reached = (
        record.outline.nodes[index],
        end_of(record, index),
        index in record.received,
    )
    status = end.status if end else Status.RUNNING if reached else Status.PENDING
    metadata: dict[str, Json] = dict(record.tallies.get(index, {}))
    if end and end.fault and end.fault.node_id == node.id:
        metadata["error"] = end.fault.error
    if index in record.replayed:
        metadata["replayedFrom"] = record.restart_of
    if node.role is Role.TERMINAL and status in (Status.SUCCESS, Status.SKIPPED):
        metadata |= {"reached": reached, **(copy_json(node.report) if reached else {})}
    times = _time(record.began.get(index)), _time(end.time if end else None)
    return NodeProgress(node.id, node.type, status, record.received.get(index, 0), *times, metadata)
