"""New runs made from old ones: restart, restart from a node, retry, and recover.

The nodes that run afresh are fed by a replay of what the others sent. A retry or a recovery also
carries over the others' unfinished work, state and results, and keeps the idempotency keys.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from yukta.commands import Action, Command
from yukta.control.past import Past, child_of, read_past, read_to_go_on
from yukta.control.reopening import with_descendants
from yukta.control.replay import replay_outputs, replay_sources
from yukta.definition.graph import GraphNode
from yukta.errors import Conflict, Invalid
from yukta.journal import Chunk, Feed, NodeEnd, NodeMemory, RunRecord
from yukta.journal.records import INCOMPLETE
from yukta.journal.recovery import resume
from yukta.runtime.deliveries import NOT_BEGUN, Delivery, Parked
from yukta.runtime.plan import Plan
from yukta.runtime.run import Run
from yukta.status import Status

if TYPE_CHECKING:
    from yukta.runtime.runtime import Runtime

_OWN_FAILURES = (Status.FAILURE, Status.TIMED_OUT)


async def rerun(runtime: "Runtime", command: Command, index: int | None) -> Run:
    runtime.check_starting()
    await runtime.scheduler.breathe()
    await runtime.committed(patient=False)
    file = await runtime.file_of(command.execution_id)
    if file.record.elsewhere:  # its parent has taken it up again, to undo it
        raise Conflict(f"Execution {file.record.id} is at work in another engine; try again")
    record, plan = file.record, runtime.library.plan_like(file.record.outline)
    node = None if index is None or command.action is Action.RESTART else plan.graph.nodes[index]
    if node is None and command.action is Action.RESTART_FROM_NODE:
        raise Invalid("RestartFromNode needs a node")
    continues = command.mode == ("RECOVER" if node is None else "RETRY")
    fresh = set() if node is None else with_descendants([node])
    if continues:
        _check_continuable(record, node)
        if record.id in runtime.live:  # so that a refusal leaves it running
            await read_to_go_on(runtime, file, plan, node)
    elif fresh:
        _check_finished(record, plan, fresh)
    if runtime.admission.limited and record.id not in runtime.live:  # or it leaves its own place
        runtime.admission.status_for(plan.outline)
    await _end(runtime, record.id)
    if continues:
        past = await read_to_go_on(runtime, file, plan, node)
    else:
        past = await read_past(file, plan, [Feed.OUTPUTS, Feed.UNDO] if fresh else [])
    runtime.check_starting()
    if continues:
        return _continue(runtime, past)
    if fresh:
        return _restart_from(runtime, past, fresh)
    return runtime.start(plan, record.payload, **_inherited(record))


def _restart_from(runtime: "Runtime", past: Past, fresh: set[GraphNode]) -> Run:
    old, plan = past.record, past.plan
    replay_sources(old, plan, fresh)  # its last output may have passed the cap
    kept_work = [c for c in past.feeds[Feed.UNDO] if plan.graph.nodes[c.node] not in fresh]
    for node in {plan.graph.nodes[chunk.node] for chunk in kept_work if old.undoing}:
        if not fresh.isdisjoint(with_descendants([node])):
            raise Conflict(f"the work of node {node.id!r} was undone; restart from there, or retry")
    run = runtime.create(plan, old.payload, None, _inherited(old))
    # The work that it builds on is now its own to undo, unless that was part of a success.
    if kept_work and not (old.undoing or old.continued_as or old.status is Status.SUCCESS):
        _carry_undo(run, kept_work)
        old.continued_as = run.record.id
        past.file.finish()
    replayed = replay_outputs(run, old, past.feeds[Feed.OUTPUTS], fresh)
    for node in _unfinished(old, plan) - fresh:  # which the new run shows as skipped
        if plan.frames[node.index] is None:
            run.record.recorded[node.index] = INCOMPLETE
    for node in plan.graph.nodes:
        if node not in fresh and node.index not in run.record.ends:
            shown = node in replayed and (node.index in old.received or node.index in old.replayed)
            run.record.replayed += (node.index,) * shown
            status = Status.SUCCESS if shown else Status.SKIPPED
            run.record.ends[node.index] = NodeEnd(status, run.record.started)
            runtime.events.node_statuses(run, [node.index])
    if run.journal is not None:
        run.journal.start_over()
    resume(run, {})
    return run


async def _end(runtime: "Runtime", execution_id: str) -> None:
    if (run := runtime.live.get(execution_id)) is not None:
        run.finish(Status.CANCELLED)
        await run.wait_over()


def _inherited(old: RunRecord) -> dict[str, Any]:
    kept = {name: getattr(old, name) for name in ("scheduled_at", "depth", "priority")}
    return kept | {"restart_of": old.id}


def _check_continuable(record: RunRecord, failed: GraphNode | None) -> None:
    if failed is None and record.status is not Status.ABORTED:
        raise Conflict(f"Execution {record.id} is {record.status}, not ABORTED")
    if failed and getattr(record.ends.get(failed.index), "status", None) not in _OWN_FAILURES:
        raise Invalid(f"Node {failed.id!r} did not end FAILURE or TIMED_OUT, so it has no retry")
    if record.parent_id is not None:
        raise Conflict(
            f"Execution {record.id} is a child; go on from its parent {record.parent_id}"
        )
    if record.continued_as is not None:
        raise Conflict(f"Execution {record.id} already goes on as {record.continued_as}")


def _check_finished(old: RunRecord, plan: Plan, fresh: set[GraphNode]) -> None:
    for node in replay_sources(old, plan, fresh)[0] & _unfinished(old, plan):
        raise Invalid(f"node {node.id!r} has not finished, so its output cannot be replayed")


def _unfinished(old: RunRecord, plan: Plan) -> set[GraphNode]:
    """A run that succeeded has done without what its stopped and failed nodes did not send."""
    ends = {node: getattr(old.ends.get(node.index), "status", None) for node in plan.graph.nodes}
    if old.status is not Status.SUCCESS:
        return {node for node, end in ends.items() if end not in (Status.SUCCESS, Status.SKIPPED)}
    cancelled = with_descendants(node for node, end in ends.items() if end is Status.CANCELLED)
    return {node for node in cancelled if ends[node] in (None, Status.CANCELLED)}


def _continue(runtime: "Runtime", past: Past, parent: Run | None = None) -> Run:
    runtime.check_starting()
    old, plan, nodes, fresh = past.record, past.plan, past.plan.graph.nodes, past.fresh
    epochs = dict(old.epochs or {})
    epochs |= {node.index: epochs.get(node.index, 0) + 1 for node in fresh}
    facts = {"epochs": epochs, "parent_node": old.parent_node, **_inherited(old)}
    run = runtime.create(plan, old.payload, parent, facts)
    record = run.record
    record.seed, record.last_delivery, record.replayed = old.seed, old.last_delivery, old.replayed
    record.totals = old.totals
    replay_outputs(run, old, past.feeds[Feed.OUTPUTS], fresh, past.deliveries)
    _carry_nodes(run, past)
    ended_children = dict(past.ended_children)
    for index, delivery in past.deliveries:
        if nodes[index] in past.reopened:
            own_failure = (end := old.ends.get(index)) is not None and end.status in _OWN_FAILURES
            _renew(run, past, delivery, own_failure and not nodes[index].style.streams)
        if nodes[index] not in fresh:
            run.stranded.append((index, delivery))
    if run.journal is not None:
        run.journal.start_over()
    old.continued_as = record.id
    past.file.finish()
    for child in run.children:
        ended_children[child.record.id] = child.record
    resume(run, ended_children)
    return run


def _carry_nodes(run: Run, past: Past) -> None:
    old, record, nodes, fresh = past.record, run.record, run.plan.graph.nodes, past.fresh
    for index in (node.index for node in nodes if node not in fresh):
        if index in old.received:
            record.received[index], record.began[index] = old.received[index], record.started
        if index in old.memories:
            memory = old.memories[index]  # without its gate's settings and its failures
            signalled = memory.signalled if memory.early else None
            kept = memory.state, (), memory.has_waited, signalled, memory.early
            record.memories[index] = NodeMemory(*kept)
        if index in old.tallies:
            record.tallies[index] = old.tallies[index]
        if nodes[index] not in past.reopened:
            record.ends.setdefault(index, old.ends[index])
    results = past.feeds[Feed.RESULTS]
    record.result_count += results[0].position if results else old.result_count  # a cut shows
    for chunk in results:
        if nodes[chunk.node] not in fresh:
            run.file.append(Feed.RESULTS, replace(chunk, position=record.result_count))
            record.result_count += chunk.count
    _carry_undo(run, [] if old.undoing else past.feeds[Feed.UNDO])


def _carry_undo(run: Run, work: Sequence[Chunk]) -> None:
    for chunk in work:
        run.file.append(Feed.UNDO, replace(chunk, position=run.record.undo_count))
        run.record.undo_count += 1


def _renew(run: Run, past: Past, delivery: Delivery, ask_again: bool) -> None:
    """Give a carried delivery its attempts back, and its wait the time that it had left."""
    progress = delivery.progress
    if not progress.begun:
        delivery.progress = progress if progress.lost else NOT_BEGUN
        return
    progress.attempt, progress.deaths, progress.running = 1, 0, False
    parked, child_id = progress.parked, child_of(delivery)
    if parked is None and progress.wake and child_id in past.children:  # its child had failed
        parked = Parked(run.record.started, memo=progress.wake.memo, child_id=child_id)
    if parked is None or parked.backoff:
        if child_id in past.ended_children or (progress.wake and progress.wake.checkpoint):
            ask_again = False
        progress.parked, progress.wake = None, None if ask_again else progress.wake
        return
    if parked.until is not None:
        stopped_for = run.record.started - (past.record.ended or run.record.started)
        parked = replace(parked, until=parked.until + stopped_for)
    if (child := past.children.get(parked.child_id or "")) is not None:
        continued = _continue(run.runtime, child, run)
        run.children = (*run.children, continued)
        parked = replace(parked, child_id=continued.record.id)
    elif parked.child_id and parked.child_id not in past.ended_children:
        parked = None  # the node starts a new child
    progress.parked = parked
