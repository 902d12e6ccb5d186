"""The plugins that are installed as packages."""

import functools
import sys
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from pathlib import Path


def installed_plugins() -> EntryPoints:
    return _entry_points(*map(_stamp, sys.path))


def load_failure(entry: EntryPoint, error: BaseException) -> str:
    return f"plugin {entry.name!r} ({entry.value}) failed to load: {error!r}"


def _stamp(folder: str) -> tuple[str, float | None]:
    try:
        return folder, Path(folder).stat().st_mtime_ns
    except OSError:
        return folder, None


@functools.lru_cache(maxsize=1)
def _entry_points(*_stamps: object) -> EntryPoints:
    """Reading every package's metadata is most of opening an engine. An install changes a stamp."""
    return entry_points(group="yukta")
