"""How a lane calls its node, worked out once for all runs."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import attrs

from yukta.definition.functions import FunctionNode
from yukta.definition.graph import GraphNode
from yukta.nodes import Processor

if TYPE_CHECKING:
    from yukta.runtime.attempt import Attempt


@attrs.frozen
class Caller:
    call: Callable[["Attempt"], Any]
    at_once: bool  # the call cannot wait, so it needs no task
    has_effects: bool
    timed: bool
    throttled: bool

    @classmethod
    def of(cls, node: GraphNode) -> "Caller | None":
        if not isinstance(node.behaviour, Processor):
            return None
        traits, style, policy = node.traits, node.style, node.policy
        call = _call_of(node.behaviour)
        if traits.runtime == "asyncio" and style.awaits and not style.streams:
            call = functools.partial(_on_asyncio, call)
        return cls(
            call,
            at_once=(traits.pure or traits.quick) and not (style.awaits or style.streams),
            has_effects=not (traits.pure or traits.quick),
            timed=bool(node.idle_timeout or policy.element_timeout_ms),
            throttled=bool(policy.limit or policy.rate),
        )


def _on_asyncio(call: Callable[["Attempt"], Any], attempt: "Attempt") -> Any:
    runtime = attempt.lane.run.runtime
    return runtime.asyncio.run_node(functools.partial(call, attempt), runtime)


def _call_of(behaviour: Processor) -> Callable[["Attempt"], Any]:
    if isinstance(behaviour, FunctionNode) and behaviour.takes_only_payload:
        # It cannot ask for a context or a message, so neither is built.
        function, read = behaviour.function, behaviour.read
        return lambda attempt: function(read((attempt.delivery.payload,))[0])
    return lambda attempt: behaviour.process(attempt.ctx.message, attempt.ctx)
