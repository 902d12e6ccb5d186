"""From what a node gave back to sealed, masked outputs on known ports."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from yukta.definition.graph import Edge, GraphNode
from yukta.errors import BadInput
from yukta.messages import Envelope, Lineage, Message
from yukta.nodes import DEFAULT_PORT
from yukta.outcomes import SKIP, Directive, Many, Route
from yukta.runtime.context import Context
from yukta.runtime.deliveries import Output


class Minted(Sequence[Envelope]):
    """The envelopes of a generator's plain items. Most are never read, so none is made early."""

    __slots__ = ("like", "positions")

    def __init__(self, like: Envelope, positions: Sequence[int]) -> None:
        self.like, self.positions = like, positions

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Minted(self.like, self.positions[index])
        like = self.like
        id = (*like.lineage, self.positions[index])
        return Envelope(id, id, like.created, like.metadata, like.fields, like.secrets)

    def __iter__(self) -> Iterator[Envelope]:
        return map(self.__getitem__, range(len(self.positions)))


def pick(envelopes: Sequence[Envelope], indexes: Iterable[int]) -> Sequence[Envelope]:
    if isinstance(envelopes, Minted):
        return Minted(envelopes.like, list(map(envelopes.positions.__getitem__, indexes)))
    return [envelopes[index] for index in indexes]


def checked_port(node: GraphNode, route: Route) -> str:
    if not (isinstance(route.port, str) and node.offers(route.port)):
        offered = ", ".join(node.ports)
        raise BadInput(f"cannot route to {route.port!r:.80}; this node's ports are {offered}")
    return route.port


def shape(outcome: Any, ctx: Context, envelope: Envelope, item: Lineage = ()) -> Output | None:
    """The output for one outcome, or None for `SKIP`.

    A plain payload travels in *envelope*. *item* sets it apart from other outputs of one input.
    """
    place, port, given = ctx._place, DEFAULT_PORT, ctx.message
    if isinstance(outcome, Directive):
        if isinstance(outcome, Route):
            port, outcome = checked_port(place.node, outcome), outcome.value
        if outcome is SKIP:
            return None
        if isinstance(outcome, Directive):
            raise BadInput(f"{type(outcome).__name__} cannot be given back here")
    runtime, mask = place.run.runtime, ctx._mask
    if isinstance(outcome, Message):
        payload, envelope = outcome.payload, outcome.envelope
        if envelope is not given.envelope:
            envelope = _checked_envelope(envelope, ctx, item)
        elif item:
            envelope = replace(envelope, lineage=envelope.lineage + item)
    else:
        payload = outcome
        if item:
            lineage = envelope.lineage + item
            envelope = replace(envelope, lineage=lineage, id=lineage, created=runtime.clock.now())
    if payload is not given.payload:
        payload = runtime.codec.seal(payload)
    return port, payload if mask is None else mask.value(payload), envelope


def _checked_envelope(envelope: Envelope, ctx: Context, item: Lineage) -> Envelope:
    """The envelope that a node made, sealed and masked like a payload."""
    place, given = ctx._place, ctx.message.envelope
    runtime = place.run.runtime
    metadata, fields = envelope.metadata, envelope.fields
    if metadata is not given.metadata:
        metadata = runtime.codec.seal(metadata, "metadata")
    if fields is not given.fields:
        fields = runtime.codec.seal(fields, "envelope")
    if ctx._mask is not None:
        metadata, fields = ctx._mask.value(metadata), ctx._mask.value(fields)
    lineage, id, created = given.lineage + item, envelope.id, envelope.created
    if id is None:
        id = lineage if item else (*lineage, place.node.salt(ctx.message.turns))
        created = runtime.clock.now()
    return Envelope(lineage, id, created, metadata, fields, envelope.secrets)


def shape_all(outcome: Any, ctx: Context, envelope: Envelope) -> list[Output]:
    """The outputs of a node that does not stream."""
    if not isinstance(outcome, Many):
        output = shape(outcome, ctx, envelope)
        return [] if output is None else [output]
    node, salt = ctx._place.node, ctx._place.node.salt(ctx.message.turns)
    outputs, used_edges = [], set[Edge]()
    for position, one in enumerate(outcome.outputs):
        # A router's copies stay one message, so that a join can pair them again.
        port = one.port if isinstance(one, Route) else DEFAULT_PORT
        edges = {edge for edge in node.out_edges if edge.takes(port)}
        is_copy = not node.splits and used_edges.isdisjoint(edges)
        if not is_copy and node.within_join:
            raise BadInput("it made several messages of one, which the join after it cannot pair")
        used_edges |= edges
        if output := shape(one, ctx, envelope, () if is_copy else (salt, position)):
            outputs.append(output)
    return outputs
