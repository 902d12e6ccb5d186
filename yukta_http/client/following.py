"""`yukta logs` and `yukta result`: what a run writes."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click
import msgspec

from yukta import cli
from yukta_http.client.commands import Command, connect, ids
from yukta_http.client.failures import Failed
from yukta_http.client.flags import wants_json
from yukta_http.client.paths import path
from yukta_http.client.showing import show_json

if TYPE_CHECKING:
    from yukta_http.client.api import Api

_SHORT_PAGE = 1 << 20  # a full one has about 8 MiB
_ENTRY = "{timestamp} {level:5} {pluginId} {stream} {message}"
_CUT = "a cap on the server has removed some of the results"


def stream_of_run(api: "Api", execution: str, url: str, **query: object) -> Iterator[str]:
    from yukta_http.client.streams import Stream  # which imports httpx

    return Stream(api, url, **query).of_run(execution)


def _print(line: str) -> None:
    sys.stdout.write(f"{line}\n")  # the stream flushes it


@click.command(cls=Command)
@ids("session", "execution")
@click.option("--entries", is_flag=True, help="Records, with each line's level, node and stream.")
@click.option("--node", metavar="ID", help="Only this node's lines.")
def logs(session: str, execution: str, entries: bool, node: str | None) -> None:
    """Print a run's log, and follow it until the run is over."""
    url = path("sessions", session, "executions", execution, "logs") + "/entries" * entries
    as_json = wants_json()
    for data in stream_of_run(connect(), execution, url, nodeId=node):
        line: Any = msgspec.json.decode(data) if entries else data
        if as_json:
            _print(cli.json_text(line))
        else:
            _print(cli.hanging(_ENTRY.format_map(line) if entries else data))


@click.command(cls=Command)
@ids("session", "execution")
@click.option("--node", metavar="ID", help="Only this terminal's results.")
@click.option("--follow", is_flag=True, help="Wait for all of them, and fail if the run does.")
def result(session: str, execution: str, node: str | None, follow: bool) -> None:
    """Print a run's results so far."""
    if follow:
        return follow_results(connect(), session, execution, node)
    results = _results_so_far(connect(), _results_path(session, execution), node)
    if wants_json():
        show_json(results)
    else:
        lines = (_line(event, node) for event in results["events"] if event["kind"] == "RESULT")
        click.echo("".join(f"{line}\n" for line in lines), nl=False)
        if results["status"] != "SUCCESS":
            state = f"ended {results['status']}" if results["status"] else "has not ended"
            cli.report("warning", f"the run {state}")
    if results["truncated"]:
        raise Failed(_CUT)
    return None


def _results_path(session: str, execution: str) -> str:
    return path("sessions", session, "executions", execution, "results")


def _results_so_far(api: "Api", url: str, node: str | None) -> dict[str, Any]:
    events: list[Any] = []
    cursor, truncated = 0, False
    while True:
        page = api.get_bare(url, "events", nodeId=node, afterCursor=cursor)
        events += page["events"]
        cursor, truncated = page["nextCursor"], truncated or page["truncated"]
        # A short page has caught up. An empty one might never come while the run produces more.
        if page["complete"] or len(msgspec.json.encode(page["events"])) < _SHORT_PAGE:
            return page | {"events": events, "truncated": truncated}


def follow_results(
    api: "Api", session: str, execution: str, node: str | None = None, as_summary: bool = False
) -> None:
    """Print them as they come, or as one summary at the end. Fails unless the run succeeds."""
    results: dict[str, list[Any]] = {}
    truncated, as_json = False, wants_json()
    for data in stream_of_run(api, execution, _results_path(session, execution), nodeId=node):
        event = msgspec.json.decode(data)
        truncated, is_result = truncated or event["truncated"], event["kind"] == "RESULT"
        if as_summary:
            if event["nodeId"] is not None:
                results.setdefault(event["nodeId"], []).extend([event["payload"]] * is_result)
        elif as_json:
            _print(cli.json_text(event))
        elif is_result:
            _print(_line(event, node))
    run = api.progress(execution)
    if as_summary:
        ending = {key: run[key] for key in ("executionId", "status", "error")}
        show_json(ending | {"results": results, "truncated": truncated})
    require_success(run)
    if truncated:
        raise Failed(_CUT)


def require_success(run: dict[str, Any]) -> None:
    if run["status"] != "SUCCESS":
        cause = f": {run['error']}" if run["error"] else ""
        raise Failed(f"Execution {run['executionId']} ended {run['status']}{cause}")


def _line(event: dict[str, Any], only: str | None) -> str:
    label = "" if only else f"{cli.one_line(event['nodeId'])}: "
    return label + cli.json_text(event["payload"])
