# Written by `make stubs`. Edit the classes that these mirror.
"""The harness for tests that are plain functions."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, overload

from yukta.blocking import Approval, Engine, Execution, Session
from yukta.control.compiling import SessionSource
from yukta.definition.builder import Input, Workflow
from yukta.definition.functions import Seconds
from yukta.execution import Typed
from yukta.nodes import LoopName
from yukta.settings import Settings
from yukta.status import Status
from yukta.values import NO_PAYLOAD

class Harness:
    """An engine for a test. Its sessions, runs and approvals stay usable over a restart."""
    @property
    def engine(self) -> Engine: ...
    def define(self, *workflows: Workflow, session: str = "test") -> Session:
        """Add or update workflows, with the fakes in place."""
    def load(self, source: SessionSource) -> Session:
        """Replace a session by one in JSON, with the fakes in place."""
    def fake(self, node: str, function: Callable[..., Any]) -> None:
        """From now on, new runs call *function* in place of each node with this id.

        The node keeps its edges, retries and timeouts. A `unittest.mock.Mock` will do.
        """
    def start(
        self, workflow: Workflow[Input] | str, payload: Input = NO_PAYLOAD, **options: Any
    ) -> Execution:
        """Start a run, as `Session.start` does. A `Workflow` is defined first."""
    @overload
    def run(
        self, workflow: Workflow[Input] | str, payload: Input = NO_PAYLOAD, *, type: type[Typed]
    ) -> Typed: ...
    @overload
    def run(
        self, workflow: Workflow[Input] | str, payload: Input = NO_PAYLOAD, *, type: Any = None
    ) -> Any: ...
    def settle(self) -> None:
        """Return once all that remains is to wait: for time, an approval or a command."""
    def skip(self, duration: Seconds) -> None:
        """Let time pass at once. All that falls due on the way happens, in order."""
    def finish(self, run: Execution) -> Status:
        """Skip time until *run* is over. Raises `Conflict` if only a person could move it on."""
    def approvals(self) -> list[Approval]:
        """The approvals that are open once the engine has settled."""
    def crash_and_restart(self, *, down_for: Seconds = 0) -> None:
        """Lose all that is not stored, as `kill -9` would, and open a new engine on the store.

        Unlike then, `finally` blocks run, and a plain `def` that is at work goes on unheard.
        """
    def close(self) -> None:
        """Give work in flight the shutdown timeout, and end the engine's threads."""
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None: ...

def open_harness(
    store: str | os.PathLike[str] | None = None,
    *,
    settings: Settings | Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
    runtime: LoopName = "trio",
) -> Harness:
    """A harness in a thread of its own. Time passes as usual there, and can be skipped too.

    Without a *store* it has a SQLite file, which goes when it is closed. For workflows that are
    written for `yukta.aio`, give `runtime="asyncio"`; asyncio's own sleeps are not skipped.
    """
