"""What the client's commands are made of: the global flags, ids as arguments, and the API."""

import contextlib
import io
import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from yukta import cli
from yukta_http.client.failures import Failed
from yukta_http.client.flags import FLAGS, Connection
from yukta_http.client.paths import path

if TYPE_CHECKING:
    from yukta_http.client.api import Api

Callback = TypeVar("Callback", bound=Callable[..., Any])

_COMPLETION_SECONDS = 2
_PLAIN = re.compile(r"[\w.:@+=-]+")


class Command(click.Command):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.params += FLAGS

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Scripts for the Java Yukta's client may write a switch as `--force=true`."""
        options = (each for each in self.params if isinstance(each, click.Option))
        switches = [name for each in options if each.is_flag for name in each.opts]
        spelt = {f"{name}=true": [name] for name in switches}
        spelt |= {f"{name}=false": [] for name in switches}
        return super().parse_args(ctx, [new for old in args for new in spelt.get(old, [old])])

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # whose locale may lack a run's characters
            sys.stdout.reconfigure(encoding="utf-8")
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if isinstance(self, click.Group):
            self.format_commands(ctx, formatter)
        own = [each for each in self.get_params(ctx) if each not in FLAGS]
        for title, params in (("Options", own), ("Global options", FLAGS)):
            with formatter.section(title):
                formatter.write_dl([row for each in params if (row := each.get_help_record(ctx))])


class Group(Command, click.Group):
    command_class, group_class = Command, type


def connect() -> "Api":
    """The API, until the command ends."""
    ctx = click.get_current_context()
    api = _api_for(Connection(ctx))
    ctx.call_on_close(api.http.close)
    return api


def _api_for(connection: Connection) -> "Api":
    try:
        from yukta_http.client.api import Api  # httpx is most of a command's time, and no help's
    except ModuleNotFoundError:
        raise Failed("calling a server needs an extra: pip install 'yukta[http]'") from None
    return Api(connection)


def ids(*names: str) -> Callable[[Callback], Callback]:
    """Arguments with these names. The shell completes the known kinds from the server."""

    def add(callback: Callback) -> Callback:
        for name in reversed(names):
            callback = click.argument(name, shell_complete=_complete)(callback)
        return callback

    return add


def _complete(ctx: click.Context, argument: click.Parameter, typed: str) -> list[str]:
    with contextlib.suppress(click.ClickException):
        connection = Connection(ctx)
        connection.timeout, connection.retries = _COMPLETION_SECONDS, 0
        api = _api_for(connection)
        with api.http:
            known = _known_ids(api, argument.name, ctx.params)
        # The shell puts a match on the command line as it is.
        return [each for each in known if each.startswith(typed) and _PLAIN.fullmatch(each)]
    return []


def _known_ids(api: "Api", kind: str | None, before: dict[str, Any]) -> list[str]:
    session, execution = before.get("session"), before.get("execution")
    match kind:
        case "session":
            return list(api.get(path("sessions"), limit=1000))
        case "workflow" if session:
            return list(api.get(path("sessions", session))["workflowIds"])
        case "execution":
            return [run["executionId"] for run in api.get(path("executions"), sessionId=session)]
        case "node" if execution:
            return [task["nodeId"] for task in api.progress(execution)["tasks"]]
        case "approval":
            return [each["approvalId"] for each in api.get(path("approvals"))]
        case "type":
            return [each["type"] for each in api.get(path("plugins"))]
    return []


def payload_options(callback: Callback) -> Callback:
    file = click.option("--payload-file", metavar="FILE", help="A JSON file with it; - is stdin.")
    text = click.option("--payload", metavar="JSON", help="The start payload.  [default: {}]")
    return text(file(callback))


def payload_of(text: str | None, file: str | None) -> object:
    return {} if text is None and file is None else cli.read_payload(text, file)


def json_object(text_or_file: str) -> dict[str, Any]:
    if text_or_file.lstrip().startswith(("{", "[")):
        value = cli.parse_json(text_or_file, "the argument")
    elif text_or_file.endswith(".py"):
        raise Failed("a server takes Python files only at its start: yukta serve --workflows FILE")
    else:
        value = cli.read_json_input(text_or_file)
    if not isinstance(value, dict):
        raise Failed("expected a JSON object")
    return value
