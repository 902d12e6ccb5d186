"""Pure nodes, run on a whole batch in the frame of whoever feeds them.

A frame is made for a *line* of nodes, each of which is the only receiver of the one before. That
saves the hops between them.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    TypeAlias,
    cast,
)

from yukta.definition.functions import FunctionNode
from yukta.definition.graph import GraphNode
from yukta.messages import Envelope, Message, Turns
from yukta.nodes import DEFAULT_PORT, Processor, Role
from yukta.runtime.context import Context, Place
from yukta.runtime.deliveries import Output
from yukta.runtime.flow import (
    NODE_ERRORS,
    Loose,
    count_arrivals,
    drop,
    seal_batch,
    send,
    send_outputs,
    strand,
)
from yukta.runtime.function_frames import FunctionLine, fits
from yukta.runtime.outputs import shape_all
from yukta.values import encode_if_json

if TYPE_CHECKING:
    from yukta.runtime.run import Run

Frame: TypeAlias = Callable[["Run", Sequence[Any], Sequence[Envelope], Turns, Loose | None], None]


Line: TypeAlias = Sequence[GraphNode]

_LONGEST_LINE = 16  # each of its nodes begins a line too, so they must not grow with the graph


def frame_for(node: GraphNode) -> Frame | None:
    """None if the node needs a station. A frame may get more envelopes than payloads."""
    make = _maker_for(node)
    return make and make((node,))


def long_frame_for(node: GraphNode) -> tuple[frozenset[int], Frame] | None:
    """The indexes of the nodes after *node* in its line, and the frame of the whole line."""
    make, line = _maker_for(node), [node]
    if make is _passing_frame:
        return _frame_past(node)
    while make and len(line) < _LONGEST_LINE and (following := _only_receiver(line[-1])):
        if _maker_for(following) is not make:
            break
        if make is _function_frame and not fits(line[-1], following):
            break
        line.append(following)
    return (frozenset(each.index for each in line[1:]), make(line)) if make and line[1:] else None


def _frame_past(trigger: GraphNode) -> tuple[frozenset[int], Frame] | None:
    """A trigger that does nothing leads into a line of any kind."""
    if (first := _only_receiver(trigger)) is None:
        return None
    indexes, inner = long_frame_for(first) or (frozenset[int](), frame_for(first))
    if inner is None:
        return None
    reached = (first.index,)

    def frame(run: "Run", payloads: Sequence[Any], envelopes: Any, turns: Turns, _: Any) -> None:
        count_arrivals(run, reached, len(payloads))
        inner(run, payloads, envelopes, turns, None)

    return indexes.union(reached), frame


def _only_receiver(node: GraphNode) -> GraphNode | None:
    """The node that gets all that *node* sends, and nothing else."""
    if len(node.out_edges) != 1 or not node.plain_edges or node.joined_edges or node.ports[1:]:
        return None
    return None if (target := node.out_edges[0].target).merges else target


def _maker_for(node: GraphNode) -> Callable[[Line], Frame] | None:
    behaviour = node.behaviour
    if not isinstance(behaviour, Processor) or node.policy.needs_inbox:
        return None
    if type(behaviour).process is Processor.process and node.role is not Role.PROCESSOR:
        return _passing_frame
    if not node.traits.pure or node.style.streams or node.style.awaits:
        return None
    if isinstance(behaviour, FunctionNode) and behaviour.takes_only_payload:
        return _function_frame
    return _message_frame


def _passing_frame(line: Line) -> Frame:
    """For a trigger or a terminal that does nothing of its own."""
    [node] = line

    def frame(
        run: "Run",
        payloads: Sequence[Any],
        envelopes: Sequence[Envelope],
        turns: Turns,
        loose: Loose | None,
    ) -> None:
        if loose is None:
            return send(run, node, payloads, envelopes, turns)
        # A result is encoded at once, so it needs checking but no copy.
        if data := encode_if_json(payloads):
            return run.record_results(node, len(payloads), data)
        return send(run, node, seal_batch(run, loose, payloads, envelopes), envelopes, turns)

    return frame


def _message_frame(line: Line) -> Frame:
    steps = [(node, cast(Processor, node.behaviour).process) for node in line]
    followers = [node.index for node in line[1:]]

    def frame(
        run: "Run",
        payloads: Sequence[Any],
        envelopes: Sequence[Envelope],
        turns: Turns,
        loose: Loose | None,
    ) -> None:
        if loose is not None:
            payloads = seal_batch(run, loose, payloads, envelopes)
        seal, size, passed = run.runtime.codec.seal, len(payloads), -1
        error: BaseException | None = None
        outputs: list[Output] = []
        dropped: list[Envelope] = []
        for node, process in steps if size else ():
            ctx, plain, handled = Context(place := Place(run, node)), [], 0
            passed += 1
            try:
                for payload in payloads:
                    envelope = envelopes[handled]
                    ctx.message = message = Message(payload, envelope, turns, place)
                    outcome = process(message, ctx)
                    if type(outcome) is dict and ctx._mask is None and not (outputs or dropped):
                        plain.append(seal(outcome))
                    elif given := shape_all(outcome, ctx, envelope):
                        outputs += given
                    else:
                        dropped.append(envelope)
                    handled += 1
            except NODE_ERRORS as raised:
                error = raised
            if len(plain) < size:
                break
            payloads = plain
        if passed < 0:
            return
        count_arrivals(run, followers[:passed], size)
        if error is not None:
            strand(run, node, payloads[handled:], envelopes[handled:], turns)
            run.fail_node(node, error)
        if outputs or dropped:
            outputs[:0] = zip(itertools.repeat(DEFAULT_PORT), plain, envelopes, strict=False)
            send_outputs(run, node, outputs, turns)
        else:
            send(run, node, plain, envelopes, turns)
        if dropped:
            drop(run, node, dropped, turns, node)

    return frame


def _function_frame(line: Line) -> Frame:
    return FunctionLine(line).frame
