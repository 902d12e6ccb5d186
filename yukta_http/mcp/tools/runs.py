"""Starting runs, and reading about them."""

import contextlib
import functools
from typing import Annotated, Any

import msgspec
import trio

from yukta import Conflict, Execution, Session
from yukta.plugin import Json
from yukta_http.access import Role
from yukta_http.bodies import rule
from yukta_http.call import Call
from yukta_http.mcp.logs import read_log
from yukta_http.mcp.records import NOTICE, REPLY_BYTES, Log, MarkedResults
from yukta_http.mcp.tool import Cursor, Tools, about
from yukta_http.paging import Paging, RunFilter, page_of_approvals
from yukta_http.records.requests import StartRequest, at_most
from yukta_http.records.runs import Progress
from yukta_http.routes import runs, streams

tool = Tools()
_LONGEST_WAIT, _USUAL_ROWS = 300, 50
_encode_lines = msgspec.json.Encoder().encode_lines


def at_least(least: int) -> msgspec.Meta:
    return rule(f"Must be at least {least}", lambda number: number >= least, minimum=least)


Position = Annotated[int, at_least(0), about("The nextCursor of the previous reply")]
Rows = Annotated[int, at_least(1), about("The most to list, up to 1000")]


@tool(Role.OPERATOR)
async def start_workflow(
    call: Call,
    session: Session,
    workflow_id: str,
    payload: Annotated[Any, about("The run's input: any JSON value, usually an object")] = None,
    idempotency_key: Annotated[str, about("The same key again gives the same run")] | None = None,
) -> Json:
    """Start a run, and give its id at once. Follow it with get_workflow_status."""
    body = StartRequest(session.id, workflow_id, payload)
    run = await runs.start(session, body, idempotency_key or None)
    return {"executionId": run.id, "reusedExecution": run.reused}


@tool(Role.VIEWER)
async def get_workflow_status(
    call: Call,
    run: Execution,
    wait_seconds: Annotated[
        float, at_least(0), about("First wait this long at most for its end, or for an approval")
    ] = 0,
) -> Progress:
    """Give a run's status, and that of each node."""
    if wait_seconds:
        call.hold_stream()
        with trio.move_on_after(min(wait_seconds, _LONGEST_WAIT)), contextlib.suppress(Conflict):
            await run.next_approval()
    return await runs.get_run(run)


@tool(Role.VIEWER)
async def get_workflow_history(
    session: Session,
    workflow_id: str | None = None,
    status: Annotated[str, about("Such as RUNNING, SUCCESS or FAILURE")] | None = None,
    limit: Rows = _USUAL_ROWS,
    cursor: Cursor | None = None,
) -> Json:
    """List a session's runs, the newest first."""
    page = await runs.get_history(session, Paging(limit, cursor), RunFilter(status), workflow_id)
    return {"executions": page.items, "nextCursor": page.next_cursor}


@tool(Role.VIEWER)
async def get_execution_logs(
    run: Execution,
    tail_lines: Annotated[int, at_least(1), about("Only this many, from the end")] | None = None,
    filter_pattern: Annotated[
        str, at_most(1000, "The pattern"), about("Only lines in which this RE2 pattern is found")
    ] = "",
    after_cursor: Position = 0,
) -> Log:
    """Read a page of a run's log. There is more while nextCursor is below totalLines."""
    return await read_log(run, start=after_cursor, tail=tail_lines, pattern=filter_pattern)


@tool(Role.VIEWER)
async def get_execution_result(
    run: Execution,
    node_id: Annotated[str, about("Only the results of this terminal")] | None = None,
    after_cursor: Position = 0,
) -> MarkedResults:
    """Read a page of a run's results so far. There is more to come until it is complete."""
    page = await streams.page_of_results(run, node_id, after_cursor, REPLY_BYTES)
    fitting = max(_encode_lines(page.events).count(b"\n", 0, REPLY_BYTES), 1)
    if fitting < len(page.events):
        del page.events[fitting:]
        page.next_cursor, page.complete, page.status = page.events[-1].sequence + 1, False, None
        page.truncated = any(each.truncated for each in page.events)
    return MarkedResults(*msgspec.structs.astuple(page))


@tool(Role.VIEWER)
async def list_pending_approvals(
    session: Session,
    execution_id: Annotated[str, about("Only those of this run and its children")] | None = None,
    limit: Rows = _USUAL_ROWS,
    cursor: Cursor | None = None,
) -> Json:
    """List a session's open approvals, the oldest first. Answer one with signal_node."""
    lister = functools.partial(session.approvals, execution_id)
    page = await page_of_approvals(lister, Paging(limit, cursor), REPLY_BYTES)
    return {
        "sessionId": session.id,
        "approvals": page.items,
        "nextCursor": page.next_cursor,
        "notice": NOTICE,
    }
