"""The node that runs in place of a placed one. Policies, gates and the journal see any node."""

import zlib
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import attrs
from msgspec import Raw

from yukta import events
from yukta.definition.functions import FunctionNode
from yukta.definition.graph import GraphNode
from yukta.definition.records import NodeDefinition
from yukta.definition.site import Site
from yukta.errors import BadInput
from yukta.messages import Message
from yukta.nodes import Processor, Style, Traits
from yukta.placement import records
from yukta.placement.base import Placement, WorkerLost
from yukta.placement.errors import error_of
from yukta.placement.kinds import function_kind
from yukta.placement.outcomes import unpack
from yukta.runtime.context import Context
from yukta.runtime.streams import NOT_REPEATED
from yukta.values import Json, encode

# A message that crashes its process must not take down a whole pool.
_FATAL_DEATHS = 3


def place(node: GraphNode, definition: NodeDefinition, site: Site, placement: Placement) -> None:
    """Send the attempts of *node*, and those of its undo, to its pool."""
    assert node.policy.placement is not None
    kind, pool = node.type_name, node.policy.placement.pool
    if kind == records.PYTHON and isinstance(node.behaviour, FunctionNode):
        kind = function_kind(site.workflow_id, node.id, node.behaviour.function)
    names = site.session_id, site.workflow_id, node.id, node.type_name
    facts = site.receives_failures, site._around.prefers_asyncio
    spec = encode(records.NodeSpec(*names, dict(definition.config), kind, *facts))

    def stand_in(own: Any, undo: bool) -> _StandIn:
        cls = _StreamingStandIn if Style.of(own.implementation()).streams else _StandIn
        return cls(placement, pool, kind, spec, own, undo)

    node.undo = node.undo and stand_in(node.undo, undo=True)
    node.run_as(stand_in(node.behaviour, undo=False))


@attrs.define
class _Order:
    pool: str
    kind: str
    call: bytes
    ctx: Context
    suspect: bool

    def began(self) -> None:
        if (attempt := self.ctx._attempt) is None:
            return
        if attempt._suspended:  # a held-back generator's clocks start when it goes on
            attempt._queued = False
        else:
            attempt.mark_queued(False)

    def out_of_reach(self) -> None:
        if self.ctx._attempt is not None:
            self.ctx._attempt.mark_queued(True)

    def deferred(self, unserved: bool) -> None:
        run, node = self.ctx._place.run, self.ctx._place.node
        run.runtime.events.of_node(events.DispatchDeferred, run, node.index, pool=self.pool)
        if unserved:
            text = f"Waiting for a worker of {self.pool!r} that runs {self.kind}"
            if node.type_name == records.PYTHON:
                text += "; a worker may have another version"
            run.log(node, text, "WARN")

    @property
    def needs_its_end(self) -> bool:
        place = self.ctx._place
        undoable = self.ctx._attempt is not None and place.node.undo is not None
        return undoable and not place.run.runtime.closing

    def end_unknown(self) -> None:
        if self.needs_its_end:
            text = "The end of a cancelled attempt is unknown, so what it did is not undone"
            self.ctx.log(text, "WARN")

    def replied_late(self, reply: bytes) -> None:
        late, attempt = records.read_reply(reply), self.ctx._attempt
        if not isinstance(late, records.Returned):
            _apply(late, self.ctx)
        elif attempt is not None and late.outcome is not None:
            attempt.note_late_return(unpack(late.outcome, self.ctx.message))


class _StandIn(Processor):
    def __init__(
        self, placement: Placement, pool: str, kind: str, spec: bytes, own: Processor, undo: bool
    ) -> None:
        self._placement, self._pool, self._kind, self._undo = placement, pool, kind, undo
        self._spec = Raw(spec)
        self._traits = attrs.evolve(own.traits(), pure=False, quick=False, runtime="trio")
        self._has_context = not isinstance(own, FunctionNode) or own.signature.context_parameter
        self._names_start = b"${start." in spec
        self._latest_start = "", Raw()

    def traits(self) -> Traits:
        return self._traits

    async def process(self, message: Message, ctx: Context) -> Any:
        async with aclosing(self._outcomes(message, ctx)) as outcomes:
            return await anext(outcomes)

    async def _outcomes(self, message: Message, ctx: Context) -> AsyncGenerator[Any, None]:
        """A worker's death is like the engine's own: the same attempt is made again."""
        state = ctx._attempt.saved_state if ctx._attempt else None
        deaths = given = digest = 0  # the last two are of the items since `state`
        while True:
            order = _Order(self._pool, self._kind, self._call(message, ctx, state), ctx, deaths > 0)
            seen = seen_digest = 0
            if ctx._attempt is not None:
                ctx._attempt.mark_queued(True)
            try:
                async with aclosing(self._placement.carry(order)) as replies:
                    async for data in replies:
                        reply = records.read_reply(data)
                        if isinstance(reply, records.Raised | records.Returned):
                            break
                        if not isinstance(reply, records.Yielded):
                            _apply(reply, ctx)
                            continue
                        if not isinstance(self, _StreamingStandIn):
                            raise BadInput("the node is a generator on the worker, but not here")
                        seen, seen_digest = seen + 1, zlib.crc32(data, seen_digest)
                        if seen == given and seen_digest != digest:
                            raise BadInput(NOT_REPEATED)
                        if seen > given:
                            if reply.state:
                                state, seen, seen_digest = reply.state, 0, 0
                            deaths, given, digest, ctx._state = 0, seen, seen_digest, reply.state
                            order.suspect = False
                            yield unpack(reply.outcome, message)
                    else:
                        continue
            except WorkerLost as lost:
                if (deaths := deaths + 1) >= _FATAL_DEATHS:
                    raise WorkerLost(f"{deaths} workers were lost on this message") from None
                ctx.log(f"The attempt is made again: {lost}", "WARN")
                continue
            if isinstance(reply, records.Raised):
                raise error_of(reply)
            if reply.cut_short:  # by a worker that is stopping
                order.replied_late(data)
                continue
            if seen < given:
                raise BadInput(NOT_REPEATED)
            if reply.outcome is not None:
                ctx._state = reply.state
                yield unpack(reply.outcome, message)
            return

    def _call(self, message: Message, ctx: Context, state: Json) -> bytes:
        record = ctx._place.run.record
        call = records.Call(
            self._spec,
            record.id,
            record.seed,
            message.payload,
            message.envelope,
            message.turns,
            message.place.path(message.turns, 64) if self._has_context else [],
            ctx.attempt,
            (record.epochs or {}).get(ctx._place.node.index, 0),
            ctx._rounds,
            self._undo,
            state,
            ctx.wake,
            scheduled_at=record.scheduled_at,
            totals=record.totals,
        )
        if self._has_context:
            if self._latest_start[0] != record.id:
                start = encode(record.payload)
                goes = self._names_start or len(start) <= records.MAX_START_BYTES
                self._latest_start = record.id, Raw(start if goes else b"")
            if self._latest_start[1]:
                call.start = [self._latest_start[1]]
        return encode(call)


class _StreamingStandIn(_StandIn):
    def process(self, message: Message, ctx: Context) -> Any:
        return self._outcomes(message, ctx)

    def implementation(self) -> Any:
        return self._outcomes


def _apply(note: records.Reply, ctx: Context) -> None:
    match note:
        case records.Logged():
            ctx.log(note.text, note.level, note.stream)
        case records.Measured():
            ctx.measure(note.name, note.value, **note.tags)
        case records.Added():
            ctx.add_to_total(note.total, note.amount)
        case records.Heartbeat():
            ctx.heartbeat()
