"""The one delivery path: batches move along edges until each is held at a station or recorded.

A batch is a list of payloads with a list of envelopes. Its payloads are sealed, unless it is
*loose*: then they are a pure function's return values as they are, on their way to one receiver.
A loose batch names that function, its *maker*, and an *anchor*: the last point at which its
messages were safe from change. If one fails, it is the anchor that a retry takes up.
"""

import copy
from collections.abc import Callable, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any, TypeAlias

import trio
from msgspec.structs import replace

from yukta.definition.graph import Edge, GraphNode
from yukta.errors import BadInput
from yukta.events import NodeReached, NodeStatusChanged
from yukta.messages import Envelope, Turns
from yukta.nodes import DEFAULT_PORT, ERROR_PORT
from yukta.runtime.deliveries import NOT_BEGUN, Delivery, Output
from yukta.runtime.drops import tell_joins
from yukta.runtime.gates import has_gate
from yukta.runtime.outputs import pick
from yukta.runtime.watched import report, run_frame_watched, shown
from yukta.values import NOT_JSON, Json, copy_if_json, encode, encode_if_json

if TYPE_CHECKING:
    from yukta.runtime.lane import Lane
    from yukta.runtime.run import Run

Anchor: TypeAlias = tuple[GraphNode, Sequence[Any], Sequence[Envelope], Turns]
Loose: TypeAlias = tuple[GraphNode, Anchor]
Batch: TypeAlias = tuple[Edge, Sequence[Any], Sequence[Envelope], Turns, Loose | None]

FAILURE_KEYS = ("failure.attempts", "failure.exception", "failure.time", "failure.message")
NODE_ERRORS = (Exception, SystemExit)
_MAX_STRANDED = 10_000


def is_node_error(error: BaseException) -> bool:
    """Anything but what is meant to unwind the engine itself."""
    unwinding = (trio.Cancelled, KeyboardInterrupt, GeneratorExit)
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(unwinding) is None
    return not isinstance(error, unwinding)


def deliver(run: "Run", feeder: "Lane | None") -> None:
    """Move every pending batch on. Inboxes that this fills hold back *feeder*."""
    plan, stations, record, feed = run.plan, run.stations, run.record, run.runtime.events
    received, journal, now = record.received, run.journal, run.runtime.clock.now()
    gated, watched = run.gated, feed.per_message and feed.watches(run)
    telling = (
        watched or run.news is not None or (feed.wanted and feed.wants(NodeStatusChanged, run))
    )
    while (batches := run.pending) or run.ready_stations:
        if not batches:
            station, *run.ready_stations = run.ready_stations
            station.emit_ready()
            continue
        run.pending = []
        # Beside another batch, running ahead would change the order in which they meet.
        may_run_ahead = len(batches) == 1 and not (gated or telling)
        for edge, payloads, envelopes, turns, loose in batches:
            node = edge.target
            index = node.index
            if node.merges:
                turns = (*turns, edge.position)
            if index in received:
                received[index] += len(payloads)
            else:
                received[index], record.began[index] = len(payloads), now
                if telling and index not in record.ends:
                    if watched:
                        first = shown(run, payloads[0])
                        report(NodeReached, run, node, (envelopes[0], turns), payload=first)
                    run.node_changed(index)
            if journal is not None:
                journal.nodes.append(index)
            frame = plan.frames[index]
            if frame is not None and index not in stations and not (gated and has_gate(run, node)):
                if watched:
                    run_frame_watched(run, node, frame, payloads, envelopes, turns, loose)
                    continue
                long = plan.long_frames[index] if may_run_ahead else None
                if long is not None and (not stations or stations.keys().isdisjoint(long[0])):
                    frame = long[1]
                frame(run, payloads, envelopes, turns, loose)
                continue
            station = stations.get(index) or run.open_station(node)
            if node.gathers:
                station.feeder = feeder
            if loose is None:
                full = station.receive(edge, payloads, envelopes, turns)
            else:
                full = station.receive_loose(edge, payloads, envelopes, turns, loose)
            if full and feeder is not None:
                feeder.hold_back(station)


def count_arrivals(run: "Run", indexes: Sequence[int], size: int) -> None:
    """For the nodes that a frame has taken a batch to, while nobody listens."""
    received, began, now = run.record.received, run.record.began, run.runtime.clock.now()
    for index in indexes:
        if index in received:
            received[index] += size
        else:
            received[index] = size
            began[index] = now
    if run.journal is not None:
        run.journal.nodes += indexes


def strand(
    run: "Run",
    node: GraphNode,
    payloads: Sequence[Json],
    envelopes: Sequence[Envelope],
    turns: Turns,
    edge: int = 0,
    dropped_by: int | None = None,
) -> None:
    """Keep sealed messages that *node* will not handle in this run, for a retry."""
    record = run.record
    if record.lost_work or len(run.stranded) + len(payloads) > _MAX_STRANDED:
        record.lost_work = True
        return
    deliveries = [
        Delivery(id, edge, payload, envelope, turns, NOT_BEGUN, dropped_by)
        for id, payload, envelope in zip(count(record.last_delivery + 1), payloads, envelopes)
    ]
    record.last_delivery += len(deliveries)
    run.stranded += ((node.index, delivery) for delivery in deliveries)
    if run.journal is not None:
        run.journal.opened(node.index, deliveries)


def strand_unhandled(
    run: "Run",
    node: GraphNode,
    values: Sequence[Any],
    envelopes: Sequence[Envelope],
    turns: Turns,
    loose: Loose | None,
) -> None:
    if loose is None:
        strand(run, node, values, envelopes, turns)
    else:
        strand_anchor(run, loose[1], envelopes[: len(values)])


def strand_anchor(run: "Run", anchor: Anchor, unhandled: Sequence[Envelope]) -> None:
    node, payloads, envelopes, turns = anchor
    lineages = {envelope.lineage for envelope in unhandled}
    chosen = [i for i in range(len(payloads)) if envelopes[i].lineage in lineages]
    try:
        sealed = [run.runtime.codec.seal(payloads[index]) for index in chosen]
    except NODE_ERRORS:
        run.record.lost_work = True
    else:
        strand(run, node, sealed, pick(envelopes, chosen), turns)


def convert_prefix(
    convert: Callable[[Sequence[Any]], list[Any]], values: Sequence[Any]
) -> tuple[list[Any], BaseException | None]:
    """Convert a batch as far as it goes, so that batching does not change what gets through."""
    try:
        return convert(values), None
    except NODE_ERRORS:
        converted = []
    for value in values:
        try:
            converted += convert([value])
        except NODE_ERRORS as error:
            return converted, error
    return converted, None


def seal_batch(
    run: "Run", loose: Loose, values: Sequence[Any], envelopes: Sequence[Envelope]
) -> list[Json]:
    """Sealed copies, up to the first value that has no JSON form, which fails its maker."""
    sealed: list[Json] = copy_if_json(values)
    if sealed is not NOT_JSON:
        return sealed
    seal = run.runtime.codec.seal
    sealed, error = convert_prefix(lambda some: [seal(value) for value in some], values)
    if error is not None:
        strand_anchor(run, loose[1], envelopes[len(sealed) : len(values)])
        run.fail_node(loose[0], error)
    return sealed


def record_loose(
    run: "Run",
    terminal: GraphNode,
    values: Sequence[Any],
    envelopes: Sequence[Envelope],
    loose: Loose,
) -> None:
    """Results are encoded at once, so they need checking but no copy."""
    if (data := encode_if_json(values)) is None:
        data = encode(values := seal_batch(run, loose, values, envelopes))
    if values:
        run.record_results(terminal, len(values), data)


def send(
    run: "Run",
    node: GraphNode,
    payloads: Sequence[Any],
    envelopes: Sequence[Envelope],
    turns: Turns,
    ports: Sequence[str] | None = None,
    loose: Loose | None = None,
) -> None:
    """Queue a node's output. Without *ports*, all of it is on `default`."""
    if not payloads:
        return None
    if ports is None and (edges := node.plain_edges) and (loose is None or len(edges) == 1):
        for edge in edges:
            run.pending.append((edge, payloads, envelopes, turns, loose))
        return None
    if node.is_terminal:
        return run.record_results(node, len(payloads), encode(payloads))
    if loose is not None and (sealed := copy_if_json(payloads)) is not NOT_JSON:
        return send(run, node, sealed, envelopes, turns, ports)
    envelopes = envelopes[: len(payloads)]
    ordinary = [_without_failure(e) for e in envelopes] if node.follows_error else envelopes
    if ports is None:
        untaken = 0 if any(edge.takes(DEFAULT_PORT) for edge in node.out_edges) else len(payloads)
    else:
        taken = {port for port in set(ports) if any(e.takes(port) for e in node.out_edges)}
        untaken = sum(port not in taken for port in ports)
    if untaken:
        run.tally(node, "unwiredDropped", untaken)
    for edge in node.out_edges:
        some, theirs = payloads, envelopes if edge.port == ERROR_PORT else ordinary
        if ports is not None:
            chosen = [i for i, port in enumerate(ports) if edge.takes(port)]
            some, theirs = [some[i] for i in chosen], pick(theirs, chosen)
        elif not edge.takes(DEFAULT_PORT):
            some = theirs = ()
        if edge.leads_to_join and len(some) < len(payloads):
            kept = {envelope.lineage for envelope in theirs}
            missed = {e.lineage: e for e in envelopes if e.lineage not in kept}
            tell_joins(run, [edge], list(missed.values()), turns, node)
        if loose is not None and len(node.out_edges) > 1:
            # Each receiver gets a copy, which leaves the originals fit to be its anchor.
            arrival = (*turns, edge.position) if edge.target.merges else turns
            loose, some = (node, (edge.target, some, theirs, arrival)), _copies(run, node, some)
        if some:
            run.pending.append((edge, some, theirs, turns, loose))
    return None


def send_outputs(run: "Run", node: GraphNode, outputs: Sequence[Output], turns: Turns) -> None:
    if len(outputs) == 1:
        port, payload, envelope = outputs[0]
        send(run, node, (payload,), (envelope,), turns, None if port == DEFAULT_PORT else (port,))
    elif outputs:
        ports, payloads, envelopes = zip(*outputs, strict=True)
        routed = ports.count(DEFAULT_PORT) != len(ports)
        send(run, node, payloads, envelopes, turns, ports if routed else None)


def _without_failure(envelope: Envelope) -> Envelope:
    if FAILURE_KEYS[0] not in envelope.metadata:
        return envelope
    kept = {key: value for key, value in envelope.metadata.items() if key not in FAILURE_KEYS}
    return replace(envelope, metadata=kept)


def _copies(run: "Run", maker: GraphNode, values: Sequence[Any]) -> list[Any]:
    copies, error = convert_prefix(lambda some: [copy.deepcopy(value) for value in some], values)
    if error is not None:
        run.record.lost_work = True
        run.fail_node(
            maker, BadInput(f"its output goes to several nodes, but has no copy: {error}")
        )
    return copies
