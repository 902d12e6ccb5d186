"""An engine for a test: its time can be skipped, its nodes faked, and its process crashed."""

import contextlib
import gc
import math
import os
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, overload

import attrs
import trio
import trio.testing

from yukta.control.compiling import SessionSource
from yukta.definition.builder import Input, Workflow
from yukta.definition.functions import Seconds, as_seconds
from yukta.engine import Engine
from yukta.errors import Conflict, Invalid, NotFound, sole_exception
from yukta.execution import Approval, Execution, Typed
from yukta.nodes import LoopName
from yukta.opening import open_engine
from yukta.placement.base import Placement
from yukta.runtime.run import Run
from yukta.runtime.runtime import Runtime
from yukta.session import Session
from yukta.settings import Settings
from yukta.status import Status
from yukta.testing.faking_engine import FakingEngine
from yukta.testing.stillness import PATIENCE_SECONDS, Stillness, has_timer
from yukta.values import NO_PAYLOAD

_QUICK = {"yukta.execution-log.fsync": "false"}


class _Ended(Exception):
    """Leaves an engine's block without the wait for work in flight."""


class TrioHarness:
    """An engine for a test. Its sessions, runs and approvals stay usable over a restart."""

    engine: Engine
    """Whatever it is given has the fakes in place."""

    def __init__(self, nursery: trio.Nursery, store: str, options: dict[str, Any]) -> None:
        self._nursery, self._store, self._options = nursery, store, options
        self._stillness = Stillness()
        self.engine = self._engine = FakingEngine()
        options["plugins"].append(self._engine._registered)

    async def _open(self) -> None:
        async def hold(task_status: trio.TaskStatus[Engine]) -> None:
            with contextlib.suppress(_Ended):
                async with open_engine(self._store, **self._options) as engine:
                    task_status.started(engine)
                    await ending.wait()
                    raise _Ended
            ended.set()

        self._ending, self._ended = ending, ended = trio.Event(), trio.Event()
        self._engine._stand_for(await self._nursery.start(hold))

    async def _end(self) -> None:
        self._ending.set()
        await self._ended.wait()

    async def define(self, *workflows: Workflow, session: str = "test") -> Session:
        """Add or update workflows, with the fakes in place."""
        return await self.engine.define(session, *workflows)

    async def load(self, source: SessionSource) -> Session:
        """Replace a session by one in JSON, with the fakes in place."""
        return await self.engine.load(source)

    async def fake(self, node: str, function: Callable[..., Any]) -> None:
        """From now on, new runs call *function* in place of each node with this id.

        The node keeps its edges, retries and timeouts. A `unittest.mock.Mock` will do.
        """
        await self._engine._fake(node, function)

    async def start(
        self, workflow: Workflow[Input] | str, payload: Input = NO_PAYLOAD, **options: Any
    ) -> Execution:
        """Start a run, as `Session.start` does. A `Workflow` is defined first."""
        if isinstance(workflow, Workflow):
            session, workflow = await self.define(workflow), workflow.id
        else:
            session = await self.engine.session(self._engine._session_of(workflow))
        return await session.start(workflow, payload, **options)

    @overload
    async def run(
        self, workflow: Workflow[Input] | str, payload: Input = NO_PAYLOAD, *, type: type[Typed]
    ) -> Typed: ...
    @overload
    async def run(
        self, workflow: Workflow[Input] | str, payload: Input = NO_PAYLOAD, *, type: Any = None
    ) -> Any: ...
    async def run(
        self, workflow: Workflow[Input] | str, payload: Input = NO_PAYLOAD, *, type: Any = None
    ) -> Any:
        """Start a run, skip whatever time it waits, and return its only result."""
        run = await self.start(workflow, payload)
        await self.finish(run)
        return await run.result(type=type)

    async def settle(self) -> None:
        """Return once all that remains is to wait: for time, an approval or a command."""
        await self._stillness.settle(self.engine._runtime)

    async def skip(self, duration: Seconds) -> None:
        """Let time pass at once. All that falls due on the way happens, in order."""
        self._engine._check_fakes()  # a schedule may start runs on the way
        end = trio.current_time() + as_seconds(duration)
        await self.settle()
        while (left := end - trio.current_time()) > 0:
            self._stillness.jump(left)
            await self.settle()

    async def finish(self, run: Execution) -> Status:
        """Skip time until *run* is over. Raises `Conflict` if only a person could move it on."""
        runtime, until = self.engine._runtime, time.monotonic() + PATIENCE_SECONDS
        await self._stillness.settle(runtime, until)
        seemed_held = False
        while (live := runtime.live.get(run.id)) is not None:
            runs = [each for each in runtime.live.values() if _is_within(each, run.id)]
            asked = await (await self.engine.session(run.session_id)).approvals(run)
            endless = [each.name for each in asked if each.expires is None]
            needs_a_person = endless or any(each.gated for each in runs)
            stuck = needs_a_person and not (live.working or has_timer(runtime, runs))
            seems_held = stuck or self._stillness.jump(math.inf) == math.inf
            if seems_held and seemed_held:  # at one look, the last timer may just have fallen due
                reason = f"waits for the approval {endless[0]!r}" if endless else "is held"
                raise Conflict(f"Execution {run.id} {reason}, which no time will change")
            seemed_held = seems_held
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
        crashed = self.engine._runtime
        crashed.distrust()
        await self._end()
        self._stillness.jump_by(as_seconds(down_for))
        await self._open()
        await self._engine._take_code_of(crashed)
        await _move_handles(crashed, self.engine._runtime)


async def _move_handles(old: Runtime, new: Runtime) -> None:
    # Found on the heap, so that no engine has to keep track of its handles for the sake of tests.
    handles = [each for each in gc.get_objects() if type(each) in (Session, Execution, Approval)]
    for handle in (each for each in handles if getattr(each, "_runtime", None) is old):
        with contextlib.suppress(NotFound):  # a run whose retention has ended
            if isinstance(handle, Execution):
                handle._file = await new.file_of(handle.id)
            elif isinstance(handle, Session):
                handle._library = new.library
            object.__setattr__(handle, "_runtime", new)  # an approval is frozen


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
            options = {"settings": quick, "plugins": [Placement(), *plugins], "runtime": runtime}
            await trio.testing.wait_all_tasks_blocked()  # so that the usual I/O can be counted
            harness = TrioHarness(nursery, location, options)
            await harness._open()
            yield harness
            await harness._end()


def _is_within(run: Run | None, execution_id: str) -> bool:
    while run is not None and run.record.id != execution_id:
        run = run.parent
    return run is not None
