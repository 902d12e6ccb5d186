"""A node's outcomes as records, sealed and masked on the worker, and back again."""

from typing import Any

import attrs

from yukta.errors import BadInput
from yukta.messages import Envelope, Message
from yukta.outcomes import (
    SKIP,
    AwaitSignal,
    Checkpoint,
    Directive,
    Many,
    Route,
    RunWorkflow,
    Sleep,
)
from yukta.placement.records import Outcome, Output, Outputs, Waiting
from yukta.runtime.context import Context

_WAITS: dict[Any, Any] = {
    each.__name__: each for each in (Sleep, Checkpoint, AwaitSignal, RunWorkflow)
}


def pack(outcome: Any, ctx: Context) -> Outcome:
    if isinstance(outcome, Directive):
        if isinstance(outcome, Many):
            return Outputs([_pack_output(each, ctx) for each in outcome.outputs])
        for name, kind in _WAITS.items():
            if isinstance(outcome, kind):
                fields = {each.name: getattr(outcome, each.name) for each in attrs.fields(kind)}
                return Waiting(name, ctx._sealed(fields, name))
    return _pack_output(outcome, ctx)


def _pack_output(outcome: Any, ctx: Context) -> Output:
    port = None
    if isinstance(outcome, Route):
        port, outcome = ctx.masked(str(outcome.port)), outcome.value
    if outcome is SKIP:
        return Output(port=port, form="skip")
    if isinstance(outcome, Directive):
        raise BadInput(f"{type(outcome).__name__} cannot be given back here")
    if not isinstance(outcome, Message):
        return Output(ctx._sealed(outcome, "payload"), port)
    made, envelope = outcome.envelope, None
    if made is not ctx.message.envelope:
        id = ctx.masked(made.id) if isinstance(made.id, str) else made.id
        parts = ctx._sealed(made.metadata, "metadata"), ctx._sealed(made.fields, "envelope")
        envelope = Envelope(made.lineage, id, made.created, *parts, made.secrets)
    return Output(ctx._sealed(outcome.payload, "payload"), port, "message", envelope)


def unpack(outcome: Outcome, given: Message) -> Any:
    if isinstance(outcome, Outputs):
        return Many([unpack(each, given) for each in outcome.outputs])
    if isinstance(outcome, Waiting):
        return _WAITS[outcome.name](**outcome.fields)
    value = SKIP if outcome.form == "skip" else outcome.payload
    if outcome.form == "message":
        value = Message(value, outcome.envelope or given.envelope, given.turns, given.place)
    return value if outcome.port is None else Route(outcome.port, value)
