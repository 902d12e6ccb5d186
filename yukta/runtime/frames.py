"""Pure nodes, run on a whole batch in the frame of whoever feeds them."""

import functools
import operator
import types
from collections.abc import Callable, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    Protocol,
    TypeAlias,
    Union,
    get_args,
    get_origin,
    is_typeddict,
)

from yukta.definition.functions import FunctionNode
from yukta.definition.graph import GraphNode
from yukta.errors import BadInput
from yukta.messages import Envelope, Message, Turns
from yukta.nodes import DEFAULT_PORT, Processor, Role
from yukta.outcomes import SKIP, Directive, Route, Skip
from yukta.runtime.context import Context, Place
from yukta.runtime.deliveries import Output
from yukta.runtime.flow import (
    NODE_ERRORS,
    Anchor,
    Loose,
    convert_prefix,
    drop,
    seal_batch,
    send,
    send_outputs,
    strand,
    strand_anchor,
)
from yukta.runtime.outputs import checked_port, pick, shape_all
from yukta.values import are_flat_json

if TYPE_CHECKING:
    from yukta.runtime.run import Run

Frame: TypeAlias = Callable[["Run", Sequence[Any], Sequence[Envelope], Turns, Loose | None], None]


def frame_for(node: GraphNode) -> Frame | None:
    """None if the node needs a station. A frame may get more envelopes than payloads."""
    behaviour = node.behaviour
    if not isinstance(behaviour, Processor) or node.policy.needs_inbox:
        return None
    if type(behaviour).process is Processor.process and node.role is not Role.PROCESSOR:
        return _passing_frame(node)
    if not node.traits.pure or node.style.streams or node.style.awaits:
        return None
    if isinstance(behaviour, FunctionNode) and behaviour.takes_only_payload:
        return _function_frame(node, behaviour)
    return _message_frame(node, behaviour)


def _passing_frame(node: GraphNode) -> Frame:
    """For a trigger or a terminal that does nothing of its own."""

    def frame(
        run: "Run",
        payloads: Sequence[Any],
        envelopes: Sequence[Envelope],
        turns: Turns,
        loose: Loose | None,
    ) -> None:
        # A result is encoded at once, so it needs checking but no copy.
        if loose is not None and not (len(payloads) > 8 and are_flat_json(payloads)):
            payloads = seal_batch(run, loose, payloads, envelopes)
        send(run, node, payloads, envelopes, turns)

    return frame


def _message_frame(node: GraphNode, behaviour: Processor) -> Frame:
    process = behaviour.process

    def frame(
        run: "Run",
        payloads: Sequence[Any],
        envelopes: Sequence[Envelope],
        turns: Turns,
        loose: Loose | None,
    ) -> None:
        if loose is not None:
            payloads = seal_batch(run, loose, payloads, envelopes)
        place = Place(run, node)
        ctx = Context(place)
        outputs: list[Output] = []
        dropped, handled = [], 0
        try:
            for payload, envelope in zip(payloads, envelopes, strict=False):
                ctx.message = message = Message(payload, envelope, turns, place)
                if given := shape_all(process(message, ctx), ctx, envelope):
                    outputs += given
                else:
                    dropped.append(envelope)
                handled += 1
        except NODE_ERRORS as error:
            strand(run, node, payloads[handled:], envelopes[handled:], turns)
            run.fail_node(node, error)
        send_outputs(run, node, outputs, turns)
        if dropped:
            drop(run, node, dropped, turns, node)

    return frame


def _function_frame(node: GraphNode, behaviour: FunctionNode) -> Frame:
    accepts, read = behaviour.signature.accepts, behaviour.read
    function = behaviour.function
    trusted = {edge.source for edge in node.in_edges if _fits(edge.source, accepts)}
    # A TypedDict or a Protocol is a class too, but refuses isinstance.
    checkable = isinstance(accepts, type) and not (
        is_typeddict(accepts) or Protocol in accepts.__mro__
    )
    cls = accepts if checkable and accepts is not Any else ()

    def frame(
        run: "Run",
        payloads: Sequence[Any],
        envelopes: Sequence[Envelope],
        turns: Turns,
        loose: Loose | None,
    ) -> None:
        error: BaseException | None = None
        anchor = (node, payloads, envelopes, turns) if loose is None else loose[1]
        if loose and loose[0] not in trusted and not all(isinstance(p, cls) for p in payloads):
            payloads, loose = seal_batch(run, loose, payloads, envelopes), None
        size = len(payloads)
        if loose is None:
            payloads, error = convert_prefix(read, payloads)
        values, directed = [], False
        try:
            for payload in payloads:
                value = function(payload)
                if type(value) is not dict and isinstance(value, Directive):
                    directed = True
                values.append(value)
        except NODE_ERRORS as raised:
            error = raised
        if directed:
            _send_directed(run, node, values, envelopes, turns, anchor)
        else:
            send(run, node, values, envelopes, turns, None, (node, anchor))
        if error is not None:
            strand_anchor(run, anchor, envelopes[len(values) : size])
            run.fail_node(node, error)

    return frame


def _fits(maker: GraphNode | None, accepts: Any) -> bool:
    """Whether annotations alone show that what *maker* returns is what its receiver takes."""
    if maker is None or not isinstance(maker.behaviour, FunctionNode):
        return False
    returns = maker.behaviour.signature.returns
    if get_origin(returns) in (Union, types.UnionType):
        returns = functools.reduce(operator.or_, (t for t in get_args(returns) if t is not Skip))
    return accepts in (Any, object, returns)


def _send_directed(
    run: "Run",
    node: GraphNode,
    values: list[Any],
    envelopes: Sequence[Envelope],
    turns: Turns,
    anchor: Anchor,
) -> None:
    kept = [index for index, value in enumerate(values) if value is not SKIP]
    payloads, ports = list(map(values.__getitem__, kept)), None
    if any(issubclass(kind, Directive) for kind in set(map(type, payloads))):
        routes, error = convert_prefix(lambda some: [_route(node, v) for v in some], payloads)
        if error is not None:
            strand_anchor(run, anchor, envelopes[kept[len(routes)] : len(values)])
            values = values[: kept[len(routes)]]
            run.fail_node(node, error)
        kept = [
            index for index, route in zip(kept, routes, strict=False) if route.value is not SKIP
        ]
        routes = [route for route in routes if route.value is not SKIP]
        payloads, ports = [route.value for route in routes], [route.port for route in routes]
    send(run, node, payloads, pick(envelopes, kept), turns, ports, (node, anchor))
    if node.joined_edges:
        drop(run, node, pick(envelopes, sorted(set(range(len(values))) - set(kept))), turns, node)


def _route(node: GraphNode, value: Any) -> Route:
    route = value if isinstance(value, Route) else Route(DEFAULT_PORT, value)
    checked_port(node, route)
    if isinstance(route.value, Directive) and route.value is not SKIP:
        raise BadInput(f"a pure function cannot return {type(route.value).__name__} here")
    return route
