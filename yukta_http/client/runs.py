"""`yukta workflow`: starting, reading and steering runs."""

import json
from typing import Any

import click

from yukta import cli
from yukta_http.client.commands import Group, connect, ids, payload_of, payload_options
from yukta_http.client.flags import header_value, wants_json
from yukta_http.client.following import follow_results, stream_of_run
from yukta_http.client.listing import list_runs, run_filters
from yukta_http.client.nodes import nodes
from yukta_http.client.paths import path
from yukta_http.client.showing import show_done, show_json, show_record

_mode = click.option(
    "--mode",
    type=click.Choice(["DRAIN", "CANCEL", "KILL"], case_sensitive=False),
    metavar="DRAIN|CANCEL|KILL",
    help="DRAIN lets the messages under way finish.  [default: DRAIN]",
)
_reason = click.option("--reason", help="Why, for the audit.")


@click.group("workflow", cls=Group)
def runs() -> None:
    """Start, follow and steer runs."""


runs.add_command(nodes)


@runs.command()
@ids("session", "workflow")
@payload_options
@click.option("--idempotency-key", metavar="KEY", help="The same key gives the same run.")
@click.option("--wait", is_flag=True, help="Print the results, and fail if the run does.")
def start(
    session: str,
    workflow: str,
    payload: str | None,
    payload_file: str | None,
    idempotency_key: str | None,
    wait: bool,
) -> None:
    """Start a run."""
    body = {"sessionId": session, "workflowId": workflow}
    key = None if idempotency_key is None else header_value(idempotency_key, "--idempotency-key")
    api, given = connect(), payload_of(payload, payload_file)
    reply = api.call("POST", path("workflow", "start"), body | {"payload": given}, key=key)
    if not wait:
        return show_done(reply)
    execution = reply.data["executionId"]
    click.echo(cli.one_line(f"Started {execution}"), err=True)
    return follow_results(api, session, execution, as_summary=wants_json())


@runs.command("stop")
@ids("session", "workflow")
@_mode
@_reason
def stop_workflow(session: str, workflow: str, **query: str | None) -> None:
    """Stop every unfinished run of a workflow."""
    show_done(connect().post(path("workflow", session, workflow, "stop"), **query))


@runs.command()
@ids("session")
@run_filters
def history(session: str, **filters: Any) -> None:
    """List a session's runs, the newest first."""
    list_runs(path("workflow", session, "history"), **filters)


@runs.command()
@ids("session", "execution")
def pause(session: str, execution: str) -> None:
    """Let no message into any node of a run, and hold its clocks."""
    show_done(connect().steer(session, execution, "pause"))


@runs.command()
@ids("session", "execution")
def resume(session: str, execution: str) -> None:
    """Undo the pause of a run."""
    show_done(connect().steer(session, execution, "resume"))


@runs.command()
@ids("session", "execution")
def status(session: str, execution: str) -> None:
    """Show a run's status, and that of each node."""
    columns = "nodeId", "module", "status", "received", "startTime", "endTime", "gate"
    show_record(connect().progress(execution, session), tasks=columns)


@runs.command("status-stream")
@ids("session", "execution")
@click.option("--include-history", is_flag=True, help="Begin with the changes so far.")
def status_stream(session: str, execution: str, include_history: bool) -> None:
    """Print each change of a run's status, until it has ended."""
    api, shown = connect(), dict[str | None, str]()
    api.progress(execution, session)
    url = path("executions", execution, "status", "stream")
    for data in stream_of_run(api, execution, url, includeHistory=include_history):
        progress = json.loads(data)
        if wants_json():
            show_json(progress)
            continue
        now: dict[str | None, str] = {task["nodeId"]: task["status"] for task in progress["tasks"]}
        details = (progress["status"], progress["controlState"], progress["error"])
        now[None] = ": ".join(filter(None, details))
        for node, status in now.items():
            if shown.get(node) != status:
                click.echo(cli.one_line(f"run {status}" if node is None else f"  {node} {status}"))
        shown = now


@runs.group()
def executions() -> None:
    """Find runs, and stop or repeat one by its id alone."""


@executions.command("stop")
@ids("execution")
@_mode
@_reason
def stop_run(execution: str, **query: str | None) -> None:
    """Stop a run."""
    show_done(connect().steer(None, execution, "stop", **query))


@executions.command()
@ids("execution")
@click.argument("node", required=False)
def restart(execution: str, node: str | None) -> None:
    """Make a new run on the same payload: whole, or from NODE on."""
    show_done(connect().steer(None, execution, "restart", *([] if node is None else [node])))


@executions.command()
@ids("execution")
def recover(execution: str) -> None:
    """Make a new run that takes up the work of an ABORTED one."""
    show_done(connect().steer(None, execution, "recover"))


@executions.command(context_settings={"ignore_unknown_options": True})  # such as -5
@ids("execution")
@click.argument("priority", type=int)
def priority(execution: str, priority: int) -> None:
    """Move a queued run. Higher runs first."""
    show_done(connect().steer(None, execution, "priority", priority=priority))


@executions.command()
@click.option("--session", metavar="ID", help="Only this session's runs.")
@click.option("--workflow", metavar="ID", help="Only this workflow's.")
@run_filters
def search(session: str | None, workflow: str | None, **filters: Any) -> None:
    """List the runs of all sessions, the newest first."""
    list_runs(path("executions"), sessionId=session, workflowId=workflow, **filters)
