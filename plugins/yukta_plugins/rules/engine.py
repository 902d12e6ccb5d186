"""Applying rules: the commands that an event calls for, and the veto that a command meets."""

import logging
from collections.abc import Sequence
from typing import Any

import attrs

from yukta import events
from yukta.expressions import EvaluationError
from yukta.plugin import Action, Command, Send, Sent
from yukta_plugins.rules.facts import command_facts, event_facts
from yukta_plugins.rules.format import METADATA, RESTARTS, START, Reaction, Rule, Veto
from yukta_plugins.rules.memory import Matches, Restarts

_log = logging.getLogger("yukta")


class RuleEngine:
    def __init__(self, rules: Sequence[Rule]) -> None:
        reactions = [rule for rule in rules if isinstance(rule, Reaction)]
        self._vetoes = [rule for rule in rules if isinstance(rule, Veto)]
        self._reactions = [
            (rule, Matches(rule.when.count, rule.when.within_seconds)) for rule in reactions
        ]
        self._restarts = Restarts()
        self._warned: set[str] = set()
        self.event_types = {kind for rule in reactions for kind in rule.event_types}
        if any(rule.when.count > 1 or rule.then.action in RESTARTS for rule in reactions):
            self.event_types.add(events.RunOver)

    def react(self, event: events.Event) -> list[Command]:
        """*event* is of one of `event_types`. Pass the commands to `deliver`."""
        if isinstance(event, events.RunOver):
            self._restarts.retire(event.execution_id)
            for _, matches in self._reactions:
                matches.forget(event.execution_id)
            return []
        facts = self._with_attempt(event_facts(event))
        return [
            command
            for rule, matches in self._reactions
            if type(event) in rule.event_types
            and self._matches(rule, facts)
            and matches.fires(facts["executionId"], event.time.timestamp())
            and (command := self._command(rule, facts))
        ]

    async def deliver(self, send: Send, command: Command) -> Sent:
        run = command.execution_id
        # One failure is often several events, and a new run for each would repeat its work.
        if command.action in RESTARTS and self._restarts.of(run).restarted:
            return Sent("rejected", "a rule has restarted this run already")
        sent = await send(command)
        if sent.execution_id is not None:
            self._restarts.note(run, sent.execution_id)
        return sent

    def veto(self, command: Command) -> str | None:
        facts = self._with_attempt(command_facts(command))
        for rule in self._vetoes:
            if rule.deny.action is command.action and self._denies(rule, facts):
                return rule.deny.reason or f"denied by rule {rule.id}"
        return None

    def _with_attempt(self, facts: dict[str, Any]) -> dict[str, Any]:
        return facts | {"attempt": self._restarts.of(facts["executionId"]).attempt}

    def _matches(self, rule: Reaction, facts: dict[str, Any]) -> bool:
        when = rule.when
        if any(facts[name] != value for name, value in when.wanted.items()):
            return False
        try:
            return when.condition is None or when.condition.test(facts)
        except EvaluationError as error:
            self._warn_once(rule, f"does not match where its condition fails: {error}")
            return False

    def _denies(self, rule: Veto, facts: dict[str, Any]) -> bool:
        try:
            return rule.deny.condition is None or rule.deny.condition.test(facts)
        except EvaluationError as error:
            self._warn_once(rule, f"denies where its condition fails: {error}")
            return True

    def _command(self, rule: Reaction, facts: dict[str, Any]) -> Command | None:
        then = rule.then
        action, node = then.action, facts["nodeId"] if then.reads == "nodeId" else then.origin
        if then.origin and then.reads == "metadata":
            node = facts["metadata"].get(then.origin.removeprefix(METADATA))
            if not isinstance(node, str):
                self._warn_once(rule, f"sends nothing where {then.origin} names no node")
                return None
        if then.origin and node == START:
            action, node = Action.RESTART, None
        command = Command(
            action, facts["executionId"], node, mode=then.mode, immediate=then.immediate
        )
        default_reason = "Stopped by rule" if command.is_stop else None
        return attrs.evolve(command, reason=then.reason or default_reason)

    def _warn_once(self, rule: Rule, text: str) -> None:
        if rule.id not in self._warned:
            self._warned.add(rule.id)
            _log.warning("Rule %r %s", rule.id, text)
