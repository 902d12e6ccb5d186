"""Reading an old run for a new one, and refusing it before anything is made or cancelled."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from yukta.control.reopening import gone_on_without, nodes_to_reopen, with_descendants
from yukta.control.replay import replay_sources
from yukta.definition.graph import GraphNode
from yukta.errors import Conflict, Invalid, NotFound
from yukta.journal import Chunk, Feed, RunFile, RunRecord
from yukta.journal.entries import replay
from yukta.runtime.deliveries import Delivery
from yukta.runtime.plan import Plan
from yukta.status import Status

if TYPE_CHECKING:
    from yukta.runtime.runtime import Runtime

_NO_REPLAY = "the output that its undone nodes need again was not all kept"


@attrs.define
class Past:
    file: RunFile
    plan: Plan
    feeds: dict[Feed, list[Chunk]]
    deliveries: list[tuple[int, Delivery]]
    # The rest is for a retry or a recovery.
    fresh: set[GraphNode] = attrs.Factory(set)  # their work was undone, or built on such work
    reopened: set[GraphNode] = attrs.Factory(set)
    children: dict[str, "Past"] = attrs.Factory(dict)
    ended_children: dict[str, RunRecord] = attrs.Factory(dict)

    @property
    def record(self) -> RunRecord:
        return self.file.record


class _Obstacle(Exception):
    """Its arguments are why going on would lose or double work, and what to do instead."""


async def read_past(file: RunFile, plan: Plan, wanted: Sequence[Feed]) -> Past:
    feeds: dict[Feed, list[Chunk]] = {feed: [] for feed in Feed}
    for feed in set(wanted) - {Feed.LOG, Feed.STATUS}:
        chunks = feeds[feed]
        while page := await file.read(feed, chunks[-1].end if chunks else 0, 256):
            chunks += page
    if Feed.OUTPUTS in wanted and len(feeds[Feed.OUTPUTS]) < file.record.output_count:
        raise NotFound(
            f"the node outputs of execution {file.record.id} have been removed"
            " (yukta.restart.retained-executions); restart all of it"
        )
    return Past(file, plan, feeds, replay(file.record, feeds[Feed.JOURNAL])[0])


async def read_to_go_on(
    runtime: "Runtime", file: RunFile, plan: Plan, failed: GraphNode | None
) -> Past:
    """With the children that go on too. Of a live run, only what its cancelling will not change."""
    if (live := runtime.live.get(file.record.id)) is None:
        past = await read_past(file, plan, list(Feed))
    else:
        past = await read_past(file, plan, [])
        past.deliveries = [
            pair for pair in live.deliveries() if child_of(pair[1]) not in runtime.live
        ]
    try:
        await _prepare(runtime, past, failed)
    except _Obstacle as obstacle:
        raise Conflict("; ".join(obstacle.args)) from None
    return past


async def _prepare(runtime: "Runtime", past: Past, failed: GraphNode | None) -> None:
    old, plan, nodes = past.record, past.plan, past.plan.graph.nodes
    _check_obstacles(old, plan, failed)
    undone = past.feeds[Feed.UNDO] if old.undoing else ()
    past.fresh = with_descendants(nodes[chunk.node] for chunk in undone)
    replay_sources(old, plan, past.fresh)
    holding = {nodes[index] for index, _ in past.deliveries}
    past.reopened = nodes_to_reopen(old, plan, failed, holding) - past.fresh
    for index, delivery in past.deliveries:
        if nodes[index] in past.reopened and (child_id := child_of(delivery)):
            try:
                await _prepare_child(runtime, past, child_id)
            except (_Obstacle, Invalid) as error:
                reason = error.args[0] if isinstance(error, _Obstacle) else _NO_REPLAY
                raise _Obstacle(
                    f"the child {child_id} cannot go on, because {reason}",
                    f"use restart(from_node={nodes[index].id!r})",
                ) from None


async def _prepare_child(runtime: "Runtime", parent: Past, id: str) -> None:
    """If it neither succeeded nor was cut short, its node starts a new one."""
    if (file := await runtime.store.find_run(id)) is None:
        return
    record = file.record
    if record.status is Status.SUCCESS and record.undoing is None:
        parent.ended_children[id] = record
    elif record.status not in (Status.SUCCESS, Status.STOPPED) and not record.continued_as:
        plan = runtime.library.plan_like(record.outline)
        parent.children[id] = child = await read_past(file, plan, list(Feed))
        await _prepare(runtime, child, None)


def _check_obstacles(record: RunRecord, plan: Plan, failed: GraphNode | None) -> None:
    if record.lost_work:
        raise _Obstacle("not all unfinished messages could be kept", "use restart(from_node=...)")
    if record.undoing is not None and record.undoing.failed:
        raise _Obstacle("some of its work could not be undone, so a retry would double it")
    if found := gone_on_without(record, plan, failed):
        combiner, node_id = found
        raise _Obstacle(
            f"{combiner.id!r} went on without node {node_id!r}, and would send a second time",
            f"use restart(from_node={node_id!r})",
        )


def child_of(delivery: Delivery) -> str | None:
    """The child that it waits for, or whose end it was dealing with."""
    parked, wake = delivery.progress.parked, delivery.progress.wake
    if parked is not None:
        return parked.child_id
    return wake.child.execution_id if wake and wake.child and not delivery.progress.done else None
