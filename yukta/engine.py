"""Opening an engine, and giving it workflows."""

import logging
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any

import attrs
import trio

from yukta.catalogue import NodeType, describe_type
from yukta.definition.builder import Workflow
from yukta.definition.files import read_json, read_session
from yukta.definition.records import SessionDefinition, WorkflowDefinition
from yukta.definition.site import Surroundings
from yukta.definition.validation import check_workflow
from yukta.errors import Invalid, NotFound, Problem
from yukta.execution import Execution
from yukta.journal import MemoryStore, Store
from yukta.nodes import Node
from yukta.records import read_record
from yukta.registry import Registry
from yukta.runtime.clock import Clock
from yukta.runtime.plan import Plan
from yukta.runtime.runtime import Runtime
from yukta.session import Session
from yukta.settings import EngineSettings, SettingGroups, Settings
from yukta.values import Json

Functions = Mapping[str, Callable[..., Any]]
SessionSource = str | os.PathLike[str] | Mapping[str, Json]

_CLEAN_UP_SECONDS = 5
_log = logging.getLogger("yukta")


@asynccontextmanager
async def open_engine(
    store: str | os.PathLike[str],
    *,
    settings: Settings | Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
    clock: Callable[[], float] | None = None,
) -> AsyncIterator["Engine"]:
    """Open an engine on *store*, which is `":memory:"` or a location that a plugin knows.

    *plugins* join the installed ones. *clock* replaces `time.time`, for tests.

    Leaving the block gives working runs the shutdown timeout to finish. Leaving it with an
    exception cancels them at once.
    """
    if not trio.lowlevel.in_trio_task():
        raise RuntimeError("yukta.open_engine needs trio: call it from a function under trio.run")
    registry = Registry(plugins)
    raw = settings if isinstance(settings, Settings) else Settings(settings or {})
    # The keys of a plugin that failed to load are unknown, which must not stop the others.
    groups = raw.read(registry.setting_groups, strict=not registry.failures)
    opened = _find_store(os.fspath(store), registry, groups)
    failure: BaseException | None = None
    async with opened.opened(), trio.open_nursery() as nursery:
        runtime = Runtime(nursery, registry, groups.of(EngineSettings), opened, Clock(clock))
        try:
            yield Engine(runtime, registry, groups)
            await _let_runs_finish(runtime)
        except trio.Cancelled:
            raise
        except BaseException as error:
            failure = error  # raised outside the nursery, which would wrap it in a group
        finally:
            try:
                runtime.cancel_runs()
                with trio.move_on_after(_CLEAN_UP_SECONDS):
                    await runtime.wait_until_quiet()
            finally:
                runtime.close()
                nursery.cancel_scope.cancel()
    if failure is not None:
        raise failure


def _find_store(location: str, registry: Registry, settings: SettingGroups) -> Store:
    if location == ":memory:":
        return MemoryStore(settings.of(EngineSettings).retained_runs)
    store: Store | None = registry.hook.yukta_store(location=location, settings=settings)
    if store is None:
        raise Invalid('no installed plugin offers this kind of store; ":memory:" is built in')
    return store


async def _let_runs_finish(runtime: Runtime) -> None:
    runtime.closing = True
    with trio.move_on_after(runtime.settings.shutdown_timeout.total_seconds()):
        await runtime.wait_until_quiet()
    if runtime.live:
        _log.warning("The engine closed with %d unfinished runs in memory", len(runtime.live))


class Engine:
    """Made by `open_engine`. Two engines share nothing."""

    def __init__(self, runtime: Runtime, registry: Registry, settings: SettingGroups) -> None:
        self._runtime, self._registry, self._settings = runtime, registry, settings
        self._functions: dict[tuple[str, str], Functions] = {}
        self._saving = trio.Lock()

    async def define(self, session: str, *workflows: Workflow) -> Session:
        """Add or update just these workflows, and bind their functions. Raises `Invalid`."""
        if not all(isinstance(workflow, Workflow) for workflow in workflows):
            raise Invalid("define() takes a session id, then Workflow objects; JSON goes to load()")
        async with self._saving:
            stored = await self._runtime.store.read_session(session)
            before = read_record(SessionDefinition, stored or {"sessionId": session})
            definitions, functions, problems = _unpack(workflows)
            plans = self._compile(session, definitions, functions, problems)
            _refuse_or_warn(problems)
            self._functions |= {(session, id): bound for id, bound in functions.items()}
            after = attrs.evolve(before, workflows=before.workflows | definitions)
            return await self._save(after, self._runtime.plans.get(session, {}) | plans)

    async def load(self, source: SessionSource) -> Session:
        """Replace a whole session by one in the JSON format, from a path or a dict."""
        async with self._saving:
            definition, plans, problems = await self._read(source)
            _refuse_or_warn(problems)
            return await self._save(definition, plans)

    async def validate(self, *sources: SessionSource | Workflow) -> list[Problem]:
        """Every problem and warning that `load` or `define` would find. Nothing is saved."""
        workflows = [source for source in sources if isinstance(source, Workflow)]
        definitions, functions, problems = _unpack(workflows)
        self._compile("", definitions, functions, problems)
        for source in sources:
            if not isinstance(source, Workflow):
                try:
                    problems += (await self._read(source))[2]
                except Invalid as error:
                    problems += error.problems
        return problems

    async def _read(
        self, source: SessionSource
    ) -> tuple[SessionDefinition, dict[str, Plan], list[Problem]]:
        data: Json = source
        if isinstance(source, str | os.PathLike):
            data = await trio.to_thread.run_sync(read_json, source)
        definition, problems = read_session(data, self._runtime.codec)
        session_id = definition.session_id
        functions = {id: self._functions.get((session_id, id), {}) for id in definition.workflows}
        plans = self._compile(session_id, definition.workflows, functions, problems)
        return definition, plans, problems

    def _compile(
        self,
        session_id: str,
        definitions: Mapping[str, WorkflowDefinition],
        functions: Mapping[str, Functions],
        problems: list[Problem],
    ) -> dict[str, Plan]:
        plans = {}
        for id, definition in definitions.items():
            around = Surroundings(
                self._registry, self._settings, session_id, definition, functions[id]
            )
            graph, found = check_workflow(around)
            problems += found
            if graph is not None:
                plans[id] = Plan(session_id, graph, self._runtime.settings.execution_timeout)
        return plans

    async def _save(self, definition: SessionDefinition, plans: dict[str, Plan]) -> Session:
        runtime = self._runtime
        runtime.check_open()
        runtime.store.write_session(definition.session_id, definition.to_json())
        runtime.plans[definition.session_id] = plans
        await runtime.store.committed()
        return Session(runtime, definition.session_id)

    async def session(self, id: str) -> Session:
        if await self._runtime.store.read_session(id) is None:
            raise NotFound(f"Session not found: {id}")
        return Session(self._runtime, id)

    async def sessions(self) -> list[Session]:
        return [Session(self._runtime, id) for id in await self._runtime.store.session_ids()]

    async def execution(self, id: str) -> Execution:
        if (file := await self._runtime.store.find_run(id)) is None:
            raise NotFound(f"Execution not found: {id}")
        return Execution(self._runtime, file)

    def register(self, node_type: type[Node] | Callable[..., Any]) -> None:
        """Add or replace a node type, for the workflows that are saved from now on."""
        self._registry.register(node_type)

    def unregister(self, type: str) -> None:
        self._registry.unregister(type)

    def catalogue(self) -> list[NodeType]:
        return [describe_type(cls) for _, cls in sorted(self._registry.node_types.items())]


def _unpack(
    workflows: Iterable[Workflow],
) -> tuple[dict[str, WorkflowDefinition], dict[str, Functions], list[Problem]]:
    definitions: dict[str, WorkflowDefinition] = {}
    functions: dict[str, Functions] = {}
    problems: list[Problem] = []
    for workflow in workflows:
        if workflow.id in functions:
            problems.append(Problem("is given twice", workflow=workflow.id))
        functions[workflow.id] = dict(workflow.functions)
        try:
            definitions[workflow.id] = workflow.definition()
        except Invalid as error:
            problems += error.problems
    return definitions, functions, problems


def _refuse_or_warn(problems: list[Problem]) -> None:
    if faults := [problem for problem in problems if not problem.warning]:
        raise Invalid(faults)
    for warning in problems:
        _log.warning("%s", warning)
