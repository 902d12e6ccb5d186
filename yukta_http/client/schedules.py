"""`yukta schedule`."""

import click

from yukta_http.client.commands import Group, connect, ids, payload_of, payload_options
from yukta_http.client.flags import Duration
from yukta_http.client.paths import path
from yukta_http.client.showing import show_done, show_list, show_record


@click.group("schedule", cls=Group)
def schedules() -> None:
    """Start runs by the clock."""


@schedules.command("list")
@ids("session")
def list_schedules(session: str) -> None:
    """List a session's schedules."""
    columns = "id", "workflowId", "cron", "every", "zone", "nextTick", "lastExecutionId"
    show_list(connect().get(path("sessions", session, "schedules")), *columns)


@schedules.command()
@ids("session", "schedule")
def get(session: str, schedule: str) -> None:
    """Show a schedule."""
    show_record(connect().get(path("sessions", session, "schedules", schedule)))


@schedules.command("set")
@ids("session", "workflow")
@click.option("--cron", metavar="FIELDS", help="Five or six cron fields.")
@click.option("--every", type=Duration(), help="The time between two ticks, such as 15m.")
@click.option("--id", metavar="ID", help="The schedule's id.  [default: the workflow's]")
@payload_options
@click.option("--zone", metavar="ZONE", help="The time zone of --cron.  [default: UTC]")
@click.option("--missed", type=click.Choice(["skip", "latest", "all"]), help="[default: latest]")
@click.option("--overlap", type=click.Choice(["skip", "queue", "allow"]), help="[default: skip]")
def set_schedule(
    session: str,
    workflow: str,
    id: str | None,
    payload: str | None,
    payload_file: str | None,
    **timing: object,
) -> None:
    """Add a schedule, or replace it whole."""
    if (timing["cron"] is None) == (timing["every"] is None):
        raise click.UsageError("give either --cron or --every")
    body = timing | {"workflowId": workflow, "payload": payload_of(payload, payload_file)}
    url = path("sessions", session, "schedules", workflow if id is None else id)
    show_record(connect().call("PUT", url, body).data)


@schedules.command()
@ids("session", "schedule")
def delete(session: str, schedule: str) -> None:
    """Delete a schedule. A run that it has started goes on."""
    reply = connect().call("DELETE", path("sessions", session, "schedules", schedule))
    show_done(reply, f"Deleted schedule {schedule}")
