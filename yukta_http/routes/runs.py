"""Starting runs, and reading about them."""

import contextlib
import functools
import logging
import math
import re
from typing import Annotated, Any

import trio
from msgspec.structs import replace

from yukta import Execution, Session, Unavailable, Vetoed
from yukta_http.access import Role
from yukta_http.binding import Header
from yukta_http.call import Call
from yukta_http.envelope import Refusal
from yukta_http.paging import Paging, RunFilter, page_of_approvals, page_of_runs
from yukta_http.records.requests import StartRequest
from yukta_http.records.runs import Approval, ExecutionId, Outcome, Progress, RunSummary
from yukta_http.routes.streams import page_of_results
from yukta_http.routing import Finished, Page, Reach, Routes

route = Routes("Runs")
_STARTED, _LONGEST_WAIT = "Workflow start accepted", 300
_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?(\d{1,9})', re.IGNORECASE | re.ASCII)
_starting: dict[str, Any] = {"status": 202, "starts": True, "waits": True}


@route("POST /api/workflow/start", Role.OPERATOR, _STARTED, reach=Reach.HANDLER, **_starting)
async def start_run(
    call: Call,
    body: StartRequest,
    key: Annotated[str | None, Header("Idempotency-Key")] = None,
    prefer: Annotated[str, Header("Prefer")] = "",
    paused: bool = False,
) -> ExecutionId | Finished[Outcome]:
    """Start a run. With `Prefer: wait=N`, a run that ends within N seconds gives its results."""
    call.caller.require_session(body.session_id)
    session = await call.engine.session(body.session_id)
    if wait := _WAIT.search(prefer):
        call.hold_stream()
    run = await start(session, body, key, paused)
    if wait and (outcome := await _outcome_within(run, min(int(wait[1]), _LONGEST_WAIT))):
        return Finished(outcome, "Workflow finished", {"Preference-Applied": f"wait={wait[1]}"})
    return ExecutionId(run.id)


async def start(
    session: Session, body: StartRequest, key: str | None, paused: bool = False
) -> Execution:
    payload = {} if body.payload is None else body.payload
    return await session.start(body.workflow_id, payload, key=key, key_expires=True, paused=paused)


async def _outcome_within(run: Execution, seconds: int) -> Outcome | None:
    # The run was accepted, so whatever happens now, its starter must learn its id.
    with trio.move_on_after(seconds) as patience, contextlib.suppress(Unavailable):
        status = await run.wait()
        patience.deadline = math.inf
        page, results = await page_of_results(run, None, 0), dict[str, list[Any]]()
        for event in page.events:
            if event.node_id is not None:
                results.setdefault(event.node_id, [])
                results[event.node_id] += [event.payload] * (event.kind == "RESULT")
        cut = page.truncated or not page.complete
        return Outcome(run.id, status, run.peek().error, results, cut)
    return None


@route("POST /hooks/{sessionId}/{path}", Role.ANYONE, _STARTED, **_starting)
async def call_webhook(call: Call, session_id: str, path: str) -> ExecutionId:
    """Start the workflow whose WEBHOOK_TRIGGER has this path. The signature stands for a key."""
    try:
        run = await call.engine.call_hook(session_id, path.strip("/"), call.headers, call.body)
    except Vetoed as veto:
        if veto.__cause__ is not None:
            logging.getLogger("yukta.http").warning("A webhook is refused: %s", veto.__cause__)
        raise Refusal(401, str(veto), headers={"WWW-Authenticate": "Signature"}) from None
    return ExecutionId(run.id)


@route("GET /api/executions/{executionId}", Role.VIEWER, "Workflow status retrieved successfully")
async def get_run(run: Execution) -> Progress:
    """A run's status, and that of each node."""
    progress = await run.progress()
    return replace(Progress.of(progress), paused=progress.paused)


@route("GET /api/executions", Role.VIEWER, "Executions found", reach=Reach.HANDLER)
async def search_runs(
    call: Call,
    matching: RunFilter,
    session_id: str | None = None,
    workflow_id: str | None = None,
    limit: int = 100,
    cursor: str | None = None,
) -> Page[RunSummary]:
    """The runs of all sessions, the newest first."""
    if session_id is not None:
        call.caller.require_session(session_id)
    sessions = call.caller.sessions if session_id is None else [session_id]
    lister = functools.partial(call.engine.executions, sessions=sessions, workflow=workflow_id)
    return await page_of_runs(lister, Paging(max(limit, 1), cursor), matching)


@route(
    "GET /api/workflow/{sessionId}/history", Role.VIEWER, "Workflow history retrieved successfully"
)
async def get_history(
    session: Session, paging: Paging, matching: RunFilter, workflow_id: str | None = None
) -> Page[RunSummary]:
    """A session's runs, the newest first."""
    return await page_of_runs(functools.partial(session.history, workflow_id), paging, matching)


@route(
    "GET /api/sessions/{sessionId}/workflows/{workflowId}/executions",
    Role.VIEWER,
    "Workflow executions retrieved",
)
async def list_workflow_runs(
    session: Session, workflow_id: str, paging: Paging, matching: RunFilter
) -> Page[RunSummary]:
    """A workflow's runs, the newest first."""
    return await get_history(session, paging, matching, session.workflow(workflow_id).workflow_id)


@route("GET /api/sessions/{sessionId}/approvals", Role.VIEWER, "Pending approvals retrieved")
async def list_session_approvals(
    session: Session, paging: Paging, execution_id: str | None = None
) -> Page[Approval]:
    """A session's open approvals, the oldest first: all, or those of a run and its children."""
    return await page_of_approvals(functools.partial(session.approvals, execution_id), paging)


@route("GET /api/approvals", Role.VIEWER, "Pending approvals retrieved", reach=Reach.HANDLER)
async def list_approvals(call: Call, paging: Paging) -> Page[Approval]:
    """The open approvals of all sessions, the oldest first."""
    lister = functools.partial(call.engine.approvals, sessions=call.caller.sessions)
    return await page_of_approvals(lister, paging)


@route("GET /api/approvals/count", Role.VIEWER, "Pending approvals counted", reach=Reach.HANDLER)
async def count_approvals(call: Call) -> int:
    """How many approvals are open."""
    return await call.engine.count_approvals(sessions=call.caller.sessions)


@route("GET /api/approvals/open/{approvalId}", Role.VIEWER, "Approval found", reach=Reach.HANDLER)
async def get_approval(call: Call, approval_id: str) -> Approval:
    """One open approval."""
    return Approval.of(await call.engine.approval(approval_id, sessions=call.caller.sessions))
