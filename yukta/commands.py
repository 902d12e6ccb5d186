"""Commands: all that an operator or a supervisor can ask of a run, as data."""

import enum

import attrs

from yukta.values import Json

SCHEDULER = "scheduler"  # the execution id of commands that concern no one run


class Action(enum.StrEnum):
    PAUSE_WORKFLOW = "PauseWorkflow"
    RESUME_WORKFLOW = "ResumeWorkflow"
    STOP_WORKFLOW = "StopWorkflow"
    PAUSE_NODE = "PauseNode"
    RESUME_NODE = "ResumeNode"
    STOP_NODE = "StopNode"
    SKIP_NODE = "SkipNode"
    ENABLE_STEP_MODE = "EnableStepMode"
    DISABLE_STEP_MODE = "DisableStepMode"
    STEP_NODE = "StepNode"
    SET_BREAKPOINT = "SetBreakpoint"
    SIGNAL_NODE = "SignalNode"
    RESTART = "Restart"
    RESTART_FROM_NODE = "RestartFromNode"
    SET_PRIORITY = "SetPriority"
    SET_LIMITS = "SetLimits"


@attrs.frozen
class Command:
    action: Action
    execution_id: str
    node_id: str | None = None
    actor: str | None = attrs.field(default=None, kw_only=True)
    mode: str | None = attrs.field(default=None, kw_only=True)
    """A stop's mode; `RECOVER` for a `Restart`; `RETRY` for a `RestartFromNode`."""
    immediate: bool = attrs.field(default=False, kw_only=True)
    reason: str | None = attrs.field(default=None, kw_only=True)
    arguments: dict[str, Json] = attrs.field(factory=dict, kw_only=True, hash=False)
    """The rest, by the names of the Python method's parameters."""

    @property
    def name(self) -> str:
        """As the audit shows it."""
        return f"{self.action}Command"

    @property
    def is_stop(self) -> bool:
        return self.action in (Action.STOP_WORKFLOW, Action.STOP_NODE)
