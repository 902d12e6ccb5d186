"""The frames of pure functions, between which values pass as they are."""

import functools
import itertools
import operator
import types
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, Union, cast, get_args, get_origin, is_typeddict

from yukta.definition.functions import FunctionNode
from yukta.definition.graph import GraphNode
from yukta.errors import BadInput
from yukta.messages import Envelope, Turns
from yukta.nodes import DEFAULT_PORT
from yukta.outcomes import SKIP, Directive, Route, Skip
from yukta.runtime.drops import drop
from yukta.runtime.flow import (
    Anchor,
    Loose,
    convert_prefix,
    count_arrivals,
    is_node_error,
    record_loose,
    seal_batch,
    send,
    strand_anchor,
)
from yukta.runtime.outputs import checked_port, pick

if TYPE_CHECKING:
    from yukta.runtime.run import Run


class FunctionLine:
    """Each message goes all along the line before the next sets out.

    The last node may be a terminal that does nothing of its own.
    """

    def __init__(self, nodes: Sequence[GraphNode]) -> None:
        self._nodes, self._first, self._last = nodes, nodes[0], nodes[-1]
        self._routes = len(self._last.ports) > 1
        self._followers = [node.index for node in nodes[1:]]
        behaviours = [node.behaviour for node in nodes if isinstance(node.behaviour, FunctionNode)]
        self._ends_in_results = len(behaviours) < len(nodes)
        self._steps = [(stage, each.function) for stage, each in enumerate(behaviours)]
        accepts, self._read = behaviours[0].signature.accepts, behaviours[0].read
        self._trusted = {edge.source for edge in nodes[0].in_edges if fits(edge.source, nodes[0])}
        # A TypedDict or a Protocol is a class too, but refuses isinstance.
        checkable = isinstance(accepts, type) and not (
            is_typeddict(accepts) or Protocol in accepts.__mro__
        )
        self._class = accepts if checkable and accepts is not Any else ()

    def frame(
        self,
        run: "Run",
        payloads: Sequence[Any],
        envelopes: Sequence[Envelope],
        turns: Turns,
        loose: Loose | None,
    ) -> None:
        if loose is None:
            anchor: Anchor = self._first, payloads, envelopes, turns
        elif loose[0] in self._trusted or all(map(self._is_accepted, payloads)):
            return self._call(run, payloads, envelopes, turns, loose[1])
        else:
            anchor, payloads = loose[1], seal_batch(run, loose, payloads, envelopes)
        values, error = convert_prefix(self._read, payloads)
        self._call(run, values, envelopes, turns, anchor)
        if error is not None:
            strand_anchor(run, anchor, envelopes[len(values) : len(payloads)])
            run.fail_node(self._first, error)
        return None

    def _is_accepted(self, value: Any) -> bool:
        return isinstance(value, self._class)

    def _call(
        self,
        run: "Run",
        payloads: Sequence[Any],
        envelopes: Sequence[Envelope],
        turns: Turns,
        anchor: Anchor,
    ) -> None:
        steps, directed = self._steps, self._routes
        values: list[Any] = []
        stopped: dict[int, int] = {}  # the stage at which a message ended, by its position
        error: BaseException | None = None
        try:
            for value in payloads:
                for stage, function in steps:
                    value = function(value)
                    if type(value) is not dict and isinstance(value, Directive):
                        if self._nodes[stage] is self._last:
                            directed = True
                        elif value is SKIP or (value := self._routed(stage, value)) is SKIP:
                            stopped[len(values) + len(stopped)] = stage
                            break
                else:
                    values.append(value)
        except BaseException as raised:
            if not is_node_error(raised):
                raise
            error, stopped[len(values) + len(stopped)] = raised, stage
        theirs = envelopes
        if stopped:
            begun = len(values) + len(stopped)
            theirs = pick(envelopes, itertools.filterfalse(stopped.__contains__, range(begun)))
            self._count_unevenly(run, begun, Counter(stopped.values()))
        elif values and self._followers:
            count_arrivals(run, self._followers, len(values))
        if directed:
            _send_directed(run, self._last, values, theirs, turns, anchor)
        elif self._ends_in_results:
            record_loose(run, self._last, values, theirs, (self._nodes[-2], anchor))
        else:
            send(run, self._last, values, theirs, turns, None, (self._last, anchor))
        if error is not None:
            strand_anchor(run, anchor, envelopes[begun - 1 : begun if stage else len(payloads)])
            run.fail_node(self._nodes[stage], error)
            if stage:  # the nodes before it have the rest to handle, as they would one by one
                before = FunctionLine(self._nodes[:stage])
                before._call(run, payloads[begun:], envelopes[begun:], turns, anchor)

    def _routed(self, stage: int, value: Any) -> Any:
        return _route(self._nodes[stage], value).value

    def _count_unevenly(self, run: "Run", size: int, stopped_at: Counter[int]) -> None:
        for stage, index in enumerate(self._followers):
            if size := size - stopped_at[stage]:
                count_arrivals(run, (index,), size)


def fits(maker: GraphNode | None, receiver: GraphNode) -> bool:
    """Whether annotations alone show that what *maker* returns is what *receiver* takes."""
    if maker is None or not isinstance(maker.behaviour, FunctionNode):
        return False
    returns = maker.behaviour.signature.returns
    if get_origin(returns) in (Union, types.UnionType):
        returns = functools.reduce(operator.or_, (t for t in get_args(returns) if t is not Skip))
    return cast(FunctionNode, receiver.behaviour).signature.accepts in (Any, object, returns)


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
    # All batches of a node take the same way, or their anchors would differ and a retry mix them.
    has_ports = len(node.ports) > 1
    if has_ports or any(issubclass(kind, Directive) for kind in set(map(type, payloads))):
        routes, error = convert_prefix(lambda some: [_route(node, v) for v in some], payloads)
        if error is not None:
            strand_anchor(run, anchor, envelopes[kept[len(routes)] : len(values)])
            values = values[: kept[len(routes)]]
            run.fail_node(node, error)
        kept = [
            index for index, route in zip(kept, routes, strict=False) if route.value is not SKIP
        ]
        routes = [route for route in routes if route.value is not SKIP]
        payloads = [route.value for route in routes]
        ports = [route.port for route in routes] if has_ports else None
    send(run, node, payloads, pick(envelopes, kept), turns, ports, (node, anchor))
    if node.joined_edges:
        drop(run, node, pick(envelopes, sorted(set(range(len(values))) - set(kept))), turns, node)


def _route(node: GraphNode, value: Any) -> Route:
    route = value if isinstance(value, Route) else Route(DEFAULT_PORT, value)
    checked_port(node, route)
    if isinstance(route.value, Directive) and route.value is not SKIP:
        raise BadInput(f"a pure function cannot return {type(route.value).__name__} here")
    return route
