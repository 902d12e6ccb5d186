"""`yukta controlbus`: live nodes, the audit, and the feed of events."""

import contextlib
import json
from typing import Any

import click

from yukta import cli
from yukta_http.client.commands import Group, connect, ids, json_object
from yukta_http.client.flags import wants_json
from yukta_http.client.following import require_success
from yukta_http.client.paths import path
from yukta_http.client.showing import show_json, show_list, show_record

_RUN_STATUS, _LOG_LINE = "WorkflowStatusChanged", "LogLine"
_TYPES = ("NodeStatusChanged", _RUN_STATUS, "ControlOutcome", _LOG_LINE)
_UNFINISHED = ("PENDING", "QUEUED", "RUNNING")
_DETAILS = ("nodeId", "status", "command", "actor", "reason", "line")

_session = click.option("--session", metavar="ID", help="Only in this session.")
_execution = click.option("--execution", metavar="ID", help="Only this run's.")


@click.group(cls=Group)
def controlbus() -> None:
    """Watch events, read the audit, and talk to live nodes."""


@controlbus.command()
@ids("workflow")
@_session
def nodes(workflow: str, session: str | None) -> None:
    """List a workflow's nodes that are at work."""
    show_list(connect().get(path("control", "workflows", workflow, "nodes"), sessionId=session))


@controlbus.command("all-nodes")
@_session
def all_nodes(session: str | None) -> None:
    """List all nodes that are at work."""
    show_list(connect().get(path("control", "nodes"), sessionId=session))


@controlbus.command()
@ids("workflow", "node")
@_session
def heartbeat(workflow: str, node: str, session: str | None) -> None:
    """Show a live node's last sign of life."""
    url = path("control", "workflows", workflow, "nodes", node, "heartbeat")
    show_record(connect().get(url, sessionId=session))


@controlbus.command("command")
@ids("workflow", "node")
@click.argument("command", metavar="JSON|FILE", type=click.Path(readable=False))
@_session
def command_node(workflow: str, node: str, command: str, session: str | None) -> None:
    """Pass a command to a live node, and show its answer."""
    url = path("control", "workflows", workflow, "nodes", node, "command")
    show_record(connect().post(url, json_object(command), sessionId=session).data)


@controlbus.command()
@click.option("--limit", type=click.IntRange(1), metavar="N", help="At most 500.  [default: 100]")
@_execution
def audit(limit: int | None, execution: str | None) -> None:
    """List the commands that were applied or refused, the newest first."""
    entries = connect().get(path("control", "audit"), limit=limit, executionId=execution)
    show_list(entries, "time", "command", "executionId", "nodeId", "actor", "applied", "reason")


@controlbus.command()
@_execution
@click.option("--type", "kind", type=click.Choice(_TYPES), help="Only events of this type.")
@click.option("--until-done", is_flag=True, help="End with the --execution, and fail if it does.")
@click.option("--no-logs", is_flag=True, help="Leave out log lines.")
@click.option("--quiet", is_flag=True, help="Only the statuses of runs, warnings and errors.")
def watch(
    execution: str | None, kind: str | None, until_done: bool, no_logs: bool, quiet: bool
) -> None:
    """Print what happens from now on."""
    if until_done and execution is None:
        raise click.UsageError("--until-done needs --execution")
    api = connect()
    from yukta_http.client.streams import Stream  # which imports httpx

    def is_over() -> bool:
        # Asked even without --until-done, or a mistyped id would be watched for ever.
        ended = execution is not None and api.progress(execution)["status"] not in _UNFINISHED
        return ended and until_done

    def on_open() -> bool:
        if not quiet:
            click.echo(f"Watching {api.connection.url}", err=True)
        return is_over()

    url, asked_for = path("events", "stream"), None if until_done else kind
    stream = Stream(api, url, executionId=execution, type=asked_for)
    with contextlib.closing(stream.of_feed(on_open)) as feed:
        for event in () if is_over() else map(json.loads, feed):
            type = event["type"]
            is_routine = type != _RUN_STATUS and event["severity"] == "INFO"
            is_left_out = (no_logs and type == _LOG_LINE) or (quiet and is_routine)
            if kind in (None, type) and not is_left_out:
                _show(event)
            if until_done and type == _RUN_STATUS and event["event"]["status"] not in _UNFINISHED:
                break
    require_success(api.progress(str(execution)))


def _show(event: dict[str, Any]) -> None:
    if wants_json():
        return show_json(event)
    facts = event["event"]
    head = facts["timestamp"], f"{event['severity']:5}", event["type"], facts["executionId"]
    details = (facts[key] for key in _DETAILS if facts.get(key))
    return click.echo(cli.hanging(" ".join(map(str, (*head, *details)))))
