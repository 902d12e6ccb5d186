"""The files that commands take: a session in JSON, or Python that defines workflows."""

import logging
import re
import sys
import traceback
import types
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import attrs

from yukta.definition.builder import Workflow
from yukta.engine import Engine
from yukta.errors import Invalid, NotFound, Problem
from yukta.json_files import read_json
from yukta.session import Session
from yukta.values import Json

_PACKAGE_FOLDER = Path(__file__).parents[1]
_log = logging.getLogger("yukta")


@attrs.frozen
class JsonSource:
    session: dict[str, Json]

    async def problems(self, engine: Engine) -> list[Problem]:
        return await engine.validate(self.session)

    async def save(self, engine: Engine) -> Session:
        return await engine.load(self.session, keep_others=True)

    @property
    def session_id(self) -> str:
        return str(self.session.get("sessionId"))

    @property
    def workflow_ids(self) -> list[str]:
        """Only for a session that has been found valid."""
        return list(self.session["workflows"])


@attrs.frozen
class PythonSource:
    session_id: str
    workflows: list[Workflow]

    async def problems(self, engine: Engine) -> list[Problem]:
        return await engine.validate(*self.workflows)

    async def save(self, engine: Engine) -> Session:
        return await engine.define(self.session_id, *self.workflows)

    @property
    def workflow_ids(self) -> list[str]:
        return [workflow.id for workflow in self.workflows]


Source = JsonSource | PythonSource


async def save_sources(engine: Engine, sources: Mapping[Path, Source]) -> None:
    """Save all, or none if one has a fault."""
    owners: dict[str, Path] = {}
    for path, source in sources.items():
        if faults := [each for each in await source.problems(engine) if not each.warning]:
            raise Invalid(Problem(f"{path}: {each}") for each in faults)
        if owners.setdefault(source.session_id, path) != path:
            raise Invalid(f"{owners[source.session_id]} and {path} are both {source.session_id!r}")
    for path, source in sources.items():
        before = await _current_versions(engine, source)
        session = await source.save(engine)
        after = await _current_versions(engine, source)
        for id, version in before.items():
            if version != after[id]:
                told = "%s replaces the stored workflow %r, which stays as its version %s"
                _log.warning(told, path, id, version)
                await session.note(
                    id, after[id], f"Loaded from {path.name} when the server started"
                )


async def _current_versions(engine: Engine, source: Source) -> dict[str, str]:
    found = {}
    for id in source.workflow_ids:
        with suppress(NotFound):
            session = await engine.session(source.session_id)
            found[id] = (await session.versions(id))[0].id
    return found


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    """Raises `Invalid`. A Python file's siblings can be imported until the block ends."""
    if path.suffix.lower() != ".py":
        if not isinstance(session := read_json(path), dict):
            raise Invalid(f"{path} must hold a JSON object with a sessionId and workflows")
        yield JsonSource(session)
        return
    with _importing_from(path.resolve().parent), _module_for(path) as module:
        _execute(path, module)
        # By identity, because one workflow may go by two names.
        found = {id(each): each for each in vars(module).values() if isinstance(each, Workflow)}
        if not found:
            raise Invalid(f"{path} defines no yukta.Workflow at module level")
        yield PythonSource(path.stem, list(found.values()))


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Afterwards its modules are forgotten: the next file may have siblings of the same names."""
    search_path, known = sys.path[:], set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path[:] = search_path
        for name in sys.modules.keys() - known:
            top = folder / name.partition(".")[0]
            if top.is_dir() or top.with_suffix(".py").is_file():
                del sys.modules[name]


@contextmanager
def _module_for(path: Path) -> Iterator[types.ModuleType]:
    """It has to be in `sys.modules`, where dataclasses and type hints look up their names."""
    name = re.sub(r"\W", "_", path.stem)
    while name in sys.modules or name in sys.stdlib_module_names:
        name += "_"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path.absolute())
    try:
        yield module
    finally:
        sys.modules.pop(name, None)


def _execute(path: Path, module: types.ModuleType) -> None:
    try:
        code = path.read_bytes()
    except OSError as error:
        raise Invalid(f"cannot read {path}: {error.strerror}") from None
    try:
        exec(compile(code, path.absolute(), "exec"), vars(module))
    except (Exception, SystemExit) as error:
        trace = traceback.TracebackException.from_exception(error)
        trace.stack[:] = [
            frame for frame in trace.stack if _PACKAGE_FOLDER not in Path(frame.filename).parents
        ]
        raise Invalid(f"{path} failed to load\n{''.join(trace.format())}") from None
