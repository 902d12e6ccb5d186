"""The way of every command: in order for its run, reviewed, applied, audited, and stored."""

import contextlib
import math
from collections.abc import AsyncIterator, Collection
from datetime import UTC, datetime
from types import UnionType
from typing import TYPE_CHECKING

import attrs
import trio

from yukta import events
from yukta.cluster.elsewhere import NotElsewhere
from yukta.commands import SCHEDULER, Action, Command
from yukta.control import reruns, steering
from yukta.control.admission import CAPS
from yukta.control.supervision import REVIEW_SECONDS, Supervision
from yukta.errors import BadInput, Conflict, Invalid, NotFound, Unavailable, Vetoed, YuktaError
from yukta.journal import RunFile
from yukta.records import nearest
from yukta.runtime.status_history import tell
from yukta.status import StopMode
from yukta.values import decode, encode

if TYPE_CHECKING:
    from yukta.runtime.runtime import Runtime

MAX_AUDIT_PAGE, _MAX_TEXT = 500, 1000
_RERUNS = (Action.RESTART, Action.RESTART_FROM_NODE)
# With `object`, the command itself checks the value.
_ARGUMENTS: dict[Action, dict[str, type | UnionType]] = {
    Action.SKIP_NODE: {"on": bool},
    Action.SET_BREAKPOINT: {"field": object, "equals": object},
    Action.SET_PRIORITY: {"priority": object},
    Action.SIGNAL_NODE: {"name": str, "decision": str, "data": object, "approval_id": str | None},
    Action.SET_LIMITS: dict.fromkeys(CAPS, object),
}


def node_index(file: RunFile, node_id: str) -> int:
    ids = [node.id for node in file.record.outline.nodes]
    if node_id not in ids:
        raise NotFound(f"Node not found: {node_id}", nearest(str(node_id), ids))
    return ids.index(node_id)


def _check_arguments(command: Command) -> None:
    if not (isinstance(command.arguments, dict) and isinstance(command.immediate, bool)):
        raise Invalid("a command's arguments are a dict, and its immediate is True or False")
    known = _ARGUMENTS.get(command.action, {})
    for key, value in command.arguments.items():
        if key not in known:
            raise Invalid(f"{command.action} takes no {key!r:.60}{nearest(key, list(known))}")
        if not isinstance(value, known[key]):
            wanted = "True or False" if known[key] is bool else "text"
            raise Invalid(f"{key} must be {wanted}; got {value!r:.60}")


class Bus:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        self.supervision: Supervision | None = None
        self._turns: dict[str, trio.StrictFIFOLock] = {}
        self._restarting: set[str] = set()
        self._stop_due: dict[str, float] = {}  # when the reviews ahead of a waiting stop are cut

    async def execute(self, command: Command, file: RunFile | None = None) -> RunFile | None:
        """Returns once the outcome is stored, with the new run if the command made one.

        Raises `NotFound`, `Invalid`, `Conflict`, `Vetoed`, `OverLimit` or `Unavailable`.
        """
        runtime, id = self._runtime, command.execution_id
        runtime.check_open()
        command = self.checked(command)
        if command.action is not Action.SET_LIMITS and (file is None or id in runtime.live):
            file = await runtime.file_of(id)
        session_id = file.record.outline.session_id if file else None
        owner_answers = False  # and audits
        try:
            async with self._turn(command):
                if self.supervision:
                    await self._review(self.supervision, command, session_id)
                if command.action in _RERUNS:
                    runtime.check_starting()
                if file is not None and file.record.elsewhere:
                    owner_answers = True
                    with contextlib.suppress(NotElsewhere):
                        return await self._pass_on(command, file)
                    owner_answers = False
                made = await self._apply(command, file)
        except YuktaError as refusal:
            if not owner_answers:
                self.audit(command, session_id, applied=False, reason=str(refusal))
                with contextlib.suppress(Unavailable):
                    await runtime.committed(patient=False)
            raise
        self.audit(command, session_id, applied=True, reason=command.reason)
        await runtime.committed()
        if file is None and runtime.cluster is not None:
            await runtime.cluster.spread("limits changed")
        stopped = runtime.live.get(id) if command.action is Action.STOP_WORKFLOW else None
        if stopped and steering.stop_mode(command.mode) is not StopMode.DRAIN:
            await stopped.wait_over()
        return made

    async def _pass_on(self, command: Command, file: RunFile) -> RunFile | None:
        """To the engine that owns the run, whose supervisors review it too."""
        made = await self._runtime.elsewhere.ask(file, "command", command, once=True)
        with contextlib.suppress(Unavailable):  # it has been applied all the same
            await self._runtime.elsewhere.refresh(file)
        return None if made is None else await self._runtime.file_of(made)

    async def _review(
        self, supervision: Supervision, command: Command, session_id: str | None
    ) -> None:
        reason: str | None = "its review kept a stop waiting"
        due = math.inf if command.is_stop else self._stop_due.get(command.execution_id, math.inf)
        with trio.move_on_at(due):
            reason = await supervision.review(command, session_id)
        if reason:
            raise Vetoed(reason)

    def checked(self, command: Command) -> Command:
        """A copy that holds only JSON, so that the journal and the audit can keep it."""
        seal = self._runtime.codec.seal
        for name in ("execution_id", "node_id", "actor", "mode", "reason"):
            text = getattr(command, name)
            if text is not None and not (isinstance(text, str) and len(text) <= _MAX_TEXT):
                raise Invalid(f"a command's {name} is text of at most {_MAX_TEXT} characters")
        try:
            fields = seal(attrs.asdict(command, recurse=False), "command")
            command = Command(**fields | {"action": Action(command.action)})
        except (BadInput, ValueError) as error:
            raise Invalid(str(error)) from None
        _check_arguments(command)
        return command

    @contextlib.asynccontextmanager
    async def _turn(self, command: Command) -> AsyncIterator[None]:
        id, is_rerun = command.execution_id, command.action in _RERUNS
        if is_rerun and id in self._restarting:
            raise Conflict(f"Execution {id} is already being restarted")
        if is_rerun:
            self._restarting.add(id)
        lock = self._turns.setdefault(id, trio.StrictFIFOLock())
        try:
            try:
                lock.acquire_nowait()
            except trio.WouldBlock:
                await self._wait_for_turn(command, lock)
            try:
                yield
            finally:
                lock.release()
        finally:
            if is_rerun:
                self._restarting.remove(id)
            if not lock.locked():
                self._turns.pop(id, None)

    async def _wait_for_turn(self, command: Command, lock: trio.StrictFIFOLock) -> None:
        id = command.execution_id
        if is_first_stop := command.is_stop and id not in self._stop_due:
            self._stop_due[id] = trio.current_time() + REVIEW_SECONDS
        try:
            await lock.acquire()
        finally:
            if is_first_stop:
                del self._stop_due[id]

    async def _apply(self, command: Command, file: RunFile | None) -> RunFile | None:
        runtime, action = self._runtime, command.action
        runtime.check_open()
        if file is None:
            async with runtime.locks.held("limits", patient=True):
                if runtime.cluster is not None:
                    await runtime.admission.load()
                runtime.admission.set_limits(command.arguments)
            return None
        index = None if command.node_id is None else node_index(file, command.node_id)
        if action in _RERUNS:
            lock = runtime.locks.held("rerun", file.record.id)
            async with lock, runtime.schedules.following(file.record) as follow:
                made = await reruns.rerun(runtime, command, index)
                follow(made.record.id)
                return made.file
        run = runtime.live.get(file.record.id)
        if action is Action.STOP_WORKFLOW and (run is None or run.record.ended is not None):
            mode = steering.stop_mode(command.mode)
            if run and run.held:
                run.stop(mode)  # which gives up an undo that lacks its code
            return None
        if run is None or run.record.ended is not None:
            raise Conflict(f"Execution {file.record.id} has ended {file.record.status}")
        if run.held and action is not Action.STOP_WORKFLOW:
            raise Unavailable(f"Execution {file.record.id} is held: {run.held}", "code")
        tell(run)
        steering.apply(
            run, command, None if index is None or run.held else run.plan.graph.nodes[index]
        )
        tell(run)
        return None

    def audit(
        self, command: Command, session_id: str | None, *, applied: bool, reason: str | None
    ) -> None:
        id, name, given = command.execution_id, command.name, command.arguments
        if command.action is Action.SET_LIMITS:
            # The first two go without their names, as the Java Yukta shows them.
            bare = tuple(given) == CAPS[:2]
            caps = (f"{cap}" if bare else f"{key}={cap}" for key, cap in given.items())
            id, name = SCHEDULER, f"SetLimits({', '.join(caps)})"
        about = {"node_id": command.node_id, "session_id": session_id, "actor": command.actor}
        self.note(id, name, applied=applied, reason=reason, **about)

    def note(
        self, id: str, name: str, *, applied: bool, reason: str | None, **about: str | None
    ) -> None:
        runtime = self._runtime
        if runtime.closed:
            return
        reason = reason and runtime.secrets.mask.text(reason).encode(errors="replace").decode()
        entry = {"execution_id": id, "command": name[:_MAX_TEXT], "time": runtime.clock.now()}
        data = encode(entry | {"applied": applied, "reason": reason} | about)
        runtime.store.append_audit(id, data)
        runtime.commit_soon()
        if events.ControlOutcome in runtime.events.wanted:
            runtime.events.publish(_outcome(data), id)

    async def read_audit(
        self, execution_id: str | None, limit: int, sessions: Collection[str] | None
    ) -> list[events.ControlOutcome]:
        if type(limit) is not int or not 0 < limit <= MAX_AUDIT_PAGE:
            raise Invalid(f"limit must be from 1 to {MAX_AUDIT_PAGE}")
        await self._runtime.committed(patient=False)
        entries = await self._runtime.store.list_audit(execution_id, limit, sessions)
        return [_outcome(data) for data in entries]


def _outcome(data: bytes) -> events.ControlOutcome:
    fields = decode(data)
    return events.ControlOutcome(**fields | {"time": datetime.fromtimestamp(fields["time"], UTC)})
