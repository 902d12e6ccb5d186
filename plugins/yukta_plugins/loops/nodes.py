"""The node types `LOOP_PREDICATE` and `LOOP_STREAM`."""

from collections.abc import AsyncIterator
from datetime import timedelta
from typing import Any, Literal

import attrs
from attrs.converters import optional
from attrs.validators import gt

from yukta.expressions import Expression
from yukta.plugin import Context, Many, Message, Node, Processor, Site, Traits, doc
from yukta_plugins.loops.rounds import Rounds


@attrs.frozen(kw_only=True)
class Loop(Processor):
    target_plugin_id: str = attrs.field(
        metadata=doc("The type of the processor that each round runs; not a node's id")
    )
    target_config: dict[str, Any] = attrs.field(
        factory=dict, metadata=doc("That processor's config")
    )
    exit_condition: Expression | None = attrs.field(
        default=None,
        converter=optional(Expression),
        metadata=doc(
            "Ends the loop once true. It reads the latest message, `#iterationCount` (from 1) and"
            " `#elapsedTimeMs`. Without it, the first round that succeeds ends the loop"
        ),
    )
    max_iterations: int = attrs.field(
        default=10, validator=gt(0), metadata=doc("The most rounds, failed ones included")
    )
    max_duration: timedelta = attrs.field(
        default=timedelta(minutes=1),
        metadata=doc("No round begins after this time. It never interrupts one"),
    )
    delay_interval: timedelta = attrs.field(
        default=timedelta(), metadata=doc("The pause between two rounds")
    )
    failure_strategy: Literal["ABORT", "RETRY", "SKIP", "ESCALATE"] = attrs.field(
        default="ABORT",
        metadata=doc(
            "After a failed round, `ABORT` fails the message, `RETRY` goes on to the next round,"
            " `SKIP` ends the loop with the last good message, and `ESCALATE` fails the whole run."
            " A loop with no good round always fails"
        ),
    )
    target: Node = attrs.field(init=False, factory=Processor, repr=False, eq=False)

    def prepare(self, site: Site) -> None:
        if not self.max_duration:
            site.refuse("maxDuration", "must be above zero, or no round could begin")
        target = site.processor(
            self.target_plugin_id, self.target_config, "targetPluginId", "targetConfig"
        )
        if target is not None:
            object.__setattr__(self, "target", target)

    def traits(self) -> Traits:
        target, usual_idle = self.target.traits(), Traits().idle_timeout or 0
        return Traits(
            ports=target.ports,
            required_ports=target.required_ports,
            idle_timeout=target.idle_timeout and max(target.idle_timeout, usual_idle),
            signals=target.signals,
            early_signals=target.early_signals,
        )


@attrs.frozen(kw_only=True)
class LoopPredicate(Loop):
    """Runs a processor on its own output until a condition holds, and emits the last message.

    A round in which the processor emits nothing has failed. The loop has the processor's ports,
    and emits the last message that its last good round sent to each. If a limit ends the loop,
    that message has the metadata `loop.exhausted`.
    """

    type_name = "LOOP_PREDICATE"

    async def process(self, message: Message, ctx: Context) -> Any:
        rounds = Rounds(self, message, ctx, needs_output=True)
        while rounds.can_go_on:
            await rounds.play()
        rounds.raise_if_failed()
        return rounds.wait or Many(rounds.last_good_output())


@attrs.frozen(kw_only=True)
class LoopStream(Loop):
    """Runs a processor on its own output until a condition holds, and emits all of every round.

    The loop has the processor's ports. If a limit ends the loop, the messages of the last round
    have the metadata `loop.exhausted`.
    """

    type_name = "LOOP_STREAM"

    async def process(self, message: Message, ctx: Context) -> AsyncIterator[Any]:
        rounds = Rounds(self, message, ctx, needs_output=False)
        while rounds.can_go_on:
            for route in await rounds.play():
                yield route
        rounds.raise_if_failed()
        if rounds.wait is not None:
            yield rounds.wait
