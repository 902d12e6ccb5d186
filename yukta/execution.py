"""The handles on one run: the execution, its nodes, and its approvals."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

import attrs
import trio

from yukta.control import reruns
from yukta.control.approvals import approval_id
from yukta.errors import BadInput, Conflict, ExecutionFailed, Invalid, NotFound, Unavailable
from yukta.journal import Fault, RunFile
from yukta.nodes import Role
from yukta.outcomes import Answer
from yukta.progress import Progress, progress_of
from yukta.records import nearest
from yukta.runtime.deliveries import Delivery
from yukta.runtime.feeds import LogStream, ResultStream, read_results
from yukta.runtime.lane import Lane
from yukta.runtime.run import Run
from yukta.runtime.runtime import Runtime
from yukta.status import Status, StopMode
from yukta.values import Json, copy_json


def sealed_argument(runtime: Runtime, value: Any, name: str) -> Json:
    try:
        return runtime.codec.seal(value, name)
    except BadInput as error:
        raise Invalid(str(error)) from None


def _answer(runtime: Runtime, decision: str, data: Any, by: str | None) -> Answer:
    runtime.check_open()
    given = {"decision": decision, "data": data, "by": by}
    return Answer(**sealed_argument(runtime, given, "answer"))


class Execution:
    """One run of a workflow. Cancelling a call here never cancels the run; `stop` does."""

    __slots__ = ("_file", "_runtime")

    def __init__(self, runtime: Runtime, file: RunFile) -> None:
        self._runtime, self._file = runtime, file

    def __repr__(self) -> str:
        return f"<Execution {self.id} of {self.workflow_id!r}: {self._file.record.status}>"

    @property
    def id(self) -> str:
        return self._file.record.id

    @property
    def session_id(self) -> str:
        return self._file.record.outline.session_id

    @property
    def workflow_id(self) -> str:
        return self._file.record.outline.workflow_id

    async def wait(self) -> Status:
        """The final status, once the run has ended, cleaned up, undone its work and been stored.

        Raises `Unavailable` if the engine closes first; the run goes on at the next open.
        """
        record = self._file.record
        if (run := self._runtime.live.get(record.id)) is not None:
            await run.wait_over()
        self._check_ended()
        return record.status

    async def progress(self) -> Progress:
        runtime = self._runtime
        await runtime.scheduler.breathe()
        if (run := runtime.live.get(self.id)) is None:
            return progress_of(self._file.record, None)
        progress = progress_of(run.record, run.held)
        try:
            await runtime.committed(patient=False)
        except Unavailable:  # an end that is not stored may yet be lost
            return attrs.evolve(progress, status=Status.RUNNING, end_time=None)
        return progress

    async def result(self, node: str | None = None, *, type: Any = None) -> Any:
        """The only result, of the run or of one terminal. Raises `Conflict` if not exactly one."""
        results = await self.results(node, type=type)
        if len(results) != 1:
            found = f"{len(results)} results" if results else "no result"
            raise Conflict(
                f"Execution {self.id} has {found}; use results(), or .collect() in the workflow"
            )
        return results[0]

    async def results(
        self, node: str | None = None, *, type: Any = None, partial: bool = False
    ) -> list[Any]:
        """Every result, as *type* if one is given.

        It waits, and raises `ExecutionFailed` unless the run succeeds. With *partial* it returns
        at once what has arrived.
        """
        terminal = None if node is None else self._terminal(node)
        if partial:
            await trio.lowlevel.checkpoint()
        elif await self.wait() is not Status.SUCCESS:
            self._raise_unless_succeeded()
        return await read_results(self._runtime, self._file, terminal, type)

    def stream(self, node: str | None = None, *, type: Any = None) -> AsyncIterator[Any]:
        """Every result from the first, as it arrives; then `ExecutionFailed` if the run failed."""
        terminal = None if node is None else self._terminal(node)
        return ResultStream(self._runtime, self._file, terminal, type, self._raise_unless_succeeded)

    def logs(self, node: str | None = None) -> LogStream:
        """`await` it for the lines so far, or follow them with `async for`."""
        return LogStream(self._runtime, self._file, None if node is None else self._index(node))

    async def stop(self, mode: StopMode | str = StopMode.DRAIN) -> None:
        """End the run as `STOPPED`. Nothing happens to a run that has ended.

        `DRAIN` ends the sources and lets messages flow out; it returns at once. `CANCEL` and
        `KILL` cancel every node, and return when those have cleaned up.
        """
        if (chosen := StopMode.__members__.get(str(mode).upper())) is None:
            raise Invalid(f"the stop modes are {', '.join(StopMode)}; got {mode!r}")
        if (run := self._runtime.live.get(self.id)) is not None:
            run.stop(chosen)
            await (self._runtime.committed() if chosen is StopMode.DRAIN else run.wait_over())

    async def restart(self, from_node: str | None = None) -> "Execution":
        """A new run of the same graph on the same payload, with new idempotency keys.

        With *from_node*, only that node and those after it run, on what the others sent before.
        This run is cancelled if it is live.
        """
        index = None if from_node is None else self._index(from_node)
        return self._of(await reruns.restart(self._runtime, self.id, index))

    async def recover(self) -> "Execution":
        """A new run that takes up the unfinished work of this `ABORTED` one."""
        return self._of(await reruns.recover(self._runtime, self.id))

    def _of(self, run: Run) -> "Execution":
        return Execution(self._runtime, run.file)

    def node(self, node_id: str) -> "ExecutionNode":
        return ExecutionNode(self, self._index(node_id))

    def _index(self, node_id: str) -> int:
        ids = [node.id for node in self._file.record.outline.nodes]
        if node_id not in ids:
            raise NotFound(f"Node not found: {node_id}{nearest(str(node_id), ids)}")
        return ids.index(node_id)

    def _terminal(self, node_id: str) -> int:
        nodes, index = self._file.record.outline.nodes, self._index(node_id)
        if nodes[index].role is not Role.TERMINAL:
            terminals = ", ".join(node.id for node in nodes if node.role is Role.TERMINAL)
            raise Invalid(f"{node_id!r} is not a terminal; results come from {terminals}")
        return index

    def _live(self) -> Run:
        self._runtime.check_open()
        run = self._runtime.live.get(self.id)
        if run is None or run.record.ended is not None:
            raise Conflict(f"Execution {self.id} has ended {self._file.record.status}")
        if run.held:
            raise Unavailable(f"Execution {self.id} is held: {run.held}")
        return run

    def _check_ended(self) -> None:
        if self._file.record.ended is None:
            raise Unavailable(f"the engine closed while execution {self.id} was unfinished")

    def _raise_unless_succeeded(self) -> None:
        record = self._file.record
        if record.status is Status.SUCCESS:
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
class ExecutionNode:
    """One node of one run."""

    _execution: Execution
    _index: int

    async def signal(
        self, name: str, decision: str, data: Any = None, *, by: str | None = None
    ) -> None:
        """Answer the node's only open approval, or its first one before it opens."""
        run = self._execution._live()
        answer = _answer(run.runtime, decision, data, by)
        run.runtime.approvals.signal(run, run.plan.graph.nodes[self._index], name, answer)
        await run.runtime.committed()

    async def retry(self) -> Execution:
        """A new run that redoes only what had not succeeded, after this node failed or timed out.

        It keeps the idempotency keys, and begins with the results so far.
        """
        execution = self._execution
        return execution._of(await reruns.retry(execution._runtime, execution.id, self._index))


@attrs.frozen
class Approval:
    """A message that waits for an answer."""

    _runtime: Runtime = attrs.field(repr=False, eq=False)
    id: str
    execution_id: str
    workflow_id: str
    node_id: str
    name: str
    since: datetime
    expires: datetime | None
    decisions: tuple[str, ...] | None
    """What it takes besides `approve` and `reject`. None is any word."""
    payload: Json = attrs.field(hash=False)

    @classmethod
    def of(cls, lane: Lane, delivery: Delivery) -> "Approval":
        parked, record = delivery.progress.parked, lane.run.record
        assert parked is not None and parked.signal is not None
        decisions = lane.node.traits.signals[parked.signal]
        return cls(
            lane.run.runtime,
            approval_id(lane, delivery),
            record.id,
            record.outline.workflow_id,
            lane.node.id,
            parked.signal,
            datetime.fromtimestamp(parked.since, UTC),
            None if parked.until is None else datetime.fromtimestamp(parked.until, UTC),
            None if decisions is None else tuple(decisions),
            copy_json(delivery.payload),
        )

    async def answer(self, decision: str, data: Any = None, *, by: str | None = None) -> None:
        """Of any number of answers one wins, and the others raise `Conflict`."""
        self._runtime.approvals.answer(self.id, _answer(self._runtime, decision, data, by))
        await self._runtime.committed()
