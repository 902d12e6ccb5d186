"""The two supervisors that act on a rule engine."""

import functools
from collections.abc import AsyncIterator

from yukta import events
from yukta.plugin import Command, ControlPlane, Decision, Send, Supervisor
from yukta_plugins.rules.engine import RuleEngine


class _RuleReviewer(Supervisor):
    def __init__(self, rules: RuleEngine) -> None:
        self._rules, self.event_types = rules, rules.event_types

    async def review(self, command: Command) -> str | None:
        return self._rules.veto(command)


class RuleSupervisor(_RuleReviewer):
    id = "rules"

    async def watch(self, feed: AsyncIterator[events.Event], send: Send) -> None:
        async for event in feed:
            for command in self._rules.react(event):
                await self._rules.deliver(send, command)


class RuleControlPlane(_RuleReviewer, ControlPlane):
    id = "rule-control-plane"

    async def decide(self, event: events.Event) -> Decision:
        return Decision(self._rules.react(event))

    async def watch(self, feed: AsyncIterator[events.Event], send: Send) -> None:
        await super().watch(feed, functools.partial(self._rules.deliver, send))
