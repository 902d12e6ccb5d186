"""A session: a named group of workflows, with their runs, approvals, versions and schedules."""

from datetime import datetime
from time import perf_counter
from typing import Any, Unpack, get_args, overload

import attrs
import trio

from yukta.commands import SCHEDULER
from yukta.control.changes import changing_session
from yukta.control.keyed_starts import find_by_key, has_expired, start_once
from yukta.control.steering import checked_priority, stop_mode
from yukta.control.ticker import Missed, Overlap, Schedule, Stored
from yukta.control.unfinished import end_runs, stoppable
from yukta.definition.builder import Input, Workflow
from yukta.definition.functions import Seconds, as_seconds
from yukta.definition.layout import Layout
from yukta.definition.mermaid import to_mermaid
from yukta.definition.records import SessionDefinition, WorkflowDefinition
from yukta.definition.versions import MAX_NOTE, Diff, Version, diff
from yukta.errors import Invalid, NotFound, YuktaError
from yukta.execution import Approval, Execution, Typed, sealed_argument
from yukta.listings import RunFilter, find_approval, list_approvals, list_runs
from yukta.progress import RunSummary
from yukta.runtime.runtime import Runtime
from yukta.status import StopMode
from yukta.values import NO_PAYLOAD, Json, copy_json

_SHORTEST_INTERVAL = 0.001


def _id(workflow: str | Workflow) -> str:
    return workflow if isinstance(workflow, str) else workflow.id


class Session:
    """A named group of workflows, with their runs, approvals, versions and schedules."""

    id: str

    def __init__(self, runtime: Runtime, id: str) -> None:
        self._runtime, self._library, self.id = runtime, runtime.library, id

    def __repr__(self) -> str:
        return f"<Session {self.id!r}>"

    @property
    def workflow_ids(self) -> list[str]:
        return list(self._library.session(self.id).workflows)

    @property
    def definition(self) -> SessionDefinition:
        """What is saved now. Its dicts are the engine's own: never change them."""
        return self._library.session(self.id)

    def workflow(self, id: str, version: str | None = None) -> WorkflowDefinition:
        """One workflow of `definition`, or one of its saved versions."""
        if version is not None:
            return self._library.version(self.id, id, version).read()
        return self._library.workflow(self.id, id)

    def layout(self, workflow: str) -> Layout:
        """Its ports and order, and whatever keeps this engine from running it."""
        return self._library.lay_out(self.id, self.workflow(workflow))

    async def start(
        self,
        workflow: str | Workflow[Input],
        payload: Input = NO_PAYLOAD,
        *,
        key: str | None = None,
        key_expires: bool = False,
        priority: float | None = None,
        version: str | None = None,
        paused: bool = False,
    ) -> Execution:
        """Start a run, and return once it is stored. No payload is `{}`.

        While a run that was started with *key* is retained, the same key gives that run, or
        `Conflict` if the payload differs. If *key_expires*, that holds only for
        `yukta.start.idempotency-ttl` after the run's end.

        *version*, or the payload's `yukta.version`, picks a saved version. If the store cannot
        take the run, this raises `Unavailable` and none begins.

        A run that finds no slot is queued by *priority*, or the payload's `yukta.priority`, or else
        refused with `OverLimit`. A *paused* one does nothing until it is resumed.
        """
        runtime = self._runtime
        if perf_counter() > runtime.scheduler.slice_end:
            await runtime.scheduler.breathe()
        runtime.check_starting()
        sealed = {} if payload is NO_PAYLOAD else sealed_argument(runtime, payload, "payload")
        if type(sealed) is dict:
            version = sealed.get("yukta.version") if version is None else version
            priority = sealed.get("yukta.priority") if priority is None else priority
        facts: dict[str, Any] = {"paused": True, "control_state": "PAUSED"} if paused else {}
        if priority is not None:
            facts["priority"] = checked_priority(priority)
        if version is None:
            plan = self._library.plan_to_start(self.id, workflow)
        else:
            saved = self._library.version(self.id, _id(workflow), version)
            plan = self._library.plan_for(self.id, saved.read())
        if key is not None:
            facts["key_ttl"] = runtime.settings.key_ttl.total_seconds() if key_expires else None
            return Execution(runtime, *await start_once(runtime, plan, sealed, key, **facts))
        run = runtime.start(plan, sealed, **facts)
        if runtime.committer is not None:
            await runtime.acknowledge(run)
        return Execution(runtime, run.file)

    @overload
    async def run(
        self,
        workflow: str | Workflow[Input],
        payload: Input = NO_PAYLOAD,
        *,
        key: str | None = None,
        priority: float | None = None,
        version: str | None = None,
        type: type[Typed],
    ) -> Typed: ...
    @overload
    async def run(
        self,
        workflow: str | Workflow[Input],
        payload: Input = NO_PAYLOAD,
        *,
        key: str | None = None,
        priority: float | None = None,
        version: str | None = None,
        type: Any = None,
    ) -> Any: ...
    async def run(
        self,
        workflow: str | Workflow[Input],
        payload: Input = NO_PAYLOAD,
        *,
        key: str | None = None,
        priority: float | None = None,
        version: str | None = None,
        type: Any = None,
    ) -> Any:
        """Start a run, and wait for its only result."""
        execution = await self.start(workflow, payload, key=key, priority=priority, version=version)
        return await execution.result(type=type)

    async def stop_all(
        self,
        workflow: str | Workflow,
        mode: StopMode | str = StopMode.DRAIN,
        *,
        reason: str | None = None,
        by: str | None = None,
    ) -> list[str]:
        """Stop each unfinished run of a workflow, and return their ids.

        A veto spares only the run that it is about, and is raised once the others are stopped.
        """
        self._library.workflow(self.id, _id(workflow))
        chosen, vetoes = stop_mode(mode), []

        async def stop(id: str) -> None:
            try:
                run = Execution(self._runtime, await self._runtime.file_of(id))
                if run._file.record.ended is None:
                    await run.stop(chosen, reason=reason, by=by)
            except YuktaError as refusal:
                vetoes.append(refusal)

        # The queued go first, or a slot that comes free would start one.
        runs = await stoppable(self._runtime, self.id, _id(workflow))
        for queued in (True, False):
            async with trio.open_nursery() as nursery:
                for id in runs:
                    if runs[id] == queued:
                        nursery.start_soon(stop, id)
        if vetoes:
            raise vetoes[0]
        return list(runs)

    async def find(self, workflow: str | Workflow, key: str) -> Execution:
        """The run that was started with the idempotency key *key*."""
        file = await find_by_key(self._runtime, self.id, _id(workflow), key)
        if file is None or has_expired(self._runtime, file):
            raise NotFound(f"No retained run of {_id(workflow)!r} has the key {key!r}")
        return Execution(self._runtime, file)

    async def history(
        self, workflow: str | None = None, **matching: Unpack[RunFilter]
    ) -> list[RunSummary]:
        """The newest runs first. For the next page, pass the last execution id as `before`."""
        return await list_runs(self._runtime, [self.id], workflow, matching)

    async def approvals(
        self,
        execution: Execution | str | None = None,
        *,
        after: tuple[datetime, str] | None = None,
        limit: int | None = None,
    ) -> list[Approval]:
        """The open approvals, the oldest first: of all runs, or of one and its children.

        For the next page, pass the last one's `since` and `id` as *after*.
        """
        only = execution.id if isinstance(execution, Execution) else execution
        return await list_approvals(self._runtime, [self.id], only, after, limit)

    async def approval(self, id: str) -> Approval:
        return await find_approval(self._runtime, [self.id], id)

    async def schedule(
        self,
        workflow: str | Workflow[Input],
        *,
        cron: str | None = None,
        every: Seconds | None = None,
        id: str | None = None,
        payload: Input = NO_PAYLOAD,
        zone: str = "UTC",
        missed: Missed = "latest",
        overlap: Overlap = "skip",
    ) -> Schedule:
        """Start one run for each tick. It adds or updates by *id*, so call it at every boot.

        *missed* says which of the ticks that passed while no engine ran are made up. *overlap*
        says what a tick does while the schedule's previous run is unfinished.
        """
        runtime, workflow_id = self._runtime, _id(workflow)
        runtime.check_open()
        self._library.workflow(self.id, workflow_id)
        if isinstance(workflow, Workflow):
            self._library.plan_to_start(self.id, workflow)
        if (cron is None) == (every is None):
            raise Invalid("a schedule needs exactly one of cron= and every=")
        seconds = None if every is None else as_seconds(every)
        if seconds is not None and not _SHORTEST_INTERVAL <= seconds < 1e10:
            raise Invalid(f"every={every} is no usable interval; the shortest is a millisecond")
        for name, value, kind in (("missed", missed, Missed), ("overlap", overlap, Overlap)):
            if value not in get_args(kind):
                raise Invalid(f"{name} is one of {', '.join(get_args(kind))}; got {value!r}")
        id, zone = workflow_id if id is None else id, getattr(zone, "key", zone)
        for name, text in (("id", id), ("zone", zone), ("cron", "*" if cron is None else cron)):
            if not (isinstance(text, str) and text.strip() and text.isprintable()):
                raise Invalid(f"a schedule's {name} is printable text; got {text!r:.80}")
        sealed = {} if payload is NO_PAYLOAD else sealed_argument(runtime, payload, "payload")
        stored = Stored(workflow_id, cron, seconds, zone, missed, overlap, sealed)
        return await runtime.schedules.put(self.id, id, stored)

    async def unschedule(self, id: str) -> None:
        self._runtime.check_open()
        await self._runtime.schedules.remove(self.id, id)

    async def schedules(self) -> list[Schedule]:
        return await self._runtime.schedules.of_session(self.id)

    async def versions(self, workflow: str) -> list[Version]:
        """The newest 20 saves that changed the workflow, the newest first."""
        return [version.shown() for version in self._library.versions(self.id, workflow)]

    async def diff(self, workflow: str, older: str, newer: str | None = None) -> Diff:
        """What changed between two versions, or between one and the current definition."""
        library = self._library
        newer = newer or library.versions(self.id, workflow)[0].id
        if unknown := {older, newer} - {each.id for each in library.versions(self.id, workflow)}:
            raise NotFound(f"Version of workflow {workflow} not found", f": {min(unknown)}")
        return diff(*(library.version(self.id, workflow, id).read() for id in (older, newer)))

    async def note(self, workflow: str, version: str, text: str | None) -> None:
        """Put a note on a version. Blank text clears it."""
        if len(note := sealed_argument(self._runtime, (text or "").strip(), "note")) > MAX_NOTE:
            raise Invalid(f"a note has at most {MAX_NOTE} characters")
        async with changing_session(self._runtime, self.id):
            self._library.note(self.id, workflow, version, note or None)

    async def rollback(self, workflow: str, version: str) -> Version:
        """Save an old version as the newest. Live runs keep their own graphs."""
        library = self._library
        async with changing_session(self._runtime, self.id):
            old = library.version(self.id, workflow, version).read()
            library.save_workflows(self.id, {workflow: library.plan_for(self.id, old)})
            return library.versions(self.id, workflow)[0].shown()

    async def delete_workflow(
        self, workflow: str, *, force: bool = False, by: str | None = None
    ) -> None:
        """Remove a workflow with its versions and schedules. Its runs' history stays.

        Unfinished runs raise `Conflict`, unless *force* cancels them.
        """
        self._library.workflow(self.id, workflow)
        await end_runs(self._runtime, self.id, workflow, force)
        async with changing_session(self._runtime, self.id):
            session = self._library.session(self.id)
            kept = {id: each for id, each in session.workflows.items() if id != workflow}
            self._library.save(attrs.evolve(session, workflows=kept), {})
            self._audit(f"DeleteWorkflow({self.id}, {workflow})", by)

    async def delete(self, *, force: bool = False, by: str | None = None) -> None:
        """Remove the session: all its workflows, as by `delete_workflow`, and its stored values."""
        self._library.session(self.id)
        await end_runs(self._runtime, self.id, None, force)
        async with changing_session(self._runtime, self.id):
            self._library.delete_session(self.id)
            self._audit(f"DeleteSession({self.id})", by)

    def _audit(self, command: str, by: str | None) -> None:
        about = {"session_id": self.id, "actor": by}
        self._runtime.bus.note(SCHEDULER, command, applied=True, reason=None, **about)

    async def to_json(self) -> Json:
        """The session in the form that `Engine.load` takes."""
        return copy_json(self._library.session(self.id).to_json())

    def to_mermaid(self, workflow: str) -> str:
        return to_mermaid(self._library.workflow(self.id, workflow))
