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
from yukta.nodes import DEFAULT_PORT, Processor
from yukta.outcomes import SKIP, Directive, Route, Skip
from yukta.runtime.context import Context, Place
from yukta.runtime.deliveries import Output
from yukta.runtime.flow import NODE_ERRORS, convert_prefix, drop, seal_batch, send, send_outputs
from yukta.runtime.outputs import checked_port, shape_all

if TYPE_CHECKING:
    from yukta.runtime.run import Run

Frame: TypeAlias = Callable[
    ["Run", Sequence[Any], Sequence[Envelope], Turns, GraphNode | None], None
]


def frame_for(node: GraphNode) -> Frame | None:
    """None if the node needs a station. A frame may get more envelopes than payloads."""
    behaviour = node.behaviour
    if not isinstance(behaviour, Processor) or node.policy.needs_inbox:
        return None
    if type(behaviour).process is Processor.process:
        return _passing_frame(node)
    if not node.traits.pure or node.style.streams or node.style.awaits:
        return None
    if isinstance(behaviour, FunctionNode) and behaviour.signature.context_parameter is None:
        return _function_frame(node, behaviour)
    return _message_frame(node, behaviour)


def _passing_frame(node: GraphNode) -> Frame:
    def frame(
        run: "Run",
        payloads: Sequence[Any],
        envelopes: Sequence[Envelope],
        turns: Turns,
        maker: GraphNode | None,
    ) -> None:
        if maker is not None:
            payloads = seal_batch(run, maker, payloads)
        send(run, node, payloads, envelopes, turns)

    return frame


def _message_frame(node: GraphNode, behaviour: Processor) -> Frame:
    process = behaviour.process

    def frame(
        run: "Run",
        payloads: Sequence[Any],
        envelopes: Sequence[Envelope],
        turns: Turns,
        maker: GraphNode | None,
    ) -> None:
        if maker is not None:
            payloads = seal_batch(run, maker, payloads)
        place = Place(run, node)
        ctx = Context(place)
        outputs: list[Output] = []
        dropped = []
        try:
            for payload, envelope in zip(payloads, envelopes, strict=False):
                ctx.message = message = Message(payload, envelope, turns, place)
                if given := shape_all(process(message, ctx), ctx, envelope):
                    outputs += given
                else:
                    dropped.append(envelope)
        except NODE_ERRORS as error:
            run.fail_node(node, error)
        send_outputs(run, node, outputs, turns)
        if dropped:
            drop(run, node, dropped, turns, node)

    return frame


def _function_frame(node: GraphNode, behaviour: FunctionNode) -> Frame:
    accepts, read = behaviour.signature.accepts, behaviour.read
    function = behaviour.function
    if not behaviour.signature.takes_payload:
        function = functools.partial(_call_without_payload, function)
    trusted = {edge.source for edge in node.in_edges if _fits(edge.source, accepts)}
    # A TypedDict or a Protocol is a class too, but refuses isinstance.
    checkable = isinstance(accepts, type) and not (
        is_typeddict(accepts) or Protocol in accepts.__mro__
    )
    plain_class = accepts if checkable and accepts is not Any else ()

    def frame(
        run: "Run",
        payloads: Sequence[Any],
        envelopes: Sequence[Envelope],
        turns: Turns,
        maker: GraphNode | None,
    ) -> None:
        error: BaseException | None = None
        if maker is None:
            payloads, error = convert_prefix(read, payloads)
        elif maker not in trusted and not all(isinstance(p, plain_class) for p in payloads):
            payloads, error = convert_prefix(read, seal_batch(run, maker, payloads))
        values, directed = [], False
        try:
            for payload in payloads:
                value = function(payload)
                if isinstance(value, Directive):
                    directed = True
                values.append(value)
        except NODE_ERRORS as raised:
            error = raised
        if directed:
            _send_directed(run, node, values, envelopes, turns)
        else:
            send(run, node, values, envelopes, turns, None, node)
        if error is not None:
            run.fail_node(node, error)

    return frame


def _call_without_payload(function: Callable[[], Any], _: Any) -> Any:
    return function()


def _fits(maker: GraphNode | None, accepts: Any) -> bool:
    """Whether annotations alone show that what *maker* returns is what its receiver takes."""
    if maker is None or not isinstance(maker.behaviour, FunctionNode):
        return False
    returns = maker.behaviour.signature.returns
    if get_origin(returns) in (Union, types.UnionType):
        returns = functools.reduce(operator.or_, (t for t in get_args(returns) if t is not Skip))
    return accepts in (Any, object, returns)


def _send_directed(
    run: "Run", node: GraphNode, values: list[Any], envelopes: Sequence[Envelope], turns: Turns
) -> None:
    payloads, kept, ports, dropped = [], [], [], []
    try:
        for value, envelope in zip(values, envelopes, strict=False):
            port = DEFAULT_PORT
            if isinstance(value, Directive):
                if isinstance(value, Route):
                    port, value = checked_port(node, value), value.value
                if value is SKIP:
                    dropped.append(envelope)
                    continue
                if isinstance(value, Directive):
                    raise BadInput(f"a pure function cannot return {type(value).__name__} here")
            payloads.append(value)
            kept.append(envelope)
            ports.append(port)
    except BadInput as error:
        run.fail_node(node, error)
    routed = ports.count(DEFAULT_PORT) != len(ports)
    send(run, node, payloads, kept, turns, ports if routed else None, node)
    drop(run, node, dropped, turns, node)
