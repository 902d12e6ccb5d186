"""The handles on one run, and on one of its approvals."""

import contextlib
from datetime import UTC, datetime
from typing import Any, TypeVar, overload

import attrs
import msgspec
import trio

from yukta.cluster.elsewhere import NotElsewhere
from yukta.commands import Action, Command
from yukta.control.approvals import approval_id
from yukta.control.bus import node_index
from yukta.control.steering import stop_mode
from yukta.errors import BadInput, Conflict, ExecutionFailed, Invalid, Unavailable
from yukta.execution_node import ExecutionNode
from yukta.journal import Fault, RunFile
from yukta.nodes import Role
from yukta.progress import Progress, progress_of
from yukta.runtime.deliveries import Delivery
from yukta.runtime.feeds import LogLine, LogStream, Reader, ResultStream, read_results
from yukta.runtime.lane import Lane
from yukta.runtime.result_events import ResultEvents, last_results
from yukta.runtime.runtime import Runtime
from yukta.runtime.status_history import Snapshot, StatusStream
from yukta.status import Status, StopMode
from yukta.values import Json, copy_json

Typed = TypeVar("Typed")

_OWNER_SECONDS = 1
_SUCCESS = Status.SUCCESS  # an enum's attributes are slow to read


def sealed_argument(runtime: Runtime, value: Any, name: str) -> Json:
    try:
        return runtime.codec.seal(value, name)
    except BadInput as error:
        raise Invalid(str(error)) from None


class Execution:
    """One run of a workflow. Cancelling a call here never cancels the run; `stop` does."""

    __slots__ = ("_file", "_reused", "_runtime")

    def __init__(self, runtime: Runtime, file: RunFile, reused: bool = False) -> None:
        self._runtime, self._file, self._reused = runtime, file, reused

    def __repr__(self) -> str:
        return f"<Execution {self.id} of {self.workflow_id!r}: {self._file.record.status}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Execution) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def id(self) -> str:
        return self._file.record.id

    @property
    def reused(self) -> bool:
        """Whether the `start` that gave this handle found the run by its key, and began none."""
        return self._reused

    @property
    def session_id(self) -> str:
        return self._file.record.outline.session_id

    @property
    def workflow_id(self) -> str:
        return self._file.record.outline.workflow_id

    @property
    def payload(self) -> Json:
        return copy_json(self._file.record.payload)

    @property
    def definition(self) -> Json:
        """The workflow that it began with, in JSON."""
        return copy_json(self._file.record.outline.definition)

    @property
    def is_over(self) -> bool:
        """Whether `wait` would return at once, as far as this engine has heard."""
        record = self._file.record
        return record.ended is not None and not (record.elsewhere or self.id in self._runtime.live)

    async def wait(self) -> Status:
        """The final status, once the run has ended, cleaned up, undone its work and been stored.

        Raises `Unavailable` if the engine closes first; the run goes on at the next open.
        """
        record = self._file.record
        while (run := self._runtime.live.get(record.id)) is not None or record.elsewhere:
            if run is None:
                await self._runtime.elsewhere.catch_up(self._file, None, wait=True)
            else:
                await run.wait_over()
        self._check_ended()
        return record.status

    async def next_approval(self) -> "Approval":
        """The oldest open approval of this run or its children, once there is one.

        Raises `Conflict` if the run ends first.
        """
        runtime = self._runtime
        with contextlib.suppress(NotElsewhere):
            while self._file.record.elsewhere:
                if fields := await runtime.elsewhere.ask(self._file, "next approval"):
                    return Approval._from_fields(runtime, fields)
        run = runtime.live.get(self.id)
        while run is not None and not run.over:
            if waits := [Approval.of(*wait) for wait in runtime.approvals.within(run)]:
                await runtime.committed()
                return min(waits, key=lambda each: each.since)
            await run.wait_for_news()
        if self._file.record.elsewhere or self.id in runtime.live:
            return await self.next_approval()
        self._check_ended()
        raise Conflict(
            f"Execution {self.id} has ended {self._file.record.status}, and asks nothing"
        )

    def peek(self) -> Progress:
        """The progress at this instant. Unlike `progress`, it may show what is not stored yet.

        Of a run that another engine owns, it shows what was last read.
        """
        return progress_of(self._file.record, self._runtime.live.get(self.id))

    async def progress(self) -> Progress:
        runtime = self._runtime
        await runtime.scheduler.breathe()
        if self._file.record.elsewhere:
            # Only the owner knows what waits at a gate. If it is silent, the store knows the rest.
            with trio.move_on_after(_OWNER_SECONDS), contextlib.suppress(NotElsewhere):
                told = await runtime.elsewhere.ask(self._file, "progress")
                return msgspec.convert(told, Progress)
            await runtime.elsewhere.refresh(self._file)
            if self._file.record.elsewhere:
                return progress_of(self._file.record, None)
        if (run := runtime.live.get(self.id)) is None:
            self._check_ended()
            if runtime.store.durable and not runtime.closed:  # a rerun may have been noted since
                stored = await runtime.store.find_run(self.id)
                return progress_of((stored or self._file).record, None)
            return progress_of(self._file.record, None)
        progress = progress_of(run.record, run)
        try:
            await runtime.committed(patient=False)
        except Unavailable:  # an end that is not stored may yet be lost
            return attrs.evolve(progress, status=Status.RUNNING, end_time=None)
        return progress

    @overload
    async def result(self, node: str | None = None, *, type: type[Typed]) -> Typed: ...
    @overload
    async def result(self, node: str | None = None, *, type: Any = None) -> Any: ...
    async def result(self, node: str | None = None, *, type: Any = None) -> Any:
        """The only result, of the run or of one terminal. Raises `Conflict` if not exactly one."""
        results = await self.results(node, type=type)
        if len(results) != 1:
            found = f"{len(results)} results" if results else "no result"
            raise Conflict(
                f"Execution {self.id} has {found}; use results(), or .collect() in the workflow"
            )
        return results[0]

    @overload
    async def results(
        self, node: str | None = None, *, type: type[Typed], partial: bool = False
    ) -> list[Typed]: ...
    @overload
    async def results(
        self, node: str | None = None, *, type: Any = None, partial: bool = False
    ) -> list[Any]: ...
    async def results(
        self, node: str | None = None, *, type: Any = None, partial: bool = False
    ) -> list[Any]:
        """Every result, as *type* if one is given.

        It waits, and raises `ExecutionFailed` unless the run succeeds. With *partial* it returns
        at once what has arrived.
        """
        terminal = None if node is None else self._terminal(node)
        runtime, record = self._runtime, self._file.record
        if partial:
            await trio.lowlevel.checkpoint()
        elif record.status is not _SUCCESS or record.id in runtime.live or runtime.committer:
            await self.wait()
            self._raise_unless_succeeded()
        return await read_results(runtime, self._file, terminal, type, patient=not partial)

    @overload
    def stream(self, node: str | None = None, *, type: type[Typed]) -> Reader[Typed]: ...
    @overload
    def stream(self, node: str | None = None, *, type: Any = None) -> Reader[Any]: ...
    def stream(self, node: str | None = None, *, type: Any = None) -> Reader[Any]:
        """Every result from the first, as it arrives; then `ExecutionFailed` if the run failed."""
        terminal = None if node is None else self._terminal(node)
        return ResultStream(self._runtime, self._file, terminal, type, self._raise_unless_succeeded)

    def logs(self, node: str | None = None, *, start: int = 0) -> Reader[LogLine]:
        """`await` it for the lines so far, or follow them with `async for`.

        *start* is the `sequence` of the first one wanted. Those numbers outlast a crash.
        """
        index = None if node is None else self._index(node)
        return LogStream(self._runtime, self._file, index, start)

    def result_events(self, node: str | None = None, *, start: int = 0) -> ResultEvents:
        """The results, each terminal's end, and the run's end. It is read like `logs`."""
        terminal = None if node is None else self._terminal(node)
        return ResultEvents(self._runtime, self._file, terminal, start)

    def snapshots(self, *, start: int | None = None, history: bool = True) -> Reader[Snapshot]:
        """The progress after each change of a status. It is read like `logs`.

        With neither *start* nor *history*, it begins with the latest.
        """
        return StatusStream(self._runtime, self._file, start, history)

    async def last_results(self) -> dict[str, Json]:
        """The latest result of each terminal that has one."""
        return await last_results(self._runtime, self._file)

    async def pause(self, *, by: str | None = None) -> None:
        """Close every node's gate and hold every clock. *by* names the sender in the audit."""
        await self._send(Action.PAUSE_WORKFLOW, actor=by)

    async def resume(self, *, by: str | None = None) -> None:
        """Undo `pause`. A node that was paused by itself stays so."""
        await self._send(Action.RESUME_WORKFLOW, actor=by)

    async def stop(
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
        await self._send(Action.STOP_WORKFLOW, mode=stop_mode(mode).value, reason=reason, actor=by)

    async def set_priority(self, priority: float, *, by: str | None = None) -> None:
        """Move a queued run behind the others of that priority. Higher runs first."""
        await self._send(Action.SET_PRIORITY, arguments={"priority": priority}, actor=by)

    async def restart(self, from_node: str | None = None, *, by: str | None = None) -> "Execution":
        """A new run of the same graph on the same payload, with new idempotency keys.

        With *from_node*, only that node and those after it run, on what the others sent before.
        This run is cancelled if it is live.
        """
        action = Action.RESTART if from_node is None else Action.RESTART_FROM_NODE
        return await self._rerun(action, from_node, None, by)

    async def recover(self, *, by: str | None = None) -> "Execution":
        """A new run that takes up the unfinished work of this `ABORTED` one."""
        return await self._rerun(Action.RESTART, None, "RECOVER", by)

    async def _send(
        self, action: Action, node_id: str | None = None, **fields: Any
    ) -> RunFile | None:
        return await self._runtime.bus.execute(
            Command(action, self.id, node_id, **fields), self._file
        )

    async def _rerun(
        self, action: Action, node_id: str | None, mode: str | None, by: str | None
    ) -> "Execution":
        made = await self._send(action, node_id, mode=mode, actor=by)
        assert made is not None
        return Execution(self._runtime, made)

    def node(self, node_id: str) -> ExecutionNode:
        self._index(node_id)
        return ExecutionNode(self, node_id)

    def _index(self, node_id: str) -> int:
        return node_index(self._file, node_id)

    def _sealed(self, value: Any, name: str) -> Json:
        return sealed_argument(self._runtime, value, name)

    def _terminal(self, node_id: str) -> int:
        nodes, index = self._file.record.outline.nodes, self._index(node_id)
        if nodes[index].role is not Role.TERMINAL:
            terminals = ", ".join(node.id for node in nodes if node.role is Role.TERMINAL)
            raise Invalid(f"{node_id!r} is not a terminal; results come from {terminals}")
        return index

    def _check_ended(self) -> None:
        if self._file.record.ended is None or self._file.record.id in self._runtime.left:
            raise Unavailable(
                f"the engine closed while execution {self.id} was unfinished", "shutdown"
            )

    def _raise_unless_succeeded(self) -> None:
        record = self._file.record
        if record.status is _SUCCESS:
            return
        self._check_ended()
        fault = record.fault or Fault(None, "")
        error = ExecutionFailed(
            record.id,
            record.status,
            fault.node_id,
            fault.error or None,
            fault.traceback,
            record.cause,
        )
        if record.cause is None and fault.traceback:
            error.add_note(fault.traceback)
        raise error from record.cause


@attrs.frozen
class Approval:
    """A message that waits for an answer."""

    _runtime: Runtime = attrs.field(repr=False, eq=False)
    id: str
    execution_id: str
    session_id: str
    workflow_id: str
    node_id: str
    name: str
    since: datetime
    expires: datetime | None
    decisions: tuple[str, ...] | None
    """What it takes besides `approve` and `reject`. None is any word."""
    _payload: Json = attrs.field(hash=False)

    @property
    def payload(self) -> Json:
        return copy_json(self._payload)

    @classmethod
    def of(cls, lane: Lane, delivery: Delivery) -> "Approval":
        parked, record = delivery.progress.parked, lane.run.record
        assert parked is not None and parked.signal is not None
        decisions = lane.node.traits.signals[parked.signal]
        return cls(
            lane.run.runtime,
            approval_id(lane, delivery),
            record.id,
            record.outline.session_id,
            record.outline.workflow_id,
            lane.node.id,
            parked.signal,
            datetime.fromtimestamp(parked.since, UTC),
            None if parked.until is None else datetime.fromtimestamp(parked.until, UTC),
            None if decisions is None else tuple(decisions),
            delivery.payload if parked.shown is None else parked.shown,
        )

    def _fields(self) -> Json:
        return attrs.astuple(self, recurse=False)[1:]

    @classmethod
    def _from_fields(cls, runtime: Runtime, fields: Json) -> "Approval":
        kinds = (field.type for field in attrs.fields(cls)[1:])
        return cls(runtime, *map(msgspec.convert, fields, kinds))

    async def answer(self, decision: str, data: Any = None, *, by: str | None = None) -> None:
        """Of any number of answers one wins, and the others raise `Conflict`."""
        execution = Execution(self._runtime, await self._runtime.file_of(self.execution_id))
        node = execution.node(self.node_id)
        await node.signal(self.name, decision, data, approval_id=self.id, by=by)
