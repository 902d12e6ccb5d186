"""An engine for a test: its time can be skipped, its nodes faked, and its process crashed."""

import contextlib
import math
import os
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs
import trio
import trio.testing

from yukta.definition.builder import Workflow
from yukta.definition.files import read_json
from yukta.definition.functions import Seconds, as_seconds
from yukta.engine import Engine, SessionSource, open_engine
from yukta.errors import Conflict, Invalid, NotFound, sole_exception
from yukta.execution import Approval, Execution
from yukta.nodes import LoopName
from yukta.records import nearest
from yukta.session import Session
from yukta.settings import Settings
from yukta.status import Status
from yukta.testing.fakes import put_fake
from yukta.testing.stillness import PATIENCE_SECONDS, Stillness
from yukta.values import Json, copy_json

_QUICK = {"yukta.execution-log.fsync": "false"}


class _Ended(Exception):
    """Leaves an engine's block without the wait for work in flight."""


class TrioHarness:
    """An engine for a test. The sessions and runs that it returns stay usable over a restart."""

    engine: Engine
    """The present one. A restart replaces it."""

    def __init__(self, nursery: trio.Nursery, store: str, options: dict[str, Any]) -> None:
        self._nursery, self._store, self._options = nursery, store, options
        self._stillness = Stillness()
        self._sources: dict[str, Json] = {}  # by session, as they were given
        self._functions: dict[tuple[str, str], Mapping[str, Callable[..., Any]]] = {}
        self._fakes: dict[str, Callable[..., Any]] = {}
        self._faked: set[str] = set()
        self._sessions: dict[str, Session] = {}
        self._runs: list[Execution] = []

    async def _open(self) -> None:
        async def hold(task_status: trio.TaskStatus[Engine]) -> None:
            with contextlib.suppress(_Ended):
                async with open_engine(self._store, **self._options) as engine:
                    task_status.started(engine)
                    await ending.wait()
                    raise _Ended
            ended.set()

        self._ending, self._ended = ending, ended = trio.Event(), trio.Event()
        self.engine = await self._nursery.start(hold)

    async def _end(self) -> None:
        self._ending.set()
        await self._ended.wait()

    async def define(self, *workflows: Workflow, session: str = "test") -> Session:
        """Add or update workflows, with the fakes in place."""
        before = self._sources.get(session, {"sessionId": session, "workflows": {}})
        added = {workflow.id: workflow.to_json() for workflow in workflows}
        self._functions |= {(session, each.id): each.functions for each in workflows}
        return await self._install(before | {"workflows": before["workflows"] | added})

    async def load(self, source: SessionSource) -> Session:
        """Replace a session by one in JSON, with the fakes in place."""
        return await self._install(source if isinstance(source, Mapping) else read_json(source))

    async def fake(self, node: str, function: Callable[..., Any]) -> None:
        """From now on, new runs call *function* in place of each node with this id.

        The node keeps its edges, retries and timeouts. A `unittest.mock.Mock` will do.
        """
        self._fakes[node] = function
        for source in list(self._sources.values()):
            await self._install(source)

    async def _install(self, source: Json) -> Session:
        changed, id = copy_json(source), source.get("sessionId")
        roles = {each.type: each.role for each in self.engine.catalogue()}
        for workflow_id, workflow in changed.get("workflows", {}).items():
            functions = dict(self._functions.get((id, workflow_id), {}))
            for node in list(workflow.get("nodes", ())):
                if (fake := self._fakes.get(node.get("nodeId"))) is not None:
                    self._faked.add(node["nodeId"])
                    functions[put_fake(workflow, node, fake, roles)] = fake
            self.engine._library.bind(id, workflow_id, functions)
        session = await self.engine.load(changed)
        self._sources[id] = source
        return self._sessions.setdefault(id, session)

    async def start(
        self, workflow: Workflow | str, payload: Any = None, **options: Any
    ) -> Execution:
        """Start a run, as `Session.start` does. A `Workflow` is defined first."""
        if isinstance(workflow, Workflow):
            session, workflow = await self.define(workflow), workflow.id
        else:
            session = self._session_of(workflow)
        for unused in self._fakes.keys() - self._faked:
            ids = [node.node_id for node in session.workflow(workflow).nodes]
            raise Invalid(f"there is no node {unused!r} to fake{nearest(unused, ids)}")
        self._runs.append(await session.start(workflow, payload, **options))
        return self._runs[-1]

    def _session_of(self, workflow: str) -> Session:
        for session in reversed(self._sessions.values()):
            if workflow in session.workflow_ids:
                return session
        raise NotFound(f"No workflow {workflow!r} has been defined or loaded")

    async def run(self, workflow: Workflow | str, payload: Any = None, *, type: Any = None) -> Any:
        """Start a run, skip whatever time it waits, and return its only result."""
        run = await self.start(workflow, payload)
        await self.finish(run)
        return await run.result(type=type)

    async def settle(self) -> None:
        """Return once all that remains is to wait: for time, an approval or a command."""
        await self._stillness.settle(self.engine._runtime)

    async def skip(self, duration: Seconds) -> None:
        """Let time pass at once. All that falls due on the way happens, in order."""
        end = trio.current_time() + as_seconds(duration)
        await self.settle()
        while (left := end - trio.current_time()) > 0:
            self._stillness.jump(left)
            await self.settle()

    async def finish(self, run: Execution) -> Status:
        """Skip time until *run* is over. Raises `Conflict` if only a person could move it on."""
        runtime, until = self.engine._runtime, time.monotonic() + PATIENCE_SECONDS
        await self._stillness.settle(runtime, until)
        while (live := runtime.live.get(run.id)) is not None:
            asked = await self.engine.approvals()
            endless = [each.name for each in asked if each.expires is None]
            stuck = not live.working and not runtime.wait_timers and (endless or live.gated)
            if stuck or self._stillness.jump(math.inf) == math.inf:
                reason = f"waits for the approval {endless[0]!r}" if endless else "is held"
                raise Conflict(f"Execution {run.id} {reason}, which no time will change")
            await self._stillness.settle(runtime, until)
        return await run.wait()

    async def approvals(self) -> list[Approval]:
        """The approvals that are open once the engine has settled."""
        await self.settle()
        return await self.engine.approvals()

    async def crash_and_restart(self, *, down_for: Seconds = 0) -> None:
        """Lose all that is not stored, as `kill -9` would, and open a new engine on the store.

        Unlike then, `finally` blocks run, and a plain `def` that is at work goes on unheard.
        """
        if not self.engine.durable:
            raise Invalid("nothing survives a crash in memory; give the harness a file, or none")
        self.engine._runtime.distrust()
        await self._end()
        self._stillness.jump_by(as_seconds(down_for))
        await self._open()
        runtime = self.engine._runtime
        for session in self._sessions.values():
            session._runtime, session._library = runtime, runtime.library
        for source in list(self._sources.values()):
            await self._install(source)
        for run in self._runs:
            with contextlib.suppress(NotFound):  # its retention has ended
                run._runtime, run._file = runtime, await runtime.file_of(run.id)


@contextlib.asynccontextmanager
async def open_trio_harness(
    store: str | os.PathLike[str] | None = None,
    *,
    settings: Settings | Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
    runtime: LoopName = "trio",
) -> AsyncIterator[TrioHarness]:
    """A harness on the running loop, whose clock must be a `trio.testing.MockClock`.

    Without a *store* it has a SQLite file, which goes when it is closed.
    """
    given = settings if isinstance(settings, Settings) else Settings(settings or {})
    quick = attrs.evolve(given, file_values=_QUICK | dict(given.file_values))
    with tempfile.TemporaryDirectory() as folder, sole_exception():
        async with trio.open_nursery() as nursery:
            location = os.fspath(store or Path(folder) / "test.db")
            options = {"settings": quick, "plugins": list(plugins), "runtime": runtime}
            await trio.testing.wait_all_tasks_blocked()  # so that the usual I/O can be counted
            harness = TrioHarness(nursery, location, options)
            await harness._open()
            yield harness
            await harness._end()
