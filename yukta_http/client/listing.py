"""What the three lists of runs share."""

from typing import Any

import click

from yukta_http.client.commands import Callback, connect
from yukta_http.client.showing import show_list

_FILTERS = (
    click.option("--status", help="Only runs with this status."),
    click.option("--since", metavar="TIME", help="Only those that began since this ISO time."),
    click.option("--until", metavar="TIME", help="Only those that began until then."),
    click.option(
        "--limit",
        type=click.IntRange(0),
        default=100,
        metavar="N",
        help="0 is all.  [default: 100]",
    ),
)


def run_filters(callback: Callback) -> Callback:
    for option in reversed(_FILTERS):
        callback = option(callback)
    return callback


def list_runs(url: str, **query: Any) -> None:
    columns = "executionId", "sessionId", "workflowId", "status", "startTime", "endTime"
    show_list(connect().get_list(url, **query), *columns)
