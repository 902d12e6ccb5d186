"""`yukta validate`."""

import functools
from pathlib import Path
from typing import TextIO

import click
import trio

from yukta.cli.logs import engine_warnings_shown
from yukta.cli.options import SettingsCommand, engine_for
from yukta.cli.output import one_line, report, reserved_stdout
from yukta.cli.sources import Source, open_source
from yukta.errors import Invalid
from yukta.placement.base import Placement
from yukta.settings import Settings


@click.command(cls=SettingsCommand)
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option("--mermaid", is_flag=True, help="Print the graphs of each valid file.")
def validate(files: tuple[Path, ...], mermaid: bool, settings: Settings) -> int:
    """Check workflow files, and list every problem.

    Each FILE is a session in JSON, or a .py file that defines workflows.
    """
    with reserved_stdout() as stdout, engine_warnings_shown() as shown:
        check = functools.partial(_check, settings, mermaid, stdout, shown)
        failed = False
        for path in files:
            try:
                with open_source(path) as source:
                    failed |= not trio.run(check, path, source)
            except Invalid as error:
                report("error", str(error))
                failed = True
    return int(failed)


async def _check(
    settings: Settings, mermaid: bool, stdout: TextIO, shown: set[str], path: Path, source: Source
) -> bool:
    async with engine_for(":memory:", settings, Placement()) as engine:
        problems = await source.problems(engine)
        for problem in problems:
            report("warning" if problem.warning else "error", f"{path}: {problem}")
        if not all(problem.warning for problem in problems):
            return False
        if mermaid:
            shown.update(map(str, problems))  # saving logs the same warnings
            session = await source.save(engine)
            for workflow in source.workflow_ids:
                caption = one_line(f"{path}: {workflow}")
                print(f"{session.to_mermaid(workflow)}    %% {caption}\n", file=stdout, flush=True)
        else:
            print(one_line(f"{path}: valid"), file=stdout, flush=True)
        return True
