"""Following a run's status, log and results, and the events of all runs."""

import itertools
from typing import Annotated, Any, Literal

import msgspec

from yukta import Execution, LogLine, NodeProgress, events
from yukta_http.access import Role
from yukta_http.binding import Header
from yukta_http.call import Call
from yukta_http.paging import PAGE_BYTES
from yukta_http.records.runs import FeedEvent, LogEntry, Progress, ResultEvent, Results, Task
from yukta_http.routing import Bare, Events, Reach, Routes
from yukta_http.sse import LastEventId, events_of, start_after

route = Routes("Streams", "/api")
_RUN = "/sessions/{sessionId}/executions/{executionId}"

Severity = Literal["INFO", "WARN", "ERROR"]
FeedType = Literal["NodeStatusChanged", "WorkflowStatusChanged", "ControlOutcome", "LogLine"]
_SEVERITIES = ("INFO", "WARN", "ERROR")
_SEVERITY_OF: dict[object, Severity] = {"CANCELLED": "WARN", "WARN": "WARN"}
_SEVERITY_OF |= dict.fromkeys(("FAILURE", "TIMED_OUT", "ABORTED", "ERROR"), "ERROR")
_FEED_FIELDS: dict[type[events.Event], tuple[str, ...]] = {
    events.NodeStatusChanged: ("workflow_id", "node_id", "module", "status", "metadata"),
    events.WorkflowStatusChanged: ("workflow_id", "status"),
    events.ControlOutcome: ("command", "node_id", "actor", "applied", "reason"),
    events.LogLine: ("node_id", "line", "level"),
}


@route("GET /executions/{executionId}/status/stream", Role.VIEWER)
async def follow_status(
    run: Execution, include_history: bool = True, last: LastEventId = ""
) -> Events[Progress]:
    """The whole progress after each change, until the run has ended."""
    snapshots = run.snapshots(start=start_after(last), history=include_history)
    written: dict[str, tuple[NodeProgress, msgspec.Raw]] = {}

    def task(node: NodeProgress) -> msgspec.Raw:
        """A change is of one node, and the others are the very objects of the snapshot before."""
        if (known := written.get(node.node_id)) is None or known[0] is not node:
            known = written[node.node_id] = node, msgspec.Raw(msgspec.json.encode(Task.of(node)))
        return known[1]

    return events_of(snapshots, lambda snapshot: Progress.of(snapshot.progress, task))


@route(f"GET {_RUN}/logs", Role.VIEWER)
async def follow_log(
    run: Execution, node_id: str | None = None, last: LastEventId = ""
) -> Events[str]:
    """The log as text, from its first line until the run is over."""
    return events_of(run.logs(node_id, start=start_after(last) or 0), str)


@route(f"GET {_RUN}/logs/entries", Role.VIEWER)
async def follow_log_entries(
    run: Execution, node_id: str | None = None, last: LastEventId = ""
) -> Events[LogEntry]:
    """The log as records, from its first line until the run is over."""

    def entry(line: LogLine) -> LogEntry:
        source = run.id, line.node_id, line.node_type
        return LogEntry(*source, line.stream, line.text, line.level, line.time)

    return events_of(run.logs(node_id, start=start_after(last) or 0), entry)


@route(f"GET {_RUN}/results", Role.VIEWER)
async def get_results(
    run: Execution,
    node_id: str | None = None,
    after_cursor: int = 0,
    accept: Annotated[str, Header("Accept")] = "",
    last: LastEventId = "",
) -> Bare[Results] | Events[ResultEvent]:
    """The results so far. With `Accept: text/event-stream`, all of them as they come."""
    start = max(after_cursor, 0)
    if "text/event-stream" in accept.lower():
        reader = run.result_events(node_id, start=start_after(last) or start)
        return events_of(reader, ResultEvent.of)
    return Bare(await page_of_results(run, node_id, start))


async def page_of_results(
    run: Execution, node_id: str | None, start: int, enough: int = PAGE_BYTES
) -> Results:
    reader, shown, size = run.result_events(node_id, start=start), list[ResultEvent](), 0
    while size < enough and (batch := await reader.next_batch(wait=False)):
        shown += (part := [ResultEvent.of(event) for event in batch])
        size += len(msgspec.json.encode(part))
    truncated = any(event.truncated for event in shown)
    complete = reader.final_status is not None
    return Results(run.id, complete, reader.final_status, truncated, reader.next_sequence, shown)


@route("GET /events/stream", Role.VIEWER, reach=Reach.HANDLER)
async def follow_events(
    call: Call,
    execution_id: str | None = None,
    type: FeedType | None = None,
    severity: Severity = "INFO",
) -> Events[FeedEvent]:
    """What happens from now on, in all runs or in one. A reader that falls behind is cut off."""
    wanted = _SEVERITIES[_SEVERITIES.index(severity) :]
    feed = call.engine.events(
        execution=execution_id,
        types=[kind for kind in _FEED_FIELDS if type in (None, kind.__name__)],
        where=lambda event: call.caller.sees(event.session_id) and _severity(event) in wanted,
        payloads=False,
    )
    call.when_over.append(feed.close)
    ids = itertools.count()

    async def next_batch() -> list[tuple[int, FeedEvent]]:
        return [(next(ids), _feed_event(event)) for event in await feed.next_batch()]

    return Events(next_batch)


def _severity(event: events.Event) -> Severity:
    if isinstance(event, events.ControlOutcome):
        return "INFO" if event.applied else "WARN"
    return _SEVERITY_OF.get(getattr(event, "status", None) or getattr(event, "level", ""), "INFO")


def _feed_event(event: Any) -> FeedEvent:
    names = ("execution_id", "session_id", *_FEED_FIELDS[type(event)])
    fields = {name.replace("_id", "Id"): getattr(event, name) for name in names}
    return FeedEvent(type(event).__name__, _severity(event), fields | {"timestamp": event.time})
