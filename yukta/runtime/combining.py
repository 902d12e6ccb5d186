"""What the stations of collectors and joins share: one output is made of several deliveries."""

from collections.abc import Iterable
from typing import Any

from yukta import events
from yukta.messages import Message
from yukta.runtime.context import Context
from yukta.runtime.deliveries import Delivery, Output
from yukta.runtime.drops import drop
from yukta.runtime.instant import Instant
from yukta.runtime.outputs import shape_all
from yukta.runtime.watched import report


class Combining(Instant):
    """Its members stay open deliveries until they are combined."""

    __slots__ = ()

    def report_started(self, deliveries: list[Delivery]) -> None:
        for one in deliveries:
            if one.dropped_by is None:
                report(events.WorkStarted, self.run, self.node, one, attempt=1, payload=one.payload)

    def outputs_of(self, outcome: Any, like: Message, members: Iterable[Delivery]) -> list[Output]:
        """What *outcome* gives, as though the node had been given the message *like*."""
        ctx = Context(self)
        ctx.message = like
        outputs = shape_all(outcome, ctx, like.envelope)
        if self.run.runtime.events.per_message:
            payloads = [output[1] for output in outputs]
            for one in members:
                if one.dropped_by is None:
                    report(events.WorkSucceeded, self.run, self.node, one, outputs=payloads)
        if not outputs:
            drop(self.run, self.node, [like.envelope], like.turns, self.node)
        return outputs
