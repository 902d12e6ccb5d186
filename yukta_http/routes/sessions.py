"""Sessions and their workflows."""

from collections.abc import Iterable

import msgspec

from yukta import Problem, Session
from yukta_http.access import Role
from yukta_http.call import Call
from yukta_http.envelope import MOST_ERRORS, FieldError, problem_text
from yukta_http.masking import masked, secret_fields
from yukta_http.paging import Paging, page_of_sessions
from yukta_http.records import definitions as shown
from yukta_http.records.requests import SessionRequest, WorkflowRequest
from yukta_http.routing import Page, Reach, Routes

route = Routes("Sessions", "/api/sessions")
_WORKFLOW = "/{sessionId}/workflows/{workflowId}"


@route("POST", Role.ADMIN, "Configuration applied successfully")
async def save_session(call: Call, body: SessionRequest) -> None:
    """Create a session, or replace it whole."""
    await call.engine.load(msgspec.to_builtins(body))


@route("GET", Role.VIEWER, "Sessions retrieved successfully", reach=Reach.HANDLER)
async def list_sessions(call: Call, paging: Paging) -> Page[str]:
    """The ids of the sessions, sorted."""
    return await page_of_sessions(call, paging, lambda session: session.id)


@route("GET /summaries", Role.VIEWER, "Session summaries retrieved", reach=Reach.HANDLER)
async def list_session_summaries(
    call: Call, paging: Paging, text: str | None = None
) -> Page[shown.SessionSummary]:
    """A row for each session, or for those with `text` in their id, name or a workflow's id."""

    def summary(session: Session) -> shown.SessionSummary:
        return shown.SessionSummary(*_facts(session), len(session.workflow_ids))

    return await page_of_sessions(call, paging, summary, text)


@route("GET /{sessionId}", Role.VIEWER, "Session details retrieved")
async def get_session(session: Session) -> shown.SessionDetails:
    """A session, with the names of its tags and the ids of its workflows."""
    return shown.SessionDetails(*_facts(session), session.workflow_ids)


def _facts(
    session: Session,
) -> tuple[str, str | None, str | None, str | None, str | None, list[str]]:
    of = session.definition
    return of.session_id, of.name, of.description, of.initiator, of.project_path, list(of.tags)


@route("GET /{sessionId}/config", Role.VIEWER, "Session configuration retrieved")
async def get_session_config(call: Call, session: Session) -> shown.SessionConfig:
    """A whole session, in the shape in which it is saved. Below ADMIN, credentials are masked."""
    config = shown.SessionConfig.of(session.definition)
    _mask(call, config.workflows.values())
    return config


def _mask(call: Call, workflows: Iterable[shown.Workflow]) -> None:
    if call.caller.role < Role.ADMIN:
        fields = secret_fields(call.engine)
        for node in (node for workflow in workflows for node in workflow.nodes):
            node.config = masked(node.config, fields.get(node.type, ()))


@route("DELETE /{sessionId}", Role.ADMIN, status=204)
async def delete_session(call: Call, session: Session, force: bool = False) -> None:
    """Remove a session, and keep its history. `force` cancels its unfinished runs."""
    await session.delete(force=force, by=call.actor)


@route("GET /{sessionId}/workflows", Role.VIEWER, "Workflow summaries retrieved")
async def list_workflows(session: Session) -> list[shown.WorkflowSummary]:
    """A row for each workflow, with the status of its newest run."""
    return [
        shown.WorkflowSummary(
            id,
            each.description,
            len(each.nodes),
            len(each.edges),
            newest[0].status if (newest := await session.history(id, limit=1)) else None,
        )
        for id, each in session.definition.workflows.items()
    ]


@route(f"GET {_WORKFLOW}", Role.VIEWER, "Workflow retrieved")
async def get_workflow(call: Call, session: Session, workflow_id: str) -> shown.Workflow:
    """One workflow. Below ADMIN, credentials are masked."""
    workflow = shown.Workflow.of(session.workflow(workflow_id))
    _mask(call, [workflow])
    return workflow


@route(f"DELETE {_WORKFLOW}", Role.ADMIN, status=204)
async def delete_workflow(
    call: Call, session: Session, workflow_id: str, force: bool = False
) -> None:
    """Remove a workflow, and keep its history. `force` cancels its unfinished runs."""
    await session.delete_workflow(workflow_id, force=force, by=call.actor)


@route(f"GET {_WORKFLOW}/graph", Role.VIEWER, "Workflow graph retrieved")
async def get_graph(call: Call, session: Session, workflow_id: str) -> shown.Graph:
    """What it takes to draw a workflow."""
    workflow, layout = session.workflow(workflow_id), session.layout(workflow_id)
    types = {each.type: each for each in call.engine.catalogue()}
    nodes = [
        shown.GraphNode(
            node.node_id,
            node.type,
            known.role if (known := types.get(layout.types.get(node.node_id, ""))) else None,
            known.description if known else None,
            list(layout.ports.get(node.node_id, ())),
            node.group,
            node.color,
        )
        for node in workflow.nodes
    ]
    edges = [shown.Edge(*edge) for edge in layout.edges]
    return shown.Graph(workflow_id, workflow.description, nodes, edges, layout.order)


@route("POST /validate", Role.ADMIN, "Workflow validated")
async def validate_workflow(
    call: Call, body: WorkflowRequest, session_id: str = ""
) -> shown.Validation:
    """Check a draft without saving it. With `sessionId`, that session's functions count."""
    layout = call.engine.layout(msgspec.to_builtins(body), session_id)
    return verdict_on(layout.problems, {id: list(ports) for id, ports in layout.ports.items()})


def verdict_on(problems: list[Problem], ports: dict[str, list[str]]) -> shown.Validation:
    faults = [each for each in problems if not each.warning]
    return shown.Validation(
        not faults,
        problem_text(faults[0]) if faults else None,
        ports,
        [FieldError.of_problem(each) for each in faults[:MOST_ERRORS]],
        [FieldError.of_problem(each) for each in problems if each.warning][:MOST_ERRORS],
    )
