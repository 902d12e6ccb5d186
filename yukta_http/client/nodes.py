"""`yukta workflow node`: steering one node of a run."""

from typing import Any

import click

from yukta_http.client.commands import Group, connect, ids
from yukta_http.client.paths import path
from yukta_http.client.showing import show_done

_in_session, _in_run = ids("session", "execution", "node"), ids("execution", "node")


def _steer(
    *route: str, execution: str, node: str, session: str | None = None, **query: object
) -> None:
    show_done(connect().steer(session, execution, "nodes", node, *route, **query))


@click.group("node", cls=Group)
def nodes() -> None:
    """Steer one node of a run."""


@nodes.command()
@_in_session
def pause(**given: Any) -> None:
    """Let no more messages into a node."""
    _steer("pause", **given)


@nodes.command()
@_in_session
def resume(**given: Any) -> None:
    """Open a node's gate, also after a breakpoint."""
    _steer("resume", **given)


@nodes.command()
@_in_session
@click.option("--immediate", is_flag=True, help="Cancel its current work too.")
@click.option("--reason", default="Stopped from the command line", help="Why, for the audit.")
def stop(**given: Any) -> None:
    """Cut a node's input."""
    _steer("stop", **given)


@nodes.command()
@_in_session
@click.option(
    "--skip", type=bool, is_flag=False, flag_value=True, default=True, help="false undoes it."
)
def skip(**given: Any) -> None:
    """Pass a processor's input through untouched."""
    _steer("skip", **given)


@nodes.group()
def step() -> None:
    """Let messages into a node one by one."""


@step.command()
@_in_session
def enable(**given: Any) -> None:
    """Hold a node's messages until each is stepped in."""
    _steer("step", "enable", **given)


@step.command()
@_in_session
def disable(**given: Any) -> None:
    """Leave step mode."""
    _steer("step", "disable", **given)


@step.command("next")
@_in_session
def step_once(**given: Any) -> None:
    """Let one message in."""
    _steer("step", **given)


@nodes.command()
@_in_run
def retry(**given: Any) -> None:
    """Make a new run that redoes what had not succeeded when this node failed."""
    _steer("retry", **given)


@nodes.command()
@_in_run
@click.option("--name", required=True, help="The signal that the node waits for.")
@click.option("--decision", required=True, help="approve, reject, or one that the node lists.")
@click.option("--data", metavar="TEXT", help="What later nodes read as signal.data.")
def signal(**given: Any) -> None:
    """Answer a node's only open approval."""
    _steer("signal", **given)


@nodes.command("breakpoint")
@_in_run
@click.option("--field", help="A path in the message, such as payload.kind.")
@click.option("--equals", metavar="TEXT", help="The value at which to pause.")
@click.option("--clear", is_flag=True, help="Remove the breakpoint.")
def set_breakpoint(
    execution: str, node: str, field: str | None, equals: str | None, clear: bool
) -> None:
    """Pause a node before each message whose field has this value."""
    if not clear == (field is None) == (equals is None):
        raise click.UsageError("give --field and --equals, or else --clear")
    url = path("executions", execution, "nodes", node, "breakpoint")
    show_done(connect().call("DELETE" if clear else "POST", url, field=field, equals=equals))
