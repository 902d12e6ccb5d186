"""Open approvals, and the rules by which an answer finds its wait."""

import bisect
import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from msgspec.structs import replace

from yukta import events
from yukta.definition.graph import GraphNode
from yukta.errors import Conflict, Invalid
from yukta.outcomes import Answer
from yukta.runtime.deliveries import Delivery
from yukta.runtime.lane import Lane
from yukta.runtime.waits import wake

if TYPE_CHECKING:
    from yukta.runtime.run import Run

Place = tuple[datetime, str]
"""An approval's `since` and id, by which they are ordered."""

_EARLY_SECONDS, _DOUBLE_SUBMIT_SECONDS = 600, 5


def approval_id(lane: Lane, delivery: Delivery) -> str:
    return f"{lane.run.record.id}_{delivery.id}_{delivery.progress.waits}"


class Approvals:
    def __init__(self) -> None:
        self.waits: dict[str, tuple[Lane, Delivery]] = {}
        self._places: dict[str, Place] = {}
        self._order: list[Place] = []

    def open(self, lane: Lane, delivery: Delivery) -> None:
        parked, memory = delivery.progress.parked, lane.run.memory(lane.node)
        assert parked is not None
        if not memory.has_waited:
            lane.run.remember(lane.node, has_waited=True, early=None)
            fresh = parked.since - (memory.signalled or 0) <= _EARLY_SECONDS
            if memory.early and memory.early[0] == parked.signal and fresh:
                return wake(lane, delivery, answer=memory.early[1])
        self.waits[id := approval_id(lane, delivery)] = lane, delivery
        if id not in self._places:
            self._places[id] = place = datetime.fromtimestamp(parked.since, UTC), id
            bisect.insort(self._order, place)
        run: Run | None = lane.run
        while run is not None:
            run.announce()
            run = run.parent
        facts = {"approval_id": id, "name": parked.signal}
        lane.run.runtime.events.of_node(events.ApprovalOpened, lane.run, lane.node.index, **facts)
        return None

    def after(self, place: Place | None) -> Iterator[tuple[Lane, Delivery]]:
        """The open waits, the oldest first."""
        first = 0 if place is None else bisect.bisect_right(self._order, place)
        return (self.waits[self._order[index][1]] for index in range(first, len(self._order)))

    def within(self, run: "Run") -> Iterator[tuple[Lane, Delivery]]:
        """The open waits of *run* and of its children."""
        for lane in (each for each in run.stations.values() if isinstance(each, Lane)):
            for delivery in lane.active.values():
                if (parked := delivery.progress.parked) is None:
                    continue
                if approval_id(lane, delivery) in self.waits:
                    yield lane, delivery
                elif (child := run.runtime.live.get(parked.child_id or "")) is not None:
                    yield from self.within(child)

    def close(self, lane: Lane, delivery: Delivery) -> None:
        if self.waits.pop(id := approval_id(lane, delivery), None) is not None:
            del self._order[bisect.bisect_left(self._order, self._places.pop(id))]

    def answer(self, run: "Run", node: GraphNode, id: str, name: str, answer: Answer) -> None:
        if id not in self.waits or self.waits[id][0] is not run.stations.get(node.index):
            raise Conflict(f"Approval {id} is not open: it was answered, expired or its run ended")
        lane, delivery = self.waits[id]
        parked = delivery.progress.parked
        assert parked is not None and parked.signal is not None
        if name != parked.signal:
            raise Conflict(f"Approval {id} waits for {parked.signal!r}, not {name!r}")
        wake(lane, delivery, answer=_checked(lane.node, parked.signal, answer))

    def signal(self, run: "Run", node: GraphNode, name: str, answer: Answer) -> None:
        """Answer the node's only open wait, or its first one if that is still to come."""
        if name not in node.traits.signals:
            raise Conflict(f"Node {node.id!r} takes no signal named {name!r}")
        answer, now = _checked(node, name, answer), run.runtime.clock.now()
        memory = run.memory(node)
        since_last = math.inf if memory.signalled is None else now - memory.signalled
        if since_last < _DOUBLE_SUBMIT_SECONDS:
            raise Conflict(f"Node {node.id!r} was answered a moment ago; name the approval's id")
        lane = run.stations.get(node.index)
        waiting = [
            delivery
            for delivery in (lane.active.values() if isinstance(lane, Lane) else ())
            if delivery.progress.parked and delivery.progress.parked.signal == name
        ]
        may_be_early = node.traits.early_signals and not memory.has_waited
        if node.index in run.record.ends or not (waiting or may_be_early):
            raise Conflict(f"Node {node.id!r} is not waiting for {name!r}")
        if len(waiting) > 1:
            raise Conflict(
                f"Node {node.id!r} has {len(waiting)} open approvals; name one by its id"
            )
        if memory.early and since_last <= _EARLY_SECONDS:
            raise Conflict(f"Node {node.id!r} already has an early answer")
        run.remember(node, signalled=now, early=None if waiting else (name, answer))
        if waiting:
            assert isinstance(lane, Lane)
            wake(lane, waiting[0], answer=answer)


def _checked(node: GraphNode, name: str, answer: Answer) -> Answer:
    if not isinstance(answer.decision, str) or not answer.decision.strip():
        raise Invalid("a decision is required, such as 'approve' or 'reject'")
    others, decision = node.traits.signals[name], answer.decision.strip()
    known = ("approve", "reject", *(others or ()))
    for word in known:
        if word.lower() == decision.lower():
            return replace(answer, decision=word)
    if others is None:
        return replace(answer, decision=decision)
    raise Invalid(f"Node {node.id!r} takes the decisions {', '.join(known)}; got {decision!r:.80}")
