"""Commands about the server itself: its version, node types, limits, supervisors and workers."""

from importlib import metadata

import click

from yukta_http.client.commands import Command, Group, connect, ids
from yukta_http.client.paths import path
from yukta_http.client.showing import show_list, show_record


@click.command(cls=Command)
@click.option("--server", is_flag=True, help="Ask the server for its version too. Needs ADMIN.")
def version(server: bool) -> None:
    """Show this client's version."""
    versions = {"version": metadata.version("yukta")}
    if server:
        versions["serverVersion"] = connect().get_bare("/actuator/info", "build")["build"][
            "version"
        ]
    show_record(versions)


@click.command(cls=Command)
def workers() -> None:
    """List the remote workers."""
    columns = "workerId", "pools", "pluginTypes", "usedSlots", "capacity", "draining", "leaseUntil"
    show_list(connect().get(path("workers")), *columns)


@click.command(cls=Command)
def supervisors() -> None:
    """List the supervisors and control planes, in the order in which they review."""
    counts = "applied", "rejected", "recorded", "rateLimited"
    show_list(connect().get(path("supervisors")), "id", "kind", "order", "dryRun", *counts)


@click.group(cls=Group)
def plugin() -> None:
    """Look up the server's node types."""


@plugin.command("list")
def list_types() -> None:
    """List the node types."""
    show_list(connect().get(path("plugins")), "type", "category")


@plugin.command("get")
@ids("type")
def get_type(type: str) -> None:
    """Show a node type, with the keys of its config."""
    columns = "name", "type", "required", "defaultValue", "description"
    show_record(connect().get(path("plugins", type)), configSchema=columns)


@click.group(cls=Group)
def scheduler() -> None:
    """Read and change the caps on runs at once."""


@scheduler.command()
def limits() -> None:
    """Show the caps, and how many runs are running and queued."""
    show_record(connect().get(path("scheduler", "limits")))


@scheduler.command("set")
@click.option("--max-concurrent", type=click.IntRange(0), metavar="N", help="On the server.")
@click.option("--max-per-workflow", type=click.IntRange(0), metavar="N", help="Of one workflow.")
@click.option("--max-per-session", type=click.IntRange(0), metavar="N", help="Of one session.")
def set_limits(
    max_concurrent: int | None, max_per_workflow: int | None, max_per_session: int | None
) -> None:
    """Change the caps. 0 is none, and one that is left out stays."""
    if max_concurrent is max_per_workflow is max_per_session is None:
        raise click.UsageError("give --max-concurrent, --max-per-workflow or --max-per-session")
    api, url = connect(), path("scheduler", "limits")
    caps = {"maxConcurrent": max_concurrent, "maxPerWorkflow": max_per_workflow}
    if None in caps.values():  # the route requires both
        present = api.get(url)
        caps = {key: present[key] if cap is None else cap for key, cap in caps.items()}
    show_record(api.post(url, maxPerSession=max_per_session, **caps).data)
