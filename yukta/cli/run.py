"""`yukta run`."""

from pathlib import Path

import click

from yukta.cli.inputs import as_usage_error, read_payload
from yukta.cli.interrupts import Interrupts
from yukta.cli.logs import engine_warnings_shown
from yukta.cli.options import SettingsCommand, engine_for, run_loop
from yukta.cli.output import reserved_stdout
from yukta.cli.results import Results
from yukta.cli.screen import open_screen
from yukta.cli.sources import open_source
from yukta.cli.watch import Watch
from yukta.settings import Settings
from yukta.store_location import StoreSettings


@click.command(cls=SettingsCommand)
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--workflow", metavar="ID", help="Which one to run, if the file has several.")
@click.option("--payload", metavar="JSON", help="The start payload.  [default: {}]")
@click.option("--payload-file", metavar="FILE", help="A JSON file with the start payload.")
@click.option(
    "--store",
    metavar="STORE",
    help="A SQLite file or PostgreSQL URL.  [default: yukta.store, or :memory:]",
)
@click.option("--key", help="An idempotency key: the same one returns to the same run.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object when the run ends.")
def run(
    file: Path,
    workflow: str | None,
    payload: str | None,
    payload_file: str | None,
    store: str | None,
    key: str | None,
    as_json: bool,
    settings: Settings,
) -> None:
    """Run a workflow, and print its results.

    FILE is a session in JSON, or a .py file that defines workflows.
    """
    start_payload = read_payload(payload, payload_file)
    with as_usage_error():
        location = store or settings.group(StoreSettings).store or ":memory:"
    with reserved_stdout() as stdout, engine_warnings_shown(), open_source(file) as source:

        async def run_to_end() -> None:
            async with engine_for(location, settings) as engine:
                session = await source.save(engine)
                chosen = _choose(workflow, source.workflow_ids)
                with Interrupts() as interrupts:
                    with as_usage_error():
                        execution = await session.start(chosen, start_payload, key=key)
                    results = await Results.of(engine, execution, stdout, as_json)
                    with open_screen() as screen:
                        watch = Watch(engine, session, execution, screen, results)
                        await watch.until_over(interrupts)
                    await results.print_summary()
                    if failure := watch.stopped_by or results.failure:
                        raise failure

        run_loop(run_to_end)


def _choose(wanted: str | None, ids: list[str]) -> str:
    if wanted is None and len(ids) == 1:
        return ids[0]
    if wanted is not None and wanted in ids:
        return wanted
    fault = "several workflows" if wanted is None else f"no workflow {wanted!r}"
    raise click.UsageError(f"the file has {fault}; choose with --workflow from: {', '.join(ids)}")
