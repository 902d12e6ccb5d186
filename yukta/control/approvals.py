"""Open approvals, and the rules by which an answer finds its wait."""

from typing import TYPE_CHECKING

import attrs
from msgspec.structs import replace

from yukta.definition.graph import GraphNode
from yukta.errors import Conflict, Invalid
from yukta.outcomes import Answer
from yukta.runtime.deliveries import Delivery
from yukta.runtime.lane import Lane
from yukta.runtime.waits import wake

if TYPE_CHECKING:
    from yukta.runtime.run import Run

_EARLY_SECONDS, _DOUBLE_SUBMIT_SECONDS = 600, 5


def approval_id(lane: Lane, delivery: Delivery) -> str:
    return f"{lane.run.record.id}_{delivery.id}_{delivery.progress.waits}"


@attrs.define
class _Blind:
    """A node's latest answer that named no approval."""

    time: float
    early: tuple[str, Answer] | None = None


class Approvals:
    def __init__(self) -> None:
        self.waits: dict[str, tuple[Lane, Delivery]] = {}  # the oldest first
        self._blind: dict[Run, dict[GraphNode, _Blind]] = {}

    def open(self, lane: Lane, delivery: Delivery) -> None:
        parked, first = delivery.progress.parked, not lane.has_waited
        assert parked is not None
        lane.has_waited = True
        blind = self._blind.get(lane.run, {}).get(lane.node) if first else None
        if blind and blind.early and blind.early[0] == parked.signal:
            answer, blind.early = blind.early[1], None
            if parked.since - blind.time <= _EARLY_SECONDS:
                return wake(lane, delivery, answer=answer)
        self.waits[approval_id(lane, delivery)] = lane, delivery
        return None

    def close(self, lane: Lane, delivery: Delivery) -> None:
        self.waits.pop(approval_id(lane, delivery), None)

    def forget(self, run: "Run") -> None:
        self._blind.pop(run, None)

    def answer(self, id: str, answer: Answer) -> None:
        if id not in self.waits:
            raise Conflict(f"Approval {id} is not open: it was answered, expired or its run ended")
        lane, delivery = self.waits[id]
        parked = delivery.progress.parked
        assert parked is not None and parked.signal is not None
        wake(lane, delivery, answer=_checked(lane.node, parked.signal, answer))

    def signal(self, run: "Run", node: GraphNode, name: str, answer: Answer) -> None:
        """Answer the node's only open wait, or its first one if that is still to come."""
        if name not in node.traits.signals:
            raise Conflict(f"Node {node.id!r} takes no signal named {name!r}")
        answer, now = _checked(node, name, answer), run.runtime.clock.now()
        previous = self._blind.get(run, {}).get(node)
        if previous and now - previous.time < _DOUBLE_SUBMIT_SECONDS:
            raise Conflict(f"Node {node.id!r} was answered a moment ago; name the approval's id")
        lane = run.stations.get(node.index)
        waiting = [
            delivery
            for delivery in (lane.active.values() if isinstance(lane, Lane) else ())
            if delivery.progress.parked and delivery.progress.parked.signal == name
        ]
        has_waited = isinstance(lane, Lane) and lane.has_waited
        if node.index in run.record.ends or (has_waited and not waiting):
            raise Conflict(f"Node {node.id!r} is not waiting for {name!r}")
        if len(waiting) > 1:
            raise Conflict(
                f"Node {node.id!r} has {len(waiting)} open approvals; name one by its id"
            )
        if previous and previous.early and now - previous.time <= _EARLY_SECONDS:
            raise Conflict(f"Node {node.id!r} already has an early answer")
        self._blind.setdefault(run, {})[node] = _Blind(now, None if waiting else (name, answer))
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
