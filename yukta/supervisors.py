"""The base classes of supervisors, which watch runs, send commands and review everyone's."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from typing import ClassVar, Literal, TypeAlias

import attrs

from yukta import events
from yukta.commands import Command


@attrs.frozen
class Sent:
    """What became of a supervisor's command. `execution_id` is that of a run which it made."""

    outcome: Literal["applied", "rejected", "dry-run", "rate-limited"]
    reason: str | None = None
    execution_id: str | None = None


Send: TypeAlias = Callable[[Command], Awaitable[Sent]]


class Supervisor:
    """Override `watch`, `review`, or both."""

    kind: ClassVar[str] = "SUPERVISOR"
    id: str
    order: int = 0
    """Reviewers are asked in ascending order."""
    event_types: Collection[type[events.Event]] = (
        events.NodeStatusChanged,
        events.WorkflowStatusChanged,
        events.ControlOutcome,
        events.LogLine,
    )

    async def watch(self, feed: AsyncIterator[events.Event], send: Send) -> None:
        """Read the events of all runs, and send commands. If it raises, it is called again."""

    async def review(self, command: Command) -> str | None:
        """Return the reason for denying *command*, or None to allow it."""
        return None


@attrs.frozen
class Decision:
    commands: Sequence[Command] = ()
    confidence: float = 1.0
    source: Literal["RULE", "MODEL"] = "RULE"


class ControlPlane(Supervisor):
    """A supervisor that judges one event at a time. An error means that it has no opinion."""

    kind = "CONTROL_PLANE"

    async def decide(self, event: events.Event) -> Decision:
        return Decision()

    async def watch(self, feed: AsyncIterator[events.Event], send: Send) -> None:
        async for event in feed:
            try:
                commands = (await self.decide(event)).commands
            except Exception:
                logging.getLogger("yukta").exception("Control plane %r could not decide", self.id)
                continue
            for command in commands:
                await send(command)


@attrs.frozen
class SupervisorStatus:
    id: str
    kind: str
    type: str
    order: int
    dry_run: bool
    max_commands_per_second: int
    applied: int
    rejected: int
    recorded: int
    rate_limited: int
    dropped_events: int
    restarts: int
