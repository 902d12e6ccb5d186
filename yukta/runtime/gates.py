"""Whether a message may enter a node: queueing, pauses, step mode and breakpoints.

The controls are in the run's record, so the journal keeps them. `run.gated` is false until one is
set, and until then nothing here is asked.
"""

from typing import TYPE_CHECKING

from yukta import events
from yukta.definition.graph import GraphNode
from yukta.errors import Invalid
from yukta.expressions import text_form
from yukta.runtime.deliveries import Delivery
from yukta.status import Status

if TYPE_CHECKING:
    from yukta.runtime.run import Run

_MISSING = object()


def has_gate(run: "Run", node: GraphNode) -> bool:
    if node in run.replaying:
        return False
    memory = run.memory(node)
    special = memory.stepping or memory.breakpoint or memory.skipping or memory.stopping
    return bool(special) or is_halted(run, node)


def is_halted(run: "Run", node: GraphNode) -> bool:
    """Whether even a message that is already in the node goes no further without a step."""
    return run.record.paused or run.memory(node).paused or run.record.status is Status.QUEUED


def spend_step(run: "Run", node: GraphNode) -> bool:
    if not (steps := run.memory(node).steps) or run.record.status is Status.QUEUED:
        return False
    run.remember(node, steps=steps - 1)
    return True


def clocks_are_held(run: "Run", node: GraphNode) -> bool:
    return run.gated and (is_halted(run, node) or run.memory(node).stepping)


def admits(run: "Run", node: GraphNode, delivery: Delivery) -> bool:
    """Whether *delivery* may enter now. If so it must, because this spends a step."""
    memory = run.memory(node)
    if memory.stepping and not memory.stopping:
        return spend_step(run, node)
    if memory.stopping or is_halted(run, node):
        return False
    if memory.breakpoint and delivery.id != memory.hit and _matches(*memory.breakpoint, delivery):
        run.remember(node, paused=True, hit=delivery.id)
        run.record.control_state = "NODE_PAUSED"
        run.stations[node.index].hold_clocks(True)
        run.hold_child_timeouts()
        run.runtime.events.of_node(events.BreakpointHit, run, node.index, payload=delivery.payload)
        return False
    return True


def check_breakpoint_field(field: object) -> None:
    source, dot, rest = field.partition(".") if isinstance(field, str) else ("", "", "")
    if not (field == "payload" or (source in ("payload", "metadata") and dot and rest)):
        raise Invalid(
            f"a breakpoint's field is payload, payload.a.b or metadata.key; got {field!r}"
        )


def _matches(field: str, expected: str, delivery: Delivery) -> bool:
    source, _, rest = field.partition(".")
    value = delivery.payload if source == "payload" else delivery.envelope.metadata
    for key in (rest.split(".") if source == "payload" else [rest]) if rest else ():
        if isinstance(value, list):
            value = {str(place): item for place, item in enumerate(value)}
        value = value.get(key, _MISSING) if isinstance(value, dict) else _MISSING
    return value is not _MISSING and text_form(value) == expected
