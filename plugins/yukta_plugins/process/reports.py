"""Finding the reports that a program wrote, and summing up their failures."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Literal

import attrs

from yukta.plugin import Json, doc

_MOST_FAILURES, _MOST_BYTES = 50, 64 * 2**20


@attrs.frozen(kw_only=True)
class Report:
    """Files in which a test runner or a linter lists its findings."""

    format: Literal["junit", "checkstyle", "sarif"] = attrs.field(metadata=doc("Their format"))
    glob: str = attrs.field(
        metadata=doc("Their paths in the working directory, with `*`, `?`, `[a-z]` and `**/`")
    )

    def glob_problem(self) -> str | None:
        pattern = PurePosixPath(self.glob)
        if pattern.is_absolute() or ".." in pattern.parts:
            return "must stay inside the working directory"
        if not pattern.parts or "\0" in self.glob:
            return "must name files"
        if any("**" in part and part != "**" for part in pattern.parts):
            return "may use ** only for whole folders, as in build/**/*.xml"
        if "{" in self.glob:
            return "cannot list choices in braces; add a report for each"
        return None

    def paths(self, directory: Path) -> list[Path]:
        # Before Python 3.13, a final ** matches only folders.
        pattern = f"{self.glob}/*" if PurePosixPath(self.glob).name == "**" else self.glob
        return sorted(path for path in directory.glob(pattern) if path.is_file())


def summarise(reports: Sequence[Report], working_dir: str | None) -> dict[str, Json]:
    """`failures` and `totalFailures`, and `reportErrors` if any file could not be read."""
    directory = Path(os.path.realpath(working_dir or "."))
    failures: list[Json] = []
    total, errors, seen = 0, [], set[tuple[str, Path]]()
    for report in reports:
        for path in report.paths(directory):
            name, target = str(path.relative_to(directory)), path.resolve()
            if (report.format, target) in seen:
                continue
            seen.add((report.format, target))
            try:
                for failure in _failures(report.format, target, directory):
                    total += 1
                    if total <= _MOST_FAILURES:
                        failures.append({"format": report.format, "report": name} | failure)
            except (OSError, ValueError) as error:
                errors.append(f"{name}: {getattr(error, 'strerror', None) or error}")
    summary = {"failures": failures, "totalFailures": total}
    return summary | {"reportErrors": errors} if errors else summary


def _failures(format: str, path: Path, directory: Path) -> Iterator[dict[str, Json]]:
    from yukta_plugins.process.report_formats import READERS

    if not path.is_relative_to(directory):
        raise ValueError("a link leads out of the working directory")
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"it is larger than {_MOST_BYTES >> 20} MiB")
    return READERS[format](path.read_bytes())
