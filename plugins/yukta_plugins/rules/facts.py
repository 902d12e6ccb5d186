"""What rules can read of events and commands, under the names that rule files use."""

from typing import Any

from yukta import events
from yukta.plugin import Action, Command

_OF_RUN = {"sessionId": "session_id", "workflowId": "workflow_id"}
_OF_NODE = _OF_RUN | {"nodeId": "node_id", "module": "module"}

EVENT_FIELDS: dict[type[events.Event], dict[str, str]] = {
    kind: {"executionId": "execution_id", "timestamp": "time"} | shared | {key: key for key in own}
    for kind, shared, own in (
        (events.NodeStatusChanged, _OF_NODE, ("status", "metadata")),
        (events.WorkflowStatusChanged, _OF_RUN, ("status",)),
        (events.ControlOutcome, {}, ("command", "actor", "applied", "reason")),
        (events.LogLine, _OF_NODE, ("line", "level", "stream")),
    )
}
"""For each type of event: a field's name in a rule, and its attribute."""


COMMAND_FIELDS = {
    "executionId": "execution_id",
    "actor": "actor",
    "nodeId": "node_id",
    "mode": "mode",
    "reason": "reason",
    "immediate": "immediate",
}


def event_facts(event: events.Event) -> dict[str, Any]:
    facts = {name: getattr(event, field) for name, field in EVENT_FIELDS[type(event)].items()}
    if "status" in facts:
        facts["status"] = str(facts["status"])  # expressions know text, but no enums
    return facts


def command_facts(command: Command) -> dict[str, Any]:
    facts = {name: getattr(command, field) for name, field in COMMAND_FIELDS.items()}
    if command.action is Action.STOP_WORKFLOW:
        # A veto must see the mode that would be applied, however the sender spelt it.
        facts["mode"] = (command.mode or "DRAIN").upper()
    return facts
