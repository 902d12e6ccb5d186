"""The control planes that ask a model: always, or when no rule has anything to say."""

import logging
from collections.abc import AsyncIterator
from pathlib import Path

from yukta import Invalid, Problem, events
from yukta.plugin import ControlPlane, Decision, Send, SettingGroups, Supervisor
from yukta_plugins.decisions.advisor import Advisor
from yukta_plugins.decisions.plane_settings import (
    MODEL,
    RULES_FILE,
    RULES_FIRST,
    ModelPlaneSettings,
    RulesFirstSettings,
)
from yukta_plugins.rules.engine import RuleEngine
from yukta_plugins.rules.loading import load_rules
from yukta_plugins.rules.supervisors import RuleControlPlane


class ModelControlPlane(ControlPlane):
    id = "model-control-plane"

    def __init__(self, advisor: Advisor) -> None:
        self._advisor, self.event_types = advisor, advisor.event_types

    async def decide(self, event: events.Event) -> Decision:
        return await self._advisor.decide(event)

    async def watch(self, feed: AsyncIterator[events.Event], send: Send) -> None:
        async with self._advisor.connected():
            await super().watch(feed, send)


class RulesFirstControlPlane(RuleControlPlane):
    id = "rules-first-control-plane"

    def __init__(self, rules: RuleEngine, advisor: Advisor) -> None:
        super().__init__(rules)
        self._advisor, self.event_types = advisor, rules.event_types | advisor.event_types

    async def decide(self, event: events.Event) -> Decision:
        try:
            if type(event) in self._rules.event_types and (commands := self._rules.react(event)):
                return Decision(commands)
        except Exception:
            logging.getLogger("yukta").exception("The rules of %r could not decide", self.id)
        if type(event) in self._advisor.event_types:
            return await self._advisor.decide(event)
        return Decision()

    async def watch(self, feed: AsyncIterator[events.Event], send: Send) -> None:
        async with self._advisor.connected():
            await super().watch(feed, send)


def planes_of(settings: SettingGroups) -> list[Supervisor]:
    alone, second = settings.of(ModelPlaneSettings), settings.of(RulesFirstSettings)
    planes: list[Supervisor] = []
    if alone.name:
        planes.append(ModelControlPlane(Advisor(alone, MODEL, settings)))
    if second.name and second.rules_file:
        rules = RuleEngine(load_rules(Path(second.rules_file).expanduser()))
        planes.append(RulesFirstControlPlane(rules, Advisor(second, RULES_FIRST, settings)))
    elif second.name or second.rules_file:  # or else its vetoes would be off, unnoticed
        present, absent = (f"{RULES_FIRST}name", RULES_FILE)[:: 1 if second.name else -1]
        raise Invalid([Problem(f"is required with {present}", absent)])
    return planes
