"""The saved versions of a workflow."""

from typing import Annotated

from yukta import Session
from yukta_http.access import Role
from yukta_http.binding import Named
from yukta_http.envelope import Refusal
from yukta_http.records.definitions import Diff, Noted, RolledBack, Version
from yukta_http.records.requests import NoteRequest
from yukta_http.routing import Routes

route = Routes("Versions", "/api/sessions/{sessionId}/workflows/{workflowId}")


@route("GET /versions", Role.VIEWER, "Workflow versions retrieved")
async def list_versions(session: Session, workflow_id: str) -> list[Version]:
    """The newest 20 saves that changed the workflow, the newest first."""
    return [Version.of(each) for each in await session.versions(workflow_id)]


@route("GET /versions/diff", Role.VIEWER, "Workflow versions compared")
async def compare_versions(
    session: Session, workflow_id: str, older: Annotated[str, Named("from")], to: str | None = None
) -> Diff:
    """What changed between two versions. Without `to`, up to the current one."""
    return Diff.of(await session.diff(workflow_id, older, to))


@route("POST /rollback", Role.ADMIN, "Workflow rolled back to version {version}")
async def roll_back(session: Session, workflow_id: str, version: str) -> RolledBack:
    """Save an old version as the newest. Live runs keep their graphs."""
    await session.rollback(workflow_id, version)
    return RolledBack(workflow_id, version)


@route("POST /versions/note", Role.ADMIN, "Version note saved")
async def note_version(
    session: Session, workflow_id: str, body: NoteRequest | None, version: str = "", note: str = ""
) -> Noted:
    """Put a note on a version, from the query or the body. A blank one clears it."""
    if body is not None:
        version, note = body.version, body.note or ""
    if not version:
        raise Refusal(400, "The query parameter 'version' is required")
    await session.note(workflow_id, version, note)
    return Noted(workflow_id, version, note.strip())
