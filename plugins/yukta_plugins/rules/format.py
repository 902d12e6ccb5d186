"""The parts of a rule, as a file has them."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any, Literal

import attrs
from attrs.validators import ge, gt

from yukta import Status, events
from yukta.expressions import Expression
from yukta.plugin import Action, nearest
from yukta_plugins.rules.facts import EVENT_FIELDS

START, METADATA = "START", "metadata."
RESTARTS = (Action.RESTART, Action.RESTART_FROM_NODE)
_ON_NODES = (Action.PAUSE_NODE, Action.RESUME_NODE, Action.STOP_NODE, Action.RESTART_FROM_NODE)
_SENDABLE = (
    Action.PAUSE_WORKFLOW,
    Action.RESUME_WORKFLOW,
    Action.STOP_WORKFLOW,
    Action.RESTART,
    *_ON_NODES,
)
_ACTIONS = {action.lower(): action for action in Action}


def _action_key(name: str) -> str:
    return name.strip().lower().removesuffix("command")


def _one_of(
    names: Collection[str], key: Callable[[str], str] = str
) -> Callable[[Any, Any, Any], None]:
    def check(_: Any, __: Any, name: str | None) -> None:
        if name is not None and key(name) not in map(key, names):
            hint = nearest(name, [str(each) for each in names])
            raise ValueError(f"expected one of {', '.join(names)}, got {name!r:.60}{hint}")

    return check


def not_blank(_: Any, __: Any, text: Any) -> None:
    if text is not None and not text.strip():
        raise ValueError("must not be blank")


@attrs.frozen(kw_only=True)
class When:
    event: str | None = attrs.field(
        default=None, validator=_one_of([kind.__name__ for kind in EVENT_FIELDS])
    )
    status: str | None = attrs.field(default=None, validator=_one_of(list(Status)))
    module: str | None = None
    node_id: str | None = None
    workflow_id: str | None = None
    condition: Expression | None = attrs.field(default=None, metadata={"key": "if"})
    count: int = attrs.field(default=1, validator=ge(1))
    within_seconds: float = attrs.field(default=60, validator=gt(0))

    @cached_property
    def wanted(self) -> dict[str, str]:
        """The fields that must match exactly."""
        given = {
            "status": self.status,
            "module": self.module,
            "nodeId": self.node_id,
            "workflowId": self.workflow_id,
        }
        return {name: value for name, value in given.items() if value is not None}


@attrs.frozen(kw_only=True)
class Then:
    command: str = attrs.field(validator=_one_of(_SENDABLE, _action_key))
    mode: Literal["DRAIN", "CANCEL", "KILL"] | None = None
    immediate: bool = False
    reason: str | None = None
    origin: str | None = attrs.field(default=None, validator=not_blank, metadata={"key": "from"})

    @property
    def action(self) -> Action:
        return _ACTIONS[_action_key(self.command)]

    @property
    def reads(self) -> str | None:
        """The field of the event that names the command's node."""
        if self.origin is None:
            return "nodeId" if self.action in _ON_NODES else None
        return "metadata" if self.origin.startswith(METADATA) else None


@attrs.frozen(kw_only=True)
class Deny:
    command: str = attrs.field(validator=_one_of(list(Action), _action_key))
    condition: Expression | None = attrs.field(default=None, metadata={"key": "if"})
    reason: str | None = None

    @property
    def action(self) -> Action:
        return _ACTIONS[_action_key(self.command)]


@attrs.frozen
class Reaction:
    id: str
    when: When
    then: Then
    event_types: frozenset[type[events.Event]]
    """Those that have every field that the rule matches on or sends."""


@attrs.frozen
class Veto:
    id: str
    deny: Deny


Rule = Reaction | Veto
