# Written by `make stubs`. Edit the classes that these mirror.
"""Yukta for programs with no event loop: the same API, with calls that block."""

import os
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from datetime import datetime
from typing import Any, Generic, Literal, Self, Unpack, overload

import yukta
from yukta import events
from yukta.catalogue import NodeType
from yukta.control.admission import Limits
from yukta.control.compiling import SessionSource
from yukta.control.event_feed import Types
from yukta.control.ticker import Missed, Overlap, Schedule
from yukta.definition.builder import Input, Workflow
from yukta.definition.functions import Seconds
from yukta.definition.layout import Layout
from yukta.definition.records import SessionDefinition, WorkflowDefinition
from yukta.definition.versions import Diff, Version
from yukta.engine import Returned
from yukta.errors import Problem, Unavailable
from yukta.events import ControlOutcome
from yukta.execution import Typed
from yukta.listings import RunFilter
from yukta.nodes import LoopName, Node
from yukta.placement.base import Worker
from yukta.progress import LiveNode, Progress, RunSummary
from yukta.runtime.feeds import Item, LogLine
from yukta.runtime.status_history import Snapshot
from yukta.settings import SettingGroups
from yukta.status import Status, StopMode
from yukta.supervisors import SupervisorStatus
from yukta.values import NO_PAYLOAD, Json

class Reader(Generic[Item]):
    """Iterate over it to follow a run until that is over."""
    def next_batch(self, *, wait: bool = True) -> list[Item]:
        """The next items. Empty at the end or, unless *wait*, when there are no more yet."""
    def so_far(self) -> list[Item]:
        """The items that have come and have not been read."""
    def __iter__(self) -> Self: ...
    def __next__(self) -> Item: ...
    @property
    def __class_getitem__(self) -> Any: ...

class Subscription:
    """A reader that falls 10,000 events behind is cut off: after those it gets `OverLimit`."""
    def close(self) -> None: ...
    def next_batch(self) -> list[events.Event]:
        """Some of the events that are waiting, once there are any. Empty when it is closed."""
    def __enter__(self) -> Self: ...
    def __exit__(self, *_: object) -> None: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> events.Event: ...

class Observation:
    """Listens from the moment it is made. Leave its `with` block, or `close` it, to stop."""
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_: object) -> None: ...

class Approval:
    """A message that waits for an answer."""
    @property
    def id(self) -> str: ...
    @property
    def execution_id(self) -> str: ...
    @property
    def session_id(self) -> str: ...
    @property
    def workflow_id(self) -> str: ...
    @property
    def node_id(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def since(self) -> datetime: ...
    @property
    def expires(self) -> datetime | None: ...
    @property
    def decisions(self) -> tuple[str, ...] | None: ...
    @property
    def payload(self) -> Json: ...
    def answer(self, decision: str, data: Any = None, *, by: str | None = None) -> None:
        """Of any number of answers one wins, and the others raise `Conflict`."""

class ExecutionNode:
    """Each command returns once it is applied and stored. *by* names its sender in the audit."""
    @property
    def id(self) -> str: ...
    def pause(self, *, by: str | None = None) -> None:
        """Let no more messages in. Those already in the node finish."""
    def resume(self, *, by: str | None = None) -> None:
        """Open the gate, also after a breakpoint or in step mode."""
    def stop(
        self, *, immediate: bool = False, reason: str | None = None, by: str | None = None
    ) -> None:
        """Cut the node's input. Its current work finishes, unless *immediate*."""
    def skip(self, on: bool = True, *, by: str | None = None) -> None:
        """From the next message on, pass this processor's input through untouched."""
    def step_mode(self, on: bool = True, *, by: str | None = None) -> None: ...
    def step(self, *, by: str | None = None) -> None:
        """In step mode, let one more message in. Steps add up."""
    def breakpoint(self, field: str, equals: Any, *, by: str | None = None) -> None:
        """Pause the node before each message whose *field* has the same text as *equals*.

        *field* is `payload`, `payload.a.b` or `metadata.key`.
        """
    def clear_breakpoint(self, *, by: str | None = None) -> None:
        """A node that the breakpoint has paused stays paused until it is resumed."""
    def signal(
        self,
        name: str,
        decision: str,
        data: Any = None,
        *,
        approval_id: str | None = None,
        by: str | None = None,
    ) -> None:
        """Answer an approval. Without an id: the only open one, or the first before it opens."""
    def retry(self, *, by: str | None = None) -> Execution:
        """A new run that redoes only what had not succeeded, after this node failed or timed out.

        It keeps the idempotency keys, and begins with the results so far.
        """
    def admin(self, command: dict[str, Any]) -> Json:
        """Pass *command* to the live node's `admin` method, and return its answer.

        No supervisor reviews this, so it may not carry an answer to an approval.
        """

class Execution:
    """One run of a workflow. Cancelling a call here never cancels the run; `stop` does."""
    @property
    def id(self) -> str: ...
    @property
    def reused(self) -> bool:
        """Whether the `start` that gave this handle found the run by its key, and began none."""
    @property
    def session_id(self) -> str: ...
    @property
    def workflow_id(self) -> str: ...
    @property
    def payload(self) -> Json: ...
    @property
    def definition(self) -> Json:
        """The workflow that it began with, in JSON."""
    @property
    def is_over(self) -> bool:
        """Whether `wait` would return at once, as far as this engine has heard."""
    def wait(self) -> Status:
        """The final status, once the run has ended, cleaned up, undone its work and been stored.

        Raises `Unavailable` if the engine closes first; the run goes on at the next open.
        """
    def next_approval(self) -> Approval:
        """The oldest open approval of this run or its children, once there is one.

        Raises `Conflict` if the run ends first.
        """
    def peek(self) -> Progress:
        """The progress at this instant. Unlike `progress`, it may show what is not stored yet.

        Of a run that another engine owns, it shows what was last read.
        """
    def progress(self) -> Progress: ...
    @overload
    def result(self, node: str | None = None, *, type: type[Typed]) -> Typed: ...
    @overload
    def result(self, node: str | None = None, *, type: Any = None) -> Any: ...
    @overload
    def results(
        self, node: str | None = None, *, type: type[Typed], partial: bool = False
    ) -> list[Typed]: ...
    @overload
    def results(
        self, node: str | None = None, *, type: Any = None, partial: bool = False
    ) -> list[Any]: ...
    @overload
    def stream(self, node: str | None = None, *, type: type[Typed]) -> Reader[Typed]: ...
    @overload
    def stream(self, node: str | None = None, *, type: Any = None) -> Reader[Any]: ...
    def logs(self, node: str | None = None, *, start: int = 0) -> Reader[LogLine]:
        """`await` it for the lines so far, or follow them with `async for`.

        *start* is the `sequence` of the first one wanted. Those numbers outlast a crash.
        """
    def result_events(
        self, node: str | None = None, *, start: int = 0
    ) -> Reader[yukta.ResultEvent]:
        """The results, each terminal's end, and the run's end. It is read like `logs`."""
    def snapshots(self, *, start: int | None = None, history: bool = True) -> Reader[Snapshot]:
        """The progress after each change of a status. It is read like `logs`.

        With neither *start* nor *history*, it begins with the latest.
        """
    def last_results(self) -> dict[str, Json]:
        """The latest result of each terminal that has one."""
    def pause(self, *, by: str | None = None) -> None:
        """Close every node's gate and hold every clock. *by* names the sender in the audit."""
    def resume(self, *, by: str | None = None) -> None:
        """Undo `pause`. A node that was paused by itself stays so."""
    def stop(
        self,
        mode: StopMode | str = StopMode.DRAIN,
        *,
        reason: str | None = None,
        by: str | None = None,
    ) -> None:
        """End the run as `STOPPED`. Nothing happens to a run that has ended.

        `DRAIN` lifts all pauses, ends the sources and lets messages flow out; it returns at once.
        `CANCEL` and `KILL` cancel every node, and return when those have cleaned up.
        """
    def set_priority(self, priority: float, *, by: str | None = None) -> None:
        """Move a queued run behind the others of that priority. Higher runs first."""
    def restart(self, from_node: str | None = None, *, by: str | None = None) -> Execution:
        """A new run of the same graph on the same payload, with new idempotency keys.

        With *from_node*, only that node and those after it run, on what the others sent before.
        This run is cancelled if it is live.
        """
    def recover(self, *, by: str | None = None) -> Execution:
        """A new run that takes up the unfinished work of this `ABORTED` one."""
    def node(self, node_id: str) -> ExecutionNode: ...

class Session:
    """A named group of workflows, with their runs, approvals, versions and schedules."""
    @property
    def id(self) -> str: ...
    @property
    def workflow_ids(self) -> list[str]: ...
    @property
    def definition(self) -> SessionDefinition:
        """What is saved now. Its dicts are the engine's own: never change them."""
    def workflow(self, id: str, version: str | None = None) -> WorkflowDefinition:
        """One workflow of `definition`, or one of its saved versions."""
    def layout(self, workflow: str) -> Layout:
        """Its ports and order, and whatever keeps this engine from running it."""
    def start(
        self,
        workflow: str | Workflow[Input],
        payload: Input = NO_PAYLOAD,
        *,
        key: str | None = None,
        key_expires: bool = False,
        priority: float | None = None,
        version: str | None = None,
        paused: bool = False,
    ) -> Execution:
        """Start a run, and return once it is stored. No payload is `{}`.

        While a run that was started with *key* is retained, the same key gives that run, or
        `Conflict` if the payload differs. If *key_expires*, that holds only for
        `yukta.start.idempotency-ttl` after the run's end.

        *version*, or the payload's `yukta.version`, picks a saved version. If the store cannot
        take the run, this raises `Unavailable` and none begins.

        A run that finds no slot is queued by *priority*, or the payload's `yukta.priority`, or else
        refused with `OverLimit`. A *paused* one does nothing until it is resumed.
        """
    @overload
    def run(
        self,
        workflow: str | Workflow[Input],
        payload: Input = NO_PAYLOAD,
        *,
        key: str | None = None,
        priority: float | None = None,
        version: str | None = None,
        type: type[Typed],
    ) -> Typed: ...
    @overload
    def run(
        self,
        workflow: str | Workflow[Input],
        payload: Input = NO_PAYLOAD,
        *,
        key: str | None = None,
        priority: float | None = None,
        version: str | None = None,
        type: Any = None,
    ) -> Any: ...
    def stop_all(
        self,
        workflow: str | Workflow,
        mode: StopMode | str = StopMode.DRAIN,
        *,
        reason: str | None = None,
        by: str | None = None,
    ) -> list[str]:
        """Stop each unfinished run of a workflow, and return their ids.

        A veto spares only the run that it is about, and is raised once the others are stopped.
        """
    def find(self, workflow: str | Workflow, key: str) -> Execution:
        """The run that was started with the idempotency key *key*."""
    def history(
        self, workflow: str | None = None, **matching: Unpack[RunFilter]
    ) -> list[RunSummary]:
        """The newest runs first. For the next page, pass the last execution id as `before`."""
    def approvals(
        self,
        execution: Execution | str | None = None,
        *,
        after: tuple[datetime, str] | None = None,
        limit: int | None = None,
    ) -> list[Approval]:
        """The open approvals, the oldest first: of all runs, or of one and its children.

        For the next page, pass the last one's `since` and `id` as *after*.
        """
    def approval(self, id: str) -> Approval: ...
    def schedule(
        self,
        workflow: str | Workflow[Input],
        *,
        cron: str | None = None,
        every: Seconds | None = None,
        id: str | None = None,
        payload: Input = NO_PAYLOAD,
        zone: str = "UTC",
        missed: Missed = "latest",
        overlap: Overlap = "skip",
    ) -> Schedule:
        """Start one run for each tick. It adds or updates by *id*, so call it at every boot.

        *missed* says which of the ticks that passed while no engine ran are made up. *overlap*
        says what a tick does while the schedule's previous run is unfinished.
        """
    def unschedule(self, id: str) -> None: ...
    def schedules(self) -> list[Schedule]: ...
    def versions(self, workflow: str) -> list[Version]:
        """The newest 20 saves that changed the workflow, the newest first."""
    def diff(self, workflow: str, older: str, newer: str | None = None) -> Diff:
        """What changed between two versions, or between one and the current definition."""
    def note(self, workflow: str, version: str, text: str | None) -> None:
        """Put a note on a version. Blank text clears it."""
    def rollback(self, workflow: str, version: str) -> Version:
        """Save an old version as the newest. Live runs keep their own graphs."""
    def delete_workflow(self, workflow: str, *, force: bool = False, by: str | None = None) -> None:
        """Remove a workflow with its versions and schedules. Its runs' history stays.

        Unfinished runs raise `Conflict`, unless *force* cancels them.
        """
    def delete(self, *, force: bool = False, by: str | None = None) -> None:
        """Remove the session: all its workflows, as by `delete_workflow`, and its stored values."""
    def to_json(self) -> Json:
        """The session in the form that `Engine.load` takes."""
    def to_mermaid(self, workflow: str) -> str: ...

class Engine:
    """Made by `open_engine`. Two engines share at most their store."""
    @property
    def durable(self) -> bool:
        """Whether runs outlast this engine."""
    @property
    def role(self) -> Literal["active", "standby"] | None:
        """Under `yukta.ha.mode`. A standby reads and passes commands on, but starts no run."""
    @property
    def settings(self) -> SettingGroups: ...
    def define(self, session: str, *workflows: Workflow) -> Session:
        """Add or update just these workflows, and bind their functions. Raises `Invalid`."""
    def load(self, source: SessionSource, *, keep_others: bool = False) -> Session:
        """Replace a whole session by one in the JSON format, from a path or a dict.

        Stored workflows that it lacks are deleted with their versions, unless *keep_others*.
        """
    def save(
        self, session: str, workflow: Mapping[str, Json], *, replacing: str | None = None
    ) -> Version:
        """Add one workflow in JSON, or with *replacing* update it from that version.

        If its newest version is any other, someone else has saved it: that raises `Conflict`.
        """
    def validate(self, *sources: SessionSource | Workflow) -> list[Problem]:
        """Every problem and warning that `load` or `define` would find. Nothing is saved."""
    def session(self, id: str) -> Session: ...
    def layout(self, draft: Mapping[str, Json], session: str = "") -> Layout:
        """Check one workflow in JSON, as though it were in *session*. Nothing is saved."""
    def sessions(
        self, *, only: Collection[str] | None = None, after: str = "", limit: int | None = None
    ) -> list[Session]:
        """By id. For the next page, pass the last one as *after*."""
    def execution(self, id: str) -> Execution: ...
    def live_execution(self, id: str) -> Execution | None:
        """Without waiting, as an observer needs it. None once the run is over."""
    def executions(
        self,
        *,
        sessions: Collection[str] | None = None,
        workflow: str | None = None,
        **matching: Unpack[RunFilter],
    ) -> list[RunSummary]:
        """The runs of all sessions, or of some, paged like `Session.history`."""
    def approvals(
        self,
        *,
        sessions: Collection[str] | None = None,
        after: tuple[datetime, str] | None = None,
        limit: int | None = None,
    ) -> list[Approval]:
        """The open approvals of all sessions, or of some, paged like `Session.approvals`."""
    def approval(self, id: str, *, sessions: Collection[str] | None = None) -> Approval: ...
    def count_approvals(self, *, sessions: Collection[str] | None = None) -> int: ...
    def call_hook(
        self, session: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> Execution:
        """Start the workflow whose trigger owns *path*. Raises `Vetoed` if that refuses."""
    def events(
        self,
        *,
        execution: Execution | str | None = None,
        types: Types = None,
        where: Callable[[Any], bool] | None = None,
        payloads: bool = True,
    ) -> Subscription:
        """Subscribe to events from now on: `with engine.events() as feed: async for event in feed`.

        *types* are classes from `yukta.events`, base classes included. The default is all but
        measurements and those about single messages. Without *payloads*, a run's status comes
        without its start payload, so that a slow reader holds little.
        """
    def observe(
        self,
        observer: Callable[[Any], object],
        *,
        execution: Execution | str | None = None,
        session: str | None = None,
        types: Types = None,
        everywhere: bool = False,
    ) -> Observation:
        """Like `events`, but *observer* is called with each event as it happens.

        That is in the middle of a step, so it must be quick, and must change nothing in the engine.
        With a *session* and no *execution*, it hears only of that session's runs. It hears of the
        runs of other engines on the store only with *everywhere*.
        """
    def audit(
        self,
        execution: Execution | str | None = None,
        *,
        sessions: Collection[str] | None = None,
        limit: int = 100,
    ) -> list[ControlOutcome]:
        """The commands that were applied or refused, the newest first."""
    def check_health(self) -> None:
        """Raises `Unavailable` if the engine is closing, or its store fails."""
    @property
    def outage(self) -> Unavailable | None:
        """Why the last commit failed, until one succeeds."""
    def gauges(self) -> dict[str, float]:
        """Figures that are read off the engine as it is, by their names as metrics."""
    def limits(self) -> Limits: ...
    def set_limits(
        self,
        *,
        max_concurrent: int | None = None,
        max_per_workflow: int | None = None,
        max_per_session: int | None = None,
        by: str | None = None,
    ) -> Limits:
        """Change the caps that are given; 0 is none. They then outlast the engine and its settings.

        Waiters that now fit are let in, and runs over a lowered cap finish.
        """
    def live_nodes(self, workflow: str | None = None) -> list[LiveNode]: ...
    def in_asyncio(self, function: Callable[[], Awaitable[Returned]]) -> Returned:
        """Await `function()` on the loop of the engine's asyncio nodes."""
    def supervisors(self) -> list[SupervisorStatus]:
        """In the order in which they review."""
    def workers(self) -> list[Worker]:
        """The remote workers whose leases hold, by id."""
    def register(self, node_type: type[Node] | Callable[..., Any]) -> None:
        """Add or replace a node type. New runs get it; live ones keep what they began with."""
    def unregister(self, type: str) -> None:
        """Live runs go on. Starting a workflow that needs the type raises `Unavailable`."""
    def catalogue(self) -> list[NodeType]: ...
    def close(self) -> None:
        """Give work in flight the shutdown timeout, and end the engine's threads."""
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None: ...

def open_engine(
    store: str | os.PathLike[str],
    *,
    settings: yukta.Settings | Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
    runtime: LoopName = "trio",
) -> Engine:
    """Open an engine in a thread of its own. Any thread may use it.

    Use it in a `with` block, or call `close`. One that is still open is closed at exit.
    *runtime* is the loop of `async def` functions that ask for none.
    """
