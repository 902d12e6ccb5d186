"""Sessions, their workflows and the versions of those."""

import contextlib
from typing import Annotated

import msgspec
import trio

from yukta import NotFound, Session
from yukta.plugin import Json, parse_json
from yukta_http.access import Role
from yukta_http.bodies import checked
from yukta_http.call import Call
from yukta_http.envelope import Refusal
from yukta_http.mcp.reading import session_guide
from yukta_http.mcp.tool import Cursor, Tools, about
from yukta_http.paging import Paging
from yukta_http.records import definitions as shown
from yukta_http.records.requests import SessionFile, at_most
from yukta_http.routes import drawings, sessions, versions

tool = Tools()
Force = Annotated[bool, about("Cancel its unfinished runs, which otherwise forbid it")]
VersionId = Annotated[str, about("An id from list_workflow_versions")]


@tool(Role.VIEWER, open_to_all=True)
async def list_sessions(call: Call, cursor: Cursor | None = None) -> Json:
    """List the sessions. A session is a named group of workflows."""
    page = await sessions.list_session_summaries(call, Paging(cursor=cursor))
    rows = [{"sessionId": s.session_id, "workflowCount": s.workflow_count} for s in page.items]
    return {"sessions": rows, "nextCursor": page.next_cursor}


@tool(Role.VIEWER)
async def get_session_details(session: Session) -> shown.SessionDetails:
    """Describe a session, with the ids of its workflows."""
    return await sessions.get_session(session)


@tool(Role.ADMIN, destroys=True)
async def create_session(
    call: Call,
    config: SessionFile | None = None,
    session_config_json: Annotated[str, about("Instead of config: the same, as text")] = "",
) -> Json:
    """Create a session, or replace it whole. Read get_session_creation_instructions first."""
    if (config is None) == (not session_config_json):
        raise Refusal(400, "Give the session as either config or sessionConfigJson")
    body: SessionFile = config or checked(
        parse_json(session_config_json.encode(), "sessionConfigJson is not valid JSON"),
        SessionFile,
    )
    await drawings.save_session_draft(call, msgspec.to_builtins(body))
    session = await call.engine.session(body.session_id)
    warnings = list[str]()
    for id in body.workflows:
        await trio.lowlevel.checkpoint()
        with contextlib.suppress(NotFound):  # someone has replaced it already
            warnings += (str(each) for each in session.layout(id).problems if each.warning)
    return {
        "sessionId": session.id,
        "createdWorkflows": list(body.workflows),
        "warnings": warnings,
        "success": True,
    }


@tool(Role.VIEWER, open_to_all=True)
async def get_session_creation_instructions(call: Call) -> Json:
    """Explain how to write a session, with an example and this server's node types."""
    return {"guide": session_guide(call)}


@tool(Role.ADMIN, destroys=True)
async def delete_session(call: Call, session: Session, force: Force = False) -> Json:
    """Remove a session with its workflows. The history of its runs stays."""
    await sessions.delete_session(call, session, force)
    return {"sessionId": session.id, "deleted": True}


@tool(Role.VIEWER)
async def get_workflow_details(call: Call, session: Session, workflow_id: str) -> shown.Workflow:
    """Give a workflow's nodes and edges. Below ADMIN, credentials are masked."""
    return await sessions.get_workflow(call, session, workflow_id)


@tool(Role.ADMIN, destroys=True)
async def delete_workflow(
    call: Call, session: Session, workflow_id: str, force: Force = False
) -> Json:
    """Remove a workflow from its session. The history of its runs stays."""
    await sessions.delete_workflow(call, session, workflow_id, force)
    return {"sessionId": session.id, "workflowId": workflow_id, "deleted": True}


@tool(Role.VIEWER)
async def list_workflow_versions(session: Session, workflow_id: str) -> Json:
    """List the saves that changed a workflow, the newest first."""
    found = await versions.list_versions(session, workflow_id)
    return {"sessionId": session.id, "workflowId": workflow_id, "versions": found}


@tool(Role.VIEWER)
async def diff_workflow_versions(
    session: Session,
    workflow_id: str,
    older_version: VersionId,
    newer_version: VersionId | None = None,
) -> shown.Diff:
    """Say what changed between two versions. Without newerVersion, up to the current one."""
    return await versions.compare_versions(session, workflow_id, older_version, newer_version)


@tool(Role.OPERATOR)
async def rollback_workflow(
    session: Session, workflow_id: str, version: VersionId
) -> shown.RolledBack:
    """Save an old version as the newest. Unfinished runs keep their graphs."""
    return await versions.roll_back(session, workflow_id, version)


@tool(Role.OPERATOR)
async def note_workflow_version(
    session: Session,
    workflow_id: str,
    version: VersionId,
    note: Annotated[str, at_most(1000, "Note")] = "",
) -> shown.Noted:
    """Put a note on a version. A blank one clears it."""
    return await versions.note_version(session, workflow_id, None, version, note)
