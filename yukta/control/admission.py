"""Caps on runs at once, and the queue of those that wait for a slot.

A queued run is an ordinary run whose gates are all closed. A child uses its parent's slot.
"""

import heapq
import itertools
from collections import Counter
from typing import TYPE_CHECKING, NoReturn

import attrs
import msgspec

from yukta.errors import Invalid, OverLimit
from yukta.journal import Fault, Outline
from yukta.runtime.scheduler import Timer
from yukta.runtime.status_history import tell
from yukta.status import Status
from yukta.values import encode

if TYPE_CHECKING:
    from yukta.runtime.run import Run
    from yukta.runtime.runtime import Runtime

Workflow = tuple[str, str]
CAPS = ("max_concurrent", "max_per_workflow", "max_per_session")


@attrs.frozen
class Limits:
    """0 is no limit."""

    max_concurrent: int
    max_per_workflow: int
    max_per_session: int
    queue_capacity: int
    running: int
    queued: int


def _workflow(run: "Run") -> Workflow:
    return run.record.outline.session_id, run.record.outline.workflow_id


class Admission:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime, settings = runtime, runtime.settings
        self._caps: dict[str, int] = {name: getattr(settings, name) for name in CAPS}
        self._changed_caps: dict[str, int] = {}
        self._change_caps({})
        self.slots: set[Run] = set()
        self._running = Counter[Workflow | str]()
        self._queued: dict[Run, Timer | None] = {}
        self._queued_of = Counter[Workflow]()
        # A heap for each workflow. An entry whose run has left or moved is dropped when met.
        self._heaps: dict[Workflow, list[tuple[float, int, Run]]] = {}
        self._places = itertools.count(1)
        self._admitting = False

    async def load(self) -> None:
        """Limits that were set on a live engine win over the settings."""
        if (data := await self._runtime.store.read_document("limits", "", "")) is not None:
            self._change_caps(msgspec.json.decode(data, type=dict[str, int]))
            self.count_slots()
            self._admit()

    def _change_caps(self, changes: dict[str, int]) -> None:
        self._caps |= changes
        self._changed_caps |= changes
        self.limited: bool = any(self._caps.values())  # without a cap, slots are not even counted

    def _under_way(self) -> list["Run"]:
        """Held runs count too, since they go on the moment that their workflow is defined."""
        tops = (run for run in self._runtime.live.values() if run.record.parent_id is None)
        return [run for run in tops if run.record.status is not Status.QUEUED]

    def count_slots(self) -> None:
        for run in self._under_way() if self.limited else ():
            self._occupy(run)

    def limits(self) -> Limits:
        running = len(self._under_way())
        capacity = self._runtime.settings.queue_capacity
        return Limits(
            **self._caps, queue_capacity=capacity, running=running, queued=len(self._queued)
        )

    def set_limits(self, changes: dict[str, int]) -> None:
        for name, value in changes.items():
            if name not in CAPS or type(value) is not int or value < 0:
                raise Invalid(f"{name}={value!r} is no limit; give a whole number, or 0 for none")
        self._change_caps(changes)
        self._runtime.store.write_document("limits", "", "", encode(self._changed_caps))
        self.count_slots()
        self._admit()

    def _fits(self, workflow: Workflow) -> bool:
        used = len(self.slots), self._running[workflow], self._running[workflow[0]]
        return all(not cap or n < cap for n, cap in zip(used, self._caps.values(), strict=True))

    def status_for(self, outline: Outline, must_take: bool = False) -> Status:
        """`RUNNING` or `QUEUED` for a new run. Raises `OverLimit` unless it *must_take* it."""
        workflow, settings = (outline.session_id, outline.workflow_id), self._runtime.settings
        if self._fits(workflow) and not (self._admitting and any(map(self._fits, self._heaps))):
            return Status.RUNNING
        if must_take:
            return Status.QUEUED
        if settings.on_limit == "REJECT":
            self._refuse("too many runs are under way; try again later", "limit")
        if len(self._queued) >= settings.queue_capacity:
            self._refuse(f"the queue is full, with {len(self._queued)} runs", "queue_full")
        if 0 < settings.queue_capacity_per_workflow <= self._queued_of[workflow]:
            self._refuse(f"the queue of {outline.workflow_id!r} is full", "workflow_queue_full")
        return Status.QUEUED

    def _refuse(self, message: str, reason: str) -> NoReturn:
        self._runtime.events.measure("yukta.executions.rejected", reason=reason)
        raise OverLimit(message, reason)

    def _time_out(self, run: "Run", fault: Fault) -> None:
        self._runtime.events.measure("yukta.executions.rejected", reason="queue_timeout")
        run.finish(Status.TIMED_OUT, fault)

    def enter(self, run: "Run") -> None:
        """Count a new or recovered run that is not a child."""
        if run.record.status is not Status.QUEUED:
            return self._occupy(run) if self.limited else None
        runtime, timer = self._runtime, None
        if timeout := runtime.settings.queue_timeout.total_seconds():
            fault = Fault(None, f"TimeoutError: it waited longer than {timeout:g} s for a slot")
            left = run.record.started + timeout - runtime.clock.now()
            timer = runtime.scheduler.later(left, self._time_out, run, fault)
        self._queued[run] = timer
        self._queued_of[_workflow(run)] += 1
        self._line_up(run, keep_place=True)
        return self._admit_soon()

    def _line_up(self, run: "Run", keep_place: bool) -> None:
        record = run.record
        if keep_place and record.queue_place:  # recovered: later ones must come after it
            self._places = itertools.count(max(next(self._places), record.queue_place + 1))
        else:
            record.queue_place = next(self._places)
            run.touch()
        heap = self._heaps.setdefault(_workflow(run), [])
        heapq.heappush(heap, (-record.priority, record.queue_place, run))

    def set_priority(self, run: "Run", priority: float) -> None:
        if run not in self._queued:
            raise Invalid(f"Execution {run.record.id} is not queued, so its priority cannot change")
        run.record.priority = priority
        self._line_up(run, keep_place=False)

    def _occupy(self, run: "Run") -> None:
        if run not in self.slots:
            self.slots.add(run)
            self._running.update((workflow := _workflow(run), workflow[0]))

    def leave_queue(self, run: "Run") -> None:
        if run in self._queued:
            tell(run)
            if (timer := self._queued.pop(run)) is not None:
                timer.cancel()
            self._queued_of[workflow := _workflow(run)] -= 1
            if not self._queued_of[workflow]:
                del self._queued_of[workflow], self._heaps[workflow]

    def leave(self, run: "Run") -> None:
        if run in self.slots:
            self.slots.remove(run)
            self._running.subtract((workflow := _workflow(run), workflow[0]))
            self._admit_soon()

    def _admit_soon(self) -> None:
        if self._queued and not self._admitting:
            self._admitting = True
            self._runtime.scheduler.soon(self._admit_now)

    def _admit_now(self) -> None:
        self._admitting = False
        self._admit()

    def _admit(self) -> None:
        """Let in the best waiter that fits. The rest follow one by one, between other work."""
        runtime = self._runtime
        heads = [self._head(workflow) for workflow in self._heaps if self._fits(workflow)]
        if not heads or runtime.closing:
            return
        run = min(heads, key=self._rank)
        self.leave_queue(run)
        self._occupy(run)
        self._admit_soon()
        run.record.status = Status.RUNNING
        run.file.update()
        tell(run)
        waited = runtime.clock.now() - run.record.started
        runtime.events.measure("yukta.execution.queue.wait", waited)
        runtime.events.run_status(run)
        for index in sorted(run.live_nodes()):
            runtime.events.node_statuses(run, [index])
        run.look_at_gates()

    def _head(self, workflow: Workflow) -> "Run":
        heap = self._heaps[workflow]
        while heap[0][2] not in self._queued or heap[0][1] != heap[0][2].record.queue_place:
            heapq.heappop(heap)
        return heap[0][2]

    def _rank(self, run: "Run") -> tuple[float, int, int]:
        record = run.record
        return -record.priority, self._running[record.outline.session_id], record.queue_place
