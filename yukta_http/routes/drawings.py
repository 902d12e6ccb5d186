"""Workflows, runs and drafts with their graphs laid out, and checking and saving drafts."""

from typing import Any

from yukta import Execution, Session
from yukta.plugin import Json
from yukta_http.access import Role
from yukta_http.call import Call
from yukta_http.drawing import draw
from yukta_http.envelope import MOST_ERRORS, FieldError
from yukta_http.masking import masked, secret_fields
from yukta_http.records.definitions import Validation, Version
from yukta_http.records.drawings import CheckedDraft, Drawing, DrawnRun, DrawnWorkflow
from yukta_http.routes.sessions import verdict_on
from yukta_http.routing import Routes

route = Routes("Drawings and drafts", "/api")


def _drawn(call: Call, session_id: str, workflow: Json) -> tuple[Json, Drawing]:
    drawing = draw(call.engine, workflow, call.engine.layout(workflow, session_id))
    if call.caller.role < Role.ADMIN:
        fields = secret_fields(call.engine)
        nodes = [
            node | {"config": masked(node.get("config", {}), fields.get(node["type"], ()))}
            for node in workflow["nodes"]
        ]
        workflow = workflow | {"nodes": nodes}
    return workflow, drawing


@route("GET /sessions/{sessionId}/workflows/{workflowId}/drawing", Role.VIEWER, "Workflow drawn")
async def draw_workflow(
    call: Call, session: Session, workflow_id: str, version: str | None = None
) -> DrawnWorkflow:
    """The newest version or another, laid out. Below ADMIN, credentials are masked."""
    version = version or (await session.versions(workflow_id))[0].id
    workflow = session.workflow(workflow_id, version).to_json()
    return DrawnWorkflow(version, *_drawn(call, session.id, workflow))


@route("GET /executions/{executionId}/drawing", Role.VIEWER, "Execution drawn")
async def draw_run(call: Call, run: Execution) -> DrawnRun:
    """A run's payload, and the graph that it began with. Below ADMIN, credentials are masked."""
    return DrawnRun(run.payload, *_drawn(call, run.session_id, run.definition))


@route("POST /drafts/check", Role.ADMIN, "Draft checked")
async def check_draft(call: Call, body: dict[str, Any], session_id: str = "") -> CheckedDraft:
    """Lay out a workflow as files have it, however unfinished, and list its problems."""
    layout = call.engine.layout(body, session_id)
    problems, warnings = (
        [FieldError.of_problem(each) for each in layout.problems if each.warning is is_warning]
        for is_warning in (False, True)
    )
    was_read = layout.order or layout.edges or body.get("nodes") == []
    drawing = draw(call.engine, body, layout) if was_read else None
    return CheckedDraft(problems[:MOST_ERRORS], warnings[:MOST_ERRORS], drawing)


@route("POST /drafts/save", Role.ADMIN, "Workflow saved")
async def save_draft(
    call: Call, body: dict[str, Any], session_id: str, replacing: str | None = None
) -> Version:
    """Add one workflow, or update it from the version `replacing`, which must be the newest."""
    return Version.of(await call.engine.save(session_id, body, replacing=replacing))


@route("POST /drafts/session/check", Role.ADMIN, "Session validated")
async def check_session_draft(call: Call, body: dict[str, Any]) -> Validation:
    """List the problems of a whole session as files have it, and save nothing."""
    return verdict_on(await call.engine.validate(body), {})


@route("POST /drafts/session/save", Role.ADMIN, "Configuration applied successfully")
async def save_session_draft(call: Call, body: dict[str, Any]) -> None:
    """Create or replace a session as files have it, where names and descriptions are optional."""
    await call.engine.load(body)
