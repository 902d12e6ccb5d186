"""Parking a delivery on a delay, a signal, a child run or a retry's backoff, and waking it."""

import functools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from yukta.errors import BadInput
from yukta.journal import RunRecord
from yukta.outcomes import Answer, AwaitSignal, Checkpoint, ChildEnd, RunWorkflow, Sleep, Wait, Wake
from yukta.runtime.context import Context
from yukta.runtime.deliveries import Delivery, Parked
from yukta.status import Status

if TYPE_CHECKING:
    from yukta.runtime.lane import Lane
    from yukta.runtime.run import Run

MAX_DEPTH = 5


def park(lane: "Lane", delivery: Delivery, wait: Wait, ctx: Context) -> None:
    """Raises, with nothing changed, if the wait cannot be honoured."""
    notes = ctx._sealed(list(wait.notes), "notes") if wait.notes else ()
    _park(lane, delivery, wait, ctx)
    if ctx.wake is None and delivery.notes:  # a retry began anew, and so do the notes
        delivery.notes = ()
        if lane.run.journal is not None:
            lane.run.journal.start_over()
    if notes:
        delivery.notes = [*delivery.notes, *notes]
        if lane.run.journal is not None:
            lane.run.journal.noted(delivery, notes)


def _park(lane: "Lane", delivery: Delivery, wait: Wait, ctx: Context) -> None:
    runtime = lane.run.runtime
    now, memo = runtime.clock.now(), wait.memo
    memo = memo if memo is None else ctx._sealed(memo, "memo")
    if isinstance(wait, Checkpoint):
        delivery.progress.attempt = 1  # each stretch of the work has all its attempts
        delivery.progress.parked = Parked(now, now, memo, checkpoint=True)
        return _arm(lane, delivery, 0, None)
    if not isinstance(wait, Sleep | AwaitSignal | RunWorkflow):
        raise BadInput("wait with Sleep, Checkpoint, AwaitSignal or RunWorkflow")
    seconds = wait.seconds if isinstance(wait, Sleep) else wait.timeout
    if seconds is not None and not math.isfinite(seconds):
        raise BadInput(f"cannot wait for {seconds} seconds")
    signal = child = shown = None
    if isinstance(wait, AwaitSignal):
        if (signal := wait.name) not in lane.node.traits.signals:
            raise BadInput(f"the node's traits do not list the signal {signal!r}")
        shown = wait.shown if wait.shown is None else ctx._sealed(wait.shown, "shown")
    elif isinstance(wait, RunWorkflow):
        child = _start_child(lane, wait, ctx)
    until = None if seconds is None else now + seconds
    delivery.progress.waits += 1
    child_id = child.record.id if child else None
    delivery.progress.parked = Parked(now, until, memo, signal, child_id, shown)
    _arm(lane, delivery, seconds, child)
    if child is not None and lane.run.gated:
        lane.run.hold_child_timeouts()
    return None


def back_off(lane: "Lane", delivery: Delivery, seconds: float) -> None:
    now = lane.run.runtime.clock.now()
    delivery.progress.parked = Parked(now, now + seconds, backoff=True)
    if lane.run.journal is not None:
        lane.run.journal.progressed(delivery)
    _arm(lane, delivery, seconds, None)


def wait_again(lane: "Lane", delivery: Delivery, children: Mapping[str, RunRecord]) -> None:
    """Go on with a wait that a journal kept."""
    runtime, parked = lane.run.runtime, delivery.progress.parked
    assert parked is not None
    child = runtime.live.get(parked.child_id or "")
    if parked.child_id is not None and child is None:
        gone = ChildEnd(parked.child_id, Status.ABORTED.value, "its record is gone")
        record = children.get(parked.child_id)
        return wake(lane, delivery, child=_child_end(record) if record else gone)
    left = None if parked.until is None else parked.until - runtime.clock.now()
    return _arm(lane, delivery, left, child)


def _arm(lane: "Lane", delivery: Delivery, seconds: float | None, child: "Run | None") -> None:
    run, parked = lane.run, delivery.progress.parked
    assert parked is not None
    if seconds is not None:
        set_timer(lane, delivery, seconds)
    if parked.backoff or parked.checkpoint:
        run.work(+1)
    elif parked.signal is not None:
        run.runtime.approvals.open(lane, delivery)
    elif child is not None:
        child.when_over(functools.partial(_child_ended, lane, delivery, child))


def set_timer(lane: "Lane", delivery: Delivery, seconds: float) -> None:
    runtime = lane.run.runtime
    runtime.wait_timers[delivery] = runtime.scheduler.later(seconds, _expire, lane, delivery)


def _start_child(lane: "Lane", wait: RunWorkflow, ctx: Context) -> "Run":
    parent = lane.run
    if (depth := parent.record.depth + 1) > MAX_DEPTH:
        raise BadInput(f"sub-workflows are nested more than {MAX_DEPTH} levels deep")
    plan = parent.runtime.library.plan_of(parent.record.outline.session_id, wait.workflow_id)
    payload = ctx._sealed(wait.payload, "payload")
    payload = payload if isinstance(payload, dict) else {"input": payload}
    payload |= {"yukta.depth": depth, "yukta.parentExecutionId": parent.record.id}
    return parent.runtime.start(plan, payload, parent, parent_node=lane.node.index)


def _child_ended(lane: "Lane", delivery: Delivery, child: "Run") -> None:
    run = lane.run
    run.work(+1)

    def tell_parent() -> None:
        parked = delivery.progress.parked
        if not lane.ended and parked is not None and parked.child_id == child.record.id:
            wake(lane, delivery, child=_child_end(child.record))
        run.work(-1)

    run.runtime.scheduler.soon(tell_parent)


def _child_end(record: RunRecord) -> ChildEnd:
    nodes = record.outline.nodes
    reports = [nodes[index].report for index in record.received if nodes[index].report]
    error = record.fault.error if record.fault else None
    traceback = record.fault.traceback if record.fault else None
    if record.fault and record.fault.node_id:
        error = f"node {record.fault.node_id!r}: {error}"
    return ChildEnd(record.id, record.status.value, error, reports, traceback)


def _expire(lane: "Lane", delivery: Delivery) -> None:
    parked = delivery.progress.parked
    assert parked is not None
    wake(lane, delivery, timed_out=parked.signal is not None or parked.child_id is not None)


def wake(
    lane: "Lane",
    delivery: Delivery,
    *,
    timed_out: bool = False,
    answer: Answer | None = None,
    child: ChildEnd | None = None,
) -> None:
    progress, parked = delivery.progress, delivery.progress.parked
    assert parked is not None
    if not parked.backoff:
        progress.wake = Wake(parked.memo, timed_out, answer, child, parked.checkpoint)
    lane.begin(delivery)
    abandon_wait(lane, delivery)
    progress.parked = None


def abandon_wait(lane: "Lane", delivery: Delivery) -> None:
    """Undo what `_arm` did. A child that still runs is cancelled."""
    run, parked = lane.run, delivery.progress.parked
    assert parked is not None
    if (timer := run.runtime.wait_timers.pop(delivery, None)) is not None:
        timer.cancel()
    if parked.backoff or parked.checkpoint:
        run.work(-1)
    elif parked.signal is not None:
        run.runtime.approvals.close(lane, delivery)
    elif (child := run.runtime.live.get(parked.child_id or "")) is not None:
        run.unwinding += 1
        child.when_over(run.unwound)
        stopped = run.record.ended is not None and run.record.undoing is None
        child.finish(Status.CANCELLED, undo=not stopped)
