"""The events about single messages. Nothing here runs unless someone has subscribed to them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from yukta import events
from yukta.definition.graph import GraphNode
from yukta.messages import Envelope, Turns, stable_uuid
from yukta.runtime.deliveries import Delivery
from yukta.values import Json

if TYPE_CHECKING:
    from yukta.runtime.flow import Loose
    from yukta.runtime.frames import Frame
    from yukta.runtime.run import Run


def report(
    kind: type[events.MessageEvent],
    run: "Run",
    node: GraphNode,
    message: Delivery | tuple[Envelope, Turns],
    **fields: Any,
) -> None:
    if not run.runtime.events.wants(kind, run):
        return
    envelope, turns = (
        (message.envelope, message.turns) if isinstance(message, Delivery) else message
    )
    token = stable_uuid(run.record.id, node.id, envelope.lineage, turns)
    run.runtime.events.of_node(kind, run, node.index, token=token, **fields)


def shown(run: "Run", value: Any) -> Json:
    """A loose value as JSON, or None if it has no such form."""
    try:
        return run.runtime.codec.seal(value)
    except Exception:
        return None


def run_frame_watched(
    run: "Run",
    node: GraphNode,
    frame: "Frame",
    payloads: Sequence[Any],
    envelopes: Sequence[Envelope],
    turns: Turns,
    loose: "Loose | None",
) -> None:
    """Run a pure node one message at a time, so that each one's output can be told."""
    for place, payload in enumerate(payloads):
        message, queued = (envelopes[place], turns), len(run.pending)
        given = payload if loose is None else shown(run, payload)
        report(events.WorkStarted, run, node, message, attempt=1, payload=given)
        frame(run, [payload], [message[0]], turns, loose)
        if (end := run.record.ends.get(node.index)) is not None and end.fault is not None:
            error = end.fault.error
            report(events.WorkFailed, run, node, message, attempt=1, error=error, retry_at=None)
            # The node's station has ended now, and keeps the rest for a retry.
            rest = (
                node.in_edges[0],
                payloads[place + 1 :],
                envelopes[place + 1 : len(payloads)],
                turns,
            )
            station = run.stations[node.index]
            station.receive(*rest) if loose is None else station.receive_loose(*rest, loose)
            return
        # Every edge that takes an output carries the same one.
        outputs = (
            [given] if node.is_terminal else run.pending[queued][1] if run.pending[queued:] else ()
        )
        report(events.WorkSucceeded, run, node, message, outputs=[shown(run, o) for o in outputs])
