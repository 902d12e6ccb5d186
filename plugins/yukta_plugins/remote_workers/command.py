"""`yukta worker`."""

import contextlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from yukta import Settings, Workflow, cli
from yukta.plugin import Placement
from yukta_plugins.remote_workers.settings import WorkerSettings


@click.command(cls=cli.SettingsCommand)
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path))
def worker(files: tuple[Path, ...], settings: Settings) -> None:
    """Run the attempts of placed nodes, for the engines on the same NATS.

    It runs the node types in yukta.workers.plugin-types, and the placed functions of each FILE,
    a .py file that defines workflows.
    """
    with cli.as_usage_error():
        own = settings.group(WorkerSettings)
    for key, value in (("control-plane", own.addresses), ("id", own.id)):
        if not value:
            raise click.UsageError(f"a worker needs the setting yukta.workers.{key}")
    own.require_client()
    cli.log_to_stderr("%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("yukta.workers").setLevel(logging.INFO)
    with contextlib.ExitStack() as stack:
        workflows: dict[str, list[Workflow]] = {}
        for path in files:
            if not isinstance(
                source := stack.enter_context(cli.open_source(path)), cli.PythonSource
            ):
                raise click.UsageError(f"{path} is no .py file; engines send a node's config along")
            if workflows.setdefault(source.session_id, source.workflows) is not source.workflows:
                raise click.UsageError(f"two of the files are named {path.name}")
        cli.run_loop(lambda: _work(settings, own, workflows))


async def _work(
    settings: Settings, own: WorkerSettings, workflows: Mapping[str, Sequence[Workflow]]
) -> None:
    from yukta_plugins.remote_workers.worker import RemoteWorker

    here = Placement()  # or this engine would be one more that sends work out
    with cli.Interrupts() as interrupts:
        async with cli.engine_for(":memory:", settings, here):
            with cli.as_usage_error():
                remote = RemoteWorker(own, here.host, workflows)
            await remote.serve(interrupts.wait)
