"""Feeding the nodes that run afresh with what the others sent in an old run."""

from collections.abc import Iterable, Sequence
from typing import Any

from yukta.definition.graph import Edge, GraphNode
from yukta.errors import Invalid
from yukta.journal import Chunk, RunRecord
from yukta.journal.records import INCOMPLETE
from yukta.messages import Envelope, Lineage, Turns
from yukta.runtime.deliveries import Delivery
from yukta.runtime.drops import tell_joins
from yukta.runtime.flow import Loose, deliver, send, send_outputs
from yukta.runtime.outputs import Minted, pick
from yukta.runtime.outputs_kept import Sent, decode_sent
from yukta.runtime.plan import Plan
from yukta.runtime.run import Run
from yukta.runtime.station import Station
from yukta.values import Json

_CUT_OFF = "it passed yukta.restart.bytes-per-node, or had not finished before a restart"


def replay_sources(
    old: RunRecord, plan: Plan, fresh: set[GraphNode]
) -> tuple[set[GraphNode], set[GraphNode]]:
    """The recorded nodes that feed *fresh*, and the pure nodes between them and it."""
    recorded: set[GraphNode] = set()
    pure: set[GraphNode] = set()
    edges: list[Edge] = [edge for node in fresh for edge in node.in_edges]
    while edges:
        node = edges.pop().source
        if node is None or node in fresh or node in pure:
            continue
        if node.index in old.recorded or plan.frames[node.index] is None:
            unrecorded = INCOMPLETE if node.index in old.received else 0
            if old.recorded.get(node.index, unrecorded) == INCOMPLETE:
                is_pure = plan.frames[node.index] is not None
                why = "it was skipped or stopped" if is_pure else _CUT_OFF
                raise Invalid(
                    f"the output of node {node.id!r} was not all kept ({why});"
                    " restart from that node or an earlier one"
                )
            recorded.add(node)
        else:
            pure.add(node)
            edges += node.in_edges
    return recorded, pure


class _Muted(Station):
    is_muted = True

    def receive(self, *_: object, **__: object) -> bool:
        return False

    def receive_loose(self, *_: object, **__: object) -> bool:
        return False

    def end_input(self) -> None:
        pass


class _Sieve(Station):
    """Keeps from a pure node the messages that it had not finished, which go on by themselves."""

    def __init__(self, run: Run, node: GraphNode, unfinished: set[tuple[Lineage, Turns]]) -> None:
        super().__init__(run, node)
        self._unfinished = unfinished

    def receive(
        self,
        edge: Edge,
        payloads: Sequence[Json],
        envelopes: Sequence[Envelope],
        turns: Turns,
        dropped_by: int | None = None,
    ) -> bool:
        return self.receive_loose(edge, payloads, envelopes, turns, None)

    def receive_loose(
        self,
        edge: Edge,
        values: Sequence[Any],
        envelopes: Sequence[Envelope],
        turns: Turns,
        loose: Loose | None,
    ) -> bool:
        places, frame = range(len(values)), self.run.plan.frames[self.node.index]
        done = [i for i in places if (envelopes[i].lineage, turns) not in self._unfinished]
        if frame is not None and done and not self.ended:
            frame(self.run, [values[i] for i in done], pick(envelopes, done), turns, loose)
        return False


def replay_outputs(
    run: Run,
    old: RunRecord,
    outputs: Sequence[Chunk],
    fresh: set[GraphNode],
    carried: Iterable[tuple[int, Delivery]] = (),
) -> set[GraphNode]:
    """Feed *fresh* as *old* did, but for *carried* work. Returns the nodes that were replayed."""
    record, nodes = run.record, run.plan.graph.nodes
    recorded, pure = replay_sources(old, run.plan, fresh)
    outside = [node for node in nodes if node not in fresh]
    unfinished: dict[GraphNode, set[tuple[Lineage, Turns]]] = {}
    for index, delivery in carried:
        if nodes[index] in pure:
            message = delivery.envelope.lineage, delivery.turns
            unfinished.setdefault(nodes[index], set()).add(message)
    stand_ins = [
        *(_Muted(run, node) for node in outside if node not in pure),
        *(_Sieve(run, node, messages) for node, messages in unfinished.items()),
    ]
    run.stations = {station.node.index: station for station in stand_ins}
    run.replaying = set(outside)
    run.feed_triggers(run.plan.graph.entries)
    for batch in (batch for chunk in outputs for batch in decode_sent(chunk.data)):
        if nodes[batch.node] in recorded:
            _send_again(run, batch)
        if nodes[batch.node] not in fresh:
            run.sent.append(batch)
    deliver(run, None)
    run.replaying = ()
    for station in stand_ins:
        station.close()
        del run.stations[station.node.index]
    for node in outside:
        if node in pure and node.index in record.ends:  # it has failed on what it once passed
            record.lost_work = True
            continue
        for table in (record.received, record.began, record.tallies, record.ends):
            table.pop(node.index, None)
        if node.index in old.recorded:
            record.recorded[node.index] = min(old.recorded[node.index], 0)
    return recorded | pure


def _send_again(run: Run, batch: Sent) -> None:
    nodes = run.plan.graph.nodes
    node = nodes[batch.node]
    send_outputs(run, node, batch.outputs, batch.turns)
    if batch.minted is not None:
        payloads, like, first = batch.minted
        send(run, node, payloads, Minted(like, range(first, first + len(payloads))), batch.turns)
    if batch.dropped is not None:
        envelopes, by = batch.dropped
        tell_joins(run, node.joined_edges, envelopes, batch.turns, nodes[by])
