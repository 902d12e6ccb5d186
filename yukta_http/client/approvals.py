"""`yukta approvals`."""

from typing import TYPE_CHECKING, Any

import click

from yukta_http.client.commands import Group, connect, ids
from yukta_http.client.failures import Exit, Failed
from yukta_http.client.paths import path
from yukta_http.client.showing import show_done, show_list, show_record

if TYPE_CHECKING:
    from yukta_http.client.api import Api

_session = click.option("--session", metavar="ID", help="Look only in this session.")


@click.group(cls=Group)
def approvals() -> None:
    """List and answer the approvals that runs wait for."""


def _find(api: "Api", session: str | None, approval: str) -> dict[str, Any]:
    wait: dict[str, Any] = api.get(path("approvals", "open", approval))
    if session not in (None, wait["sessionId"]):
        raise Failed(f"Session {session} has no approval {approval}", Exit.NOT_FOUND)
    return wait


@approvals.command("list")
@_session
def list_approvals(session: str | None) -> None:
    """List the open approvals, the oldest first."""
    columns = "approvalId", "sessionId", "executionId", "nodeId", "name", "since", "payload"
    url = path("approvals") if session is None else path("sessions", session, "approvals")
    show_list(connect().get_list(url), *columns)


@approvals.command()
@ids("approval")
@_session
def get(approval: str, session: str | None) -> None:
    """Show an open approval, with its whole payload."""
    show_record(_find(connect(), session, approval))


@approvals.command()
@ids("approval", "decision")
@click.option("--data", metavar="TEXT", help="What later nodes read as signal.data.")
@_session
def answer(approval: str, decision: str, data: str | None, session: str | None) -> None:
    """Answer an approval with approve, reject, or a decision that it lists."""
    wait = _find(api := connect(), session, approval)
    url = path("executions", wait["executionId"], "nodes", wait["nodeId"], "signal")
    show_done(api.post(url, name=wait["name"], decision=decision, data=data, approvalId=approval))
