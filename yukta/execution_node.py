"""The handle on one node of one run."""

import contextlib
import inspect
from typing import TYPE_CHECKING, Any

import attrs

from yukta.cluster.elsewhere import NotElsewhere
from yukta.commands import Action
from yukta.errors import Conflict, Invalid, NotFound, Vetoed
from yukta.expressions import text_form
from yukta.values import Json

if TYPE_CHECKING:
    from yukta.execution import Execution

_MAX_ADMIN_KEYS = 100


@attrs.frozen
class ExecutionNode:
    """Each command returns once it is applied and stored. *by* names its sender in the audit."""

    _execution: "Execution"
    id: str

    async def _send(self, action: Action, by: str | None, **fields: Any) -> None:
        await self._execution._send(action, self.id, actor=by, **fields)

    async def pause(self, *, by: str | None = None) -> None:
        """Let no more messages in. Those already in the node finish."""
        await self._send(Action.PAUSE_NODE, by)

    async def resume(self, *, by: str | None = None) -> None:
        """Open the gate, also after a breakpoint or in step mode."""
        await self._send(Action.RESUME_NODE, by)

    async def stop(
        self, *, immediate: bool = False, reason: str | None = None, by: str | None = None
    ) -> None:
        """Cut the node's input. Its current work finishes, unless *immediate*."""
        await self._send(Action.STOP_NODE, by, immediate=immediate, reason=reason)

    async def skip(self, on: bool = True, *, by: str | None = None) -> None:
        """From the next message on, pass this processor's input through untouched."""
        await self._send(Action.SKIP_NODE, by, arguments={"on": on})

    async def step_mode(self, on: bool = True, *, by: str | None = None) -> None:
        await self._send(Action.ENABLE_STEP_MODE if on else Action.DISABLE_STEP_MODE, by)

    async def step(self, *, by: str | None = None) -> None:
        """In step mode, let one more message in. Steps add up."""
        await self._send(Action.STEP_NODE, by)

    async def breakpoint(self, field: str, equals: Any, *, by: str | None = None) -> None:
        """Pause the node before each message whose *field* has the same text as *equals*.

        *field* is `payload`, `payload.a.b` or `metadata.key`.
        """
        if field is None:
            raise Invalid("a breakpoint needs a field; to remove one, call clear_breakpoint()")
        text = text_form(self._execution._sealed(equals, "equals"))
        await self._send(Action.SET_BREAKPOINT, by, arguments={"field": field, "equals": text})

    async def clear_breakpoint(self, *, by: str | None = None) -> None:
        """A node that the breakpoint has paused stays paused until it is resumed."""
        await self._send(Action.SET_BREAKPOINT, by)

    async def signal(
        self,
        name: str,
        decision: str,
        data: Any = None,
        *,
        approval_id: str | None = None,
        by: str | None = None,
    ) -> None:
        """Answer an approval. Without an id: the only open one, or the first before it opens."""
        answer = {"name": name, "decision": decision, "data": data, "approval_id": approval_id}
        await self._send(Action.SIGNAL_NODE, by, arguments=answer)

    async def retry(self, *, by: str | None = None) -> "Execution":
        """A new run that redoes only what had not succeeded, after this node failed or timed out.

        It keeps the idempotency keys, and begins with the results so far.
        """
        return await self._execution._rerun(Action.RESTART_FROM_NODE, self.id, "RETRY", by)

    async def admin(self, command: dict[str, Any]) -> Json:
        """Pass *command* to the live node's `admin` method, and return its answer.

        No supervisor reviews this, so it may not carry an answer to an approval.
        """
        execution = self._execution
        command = execution._sealed(command, "command")
        if not (isinstance(command, dict) and 0 < len(command) <= _MAX_ADMIN_KEYS):
            raise Invalid(f"an admin command is an object with 1 to {_MAX_ADMIN_KEYS} entries")
        if any(key.lower().partition(".")[0] in ("signal", "decision") for key in command):
            raise Vetoed("an admin command cannot carry a signal; use signal()")
        if execution._file.record.elsewhere:
            with contextlib.suppress(NotElsewhere):
                ask = execution._runtime.elsewhere.ask
                return await ask(execution._file, "admin", self.id, command, once=True)
        run = execution._runtime.live.get(execution.id)
        node = run.plan.graph.by_id.get(self.id) if run else None
        if not (run and node) or node.index not in run.live_nodes():
            raise NotFound(f"Node {self.id!r} is not live")
        outcome = "failed"
        try:
            answer = node.behaviour.admin(command)
            answer = await answer if inspect.isawaitable(answer) else answer
            outcome = "handled"
        except (Invalid, Conflict):
            raise
        except Exception as error:
            text = execution._runtime.secrets.mask.text(f"{type(error).__name__}: {error}")
            raise Invalid(f"Node {self.id!r} refused the command: {text}") from None
        finally:
            events = execution._runtime.events
            events.measure("yukta.plugin.events", plugin=node.type_name, outcome=outcome)
        return execution._runtime.secrets.mask.value(execution._sealed(answer, "answer"))
