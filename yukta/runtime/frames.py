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
from yukta.runtime.drops import drop
from yukta.runtime.flow import (
    Loose,
    count_arrivals,
    is_node_error,
    record_loose,
    seal_batch,
    send,
    send_outputs,
    strand,
)
from yukta.runtime.function_frames import FunctionLine, fits
from yukta.runtime.outputs import shape_all

if TYPE_CHECKING:
    from yukta.runtime.run import Run

Frame: TypeAlias = Callable[["Run", Sequence[Any], Sequence[Envelope], Turns, Loose | None], None]

Line: TypeAlias = Sequence[GraphNode]
LongFrame: TypeAlias = tuple[frozenset[int], Frame]  # with the indexes of all nodes but the first


def frame_for(node: GraphNode) -> Frame | None:
    """None if the node needs a station. A frame may get more envelopes than payloads."""
    make = _maker_for(node)
    return make and make((node,))


def long_frames_for(nodes: Sequence[GraphNode]) -> list[LongFrame | None]:
    """For each node that begins a line of several, the frame of that line."""
    frames: list[LongFrame | None] = [None] * len(nodes)
    within_lines: set[int] = set()
    for node in nodes:
        if node.index not in within_lines and (make := _maker_for(node)):
            line = _line_from(node)
            if followers := frozenset(each.index for each in line[1:]):
                frames[node.index] = followers, make(line)
                within_lines |= followers
    for node in nodes:
        if _maker_for(node) is _passing_frame and (first := _only_receiver(node)):
            indexes, inner = frames[first.index] or (frozenset[int](), frame_for(first))
            frames[node.index] = inner and (indexes | {first.index}, _leading_to(first, inner))
    return frames


def _line_from(first: GraphNode) -> Line:
    make, line = _maker_for(first), [first]
    while make is not _passing_frame and (following := _only_receiver(line[-1])):
        if make is _function_frame and _maker_for(following) is _passing_frame:
            return [*line, following]
        if _maker_for(following) is not make:
            break
        if make is _function_frame and not fits(line[-1], following):
            break
        line.append(following)
    return line


def _leading_to(first: GraphNode, inner: Frame) -> Frame:
    """A trigger that does nothing leads into a line of any kind."""
    reached = (first.index,)

    def frame(run: "Run", payloads: Sequence[Any], envelopes: Any, turns: Turns, _: Any) -> None:
        count_arrivals(run, reached, len(payloads))
        inner(run, payloads, envelopes, turns, None)

    return frame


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
            send(run, node, payloads, envelopes, turns)
        else:
            record_loose(run, node, payloads, envelopes, loose)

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
            except BaseException as raised:
                if not is_node_error(raised):
                    raise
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
