"""`yukta session`: sessions, and the workflows and versions in them."""

import json
import sys
from typing import Any

import click

from yukta import cli
from yukta_http.client.commands import Callback, Group, connect, ids, json_object
from yukta_http.client.failures import Failed, fault_text
from yukta_http.client.flags import wants_json
from yukta_http.client.listing import list_runs, run_filters
from yukta_http.client.paths import path
from yukta_http.client.showing import show_done, show_json, show_list, show_record

_EDGE = "source", "sourcePort", "target"


@click.group("session", cls=Group)
def sessions() -> None:
    """Save, inspect and delete sessions and their workflows."""


@sessions.command("list")
def list_sessions() -> None:
    """List the ids of the sessions."""
    show_list(connect().get_list(path("sessions")))


@sessions.command()
def summaries() -> None:
    """List the sessions, with their names and sizes."""
    rows = connect().get_list(path("sessions", "summaries"))
    show_list(rows, "sessionId", "name", "workflowCount", "tags", "description")


@sessions.command("get")
@ids("session")
def get_session(session: str) -> None:
    """Show a session, with the ids of its workflows."""
    if session == "summaries":
        raise Failed("the API keeps this id for its list; `session config` shows such a session")
    show_record(connect().get(path("sessions", session)))


@sessions.command()
@ids("session")
def config(session: str) -> None:
    """Print a whole session, as JSON that `apply` takes."""
    whole = connect().get(path("sessions", session, "config"))
    if wants_json():
        show_json(whole)
    else:
        click.echo(cli.printable(json.dumps(whole, indent=2, ensure_ascii=False)))


@sessions.command()
@click.argument("draft", metavar="JSON|FILE", type=click.Path(readable=False))
def apply(draft: str) -> None:
    """Create a session, or replace it whole. The file - is stdin."""
    show_done(connect().post(path("drafts", "session", "save"), json_object(draft)))


@sessions.command()
@click.argument("draft", metavar="JSON|FILE", type=click.Path(readable=False))
@click.option("--session", metavar="ID", help="The session whose Python functions count.")
def validate(draft: str, session: str | None) -> int:
    """Check a session or one workflow, and save nothing."""
    given, api = json_object(draft), connect()
    if "workflows" in given or "sessionId" in given:
        given |= {} if session is None else {"sessionId": session}
        verdict = api.post(path("drafts", "session", "check"), given).data
    else:
        given["description"] = given.get("description") or "A draft"  # only the route needs one
        verdict = api.post(path("sessions", "validate"), given, sessionId=session).data
    for fault in verdict["problems"]:
        cli.report("error", fault_text(fault))
    for fault in verdict["warnings"]:
        cli.report("warning", fault_text(fault))
    if wants_json():
        show_json(verdict)
    elif verdict["valid"]:
        click.echo("valid")
    return 0 if verdict["valid"] else 1


def _deletion_options(callback: Callback) -> Callback:
    force = click.option("--force", is_flag=True, help="Cancel its unfinished runs.")
    return force(click.option("-y", "--yes", is_flag=True, help="Do not ask.")(callback))


def _delete(url: str, what: str, force: bool, yes: bool) -> None:
    api = connect()
    if not yes:
        api.get(url)  # so that nobody is asked about what is not there
        click.echo(cli.one_line(f"Delete {what}? [y/N] "), nl=False, err=True)
        if sys.stdin.buffer.readline().strip().lower() not in (b"y", b"yes"):
            raise Failed("nothing was deleted; -y deletes without asking")
    show_done(api.call("DELETE", url, force=force), f"Deleted {what}")


@sessions.command("delete")
@ids("session")
@_deletion_options
def delete_session(session: str, force: bool, yes: bool) -> None:
    """Delete a session. The history of its runs is kept."""
    _delete(path("sessions", session), f"session {session}", force, yes)


@sessions.group("workflow")
def workflows() -> None:
    """Inspect a session's workflows and their versions."""


def _workflow_path(session: str, workflow: str, *rest: str) -> str:
    return path("sessions", session, "workflows", workflow, *rest)


@workflows.command("list")
@ids("session")
def list_workflows(session: str) -> None:
    """List a session's workflows, each with the status of its newest run."""
    rows = connect().get(path("sessions", session, "workflows"))
    show_list(rows, "workflowId", "nodeCount", "edgeCount", "status", "description")


@workflows.command("get")
@ids("session", "workflow")
def get_workflow(session: str, workflow: str) -> None:
    """Show a workflow's nodes and edges."""
    saved = connect().get(_workflow_path(session, workflow))
    show_record(saved, nodes=("nodeId", "type", "config"), edges=_EDGE)


@workflows.command()
@ids("session", "workflow")
def graph(session: str, workflow: str) -> None:
    """Show a workflow's order, ports and resolved edges."""
    drawn = connect().get(_workflow_path(session, workflow, "graph"))
    show_record(drawn, nodes=("nodeId", "type", "category", "outputPorts"), edges=_EDGE)


@workflows.command()
@ids("session", "workflow")
@run_filters
def executions(session: str, workflow: str, **filters: Any) -> None:
    """List a workflow's runs, the newest first."""
    list_runs(_workflow_path(session, workflow, "executions"), **filters)


@workflows.command()
@ids("session", "workflow")
def versions(session: str, workflow: str) -> None:
    """List a workflow's versions, the newest first."""
    show_list(connect().get(_workflow_path(session, workflow, "versions")), "id", "savedAt", "note")


@workflows.command("delete")
@ids("session", "workflow")
@_deletion_options
def delete_workflow(session: str, workflow: str, force: bool, yes: bool) -> None:
    """Delete a workflow. The history of its runs is kept."""
    what = f"workflow {workflow} of session {session}"
    _delete(_workflow_path(session, workflow), what, force, yes)


@workflows.command()
@ids("session", "workflow")
@click.option("--from", "older", metavar="VERSION", required=True, help="The older version.")
@click.option("--to", metavar="VERSION", help="The newer one.  [default: the current one]")
def diff(session: str, workflow: str, older: str, to: str | None) -> None:
    """Show what changed between two versions."""
    url = _workflow_path(session, workflow, "versions", "diff")
    show_record(connect().get(url, **{"from": older, "to": to}))


@workflows.command()
@ids("session", "workflow", "version")
def rollback(session: str, workflow: str, version: str) -> None:
    """Save an old version as the newest. Live runs keep their graphs."""
    reply = connect().post(_workflow_path(session, workflow, "rollback"), version=version)
    show_done(reply, "Rolled back")


@workflows.command()
@ids("session", "workflow", "version")
@click.option("--text", required=True, help="The note. An empty one clears it.")
def note(session: str, workflow: str, version: str, text: str) -> None:
    """Put a note on a version."""
    url = _workflow_path(session, workflow, "versions", "note")
    show_done(connect().post(url, {"version": version, "note": text}))
