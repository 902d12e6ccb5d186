"""The handle of an open engine."""

import heapq
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, TypeVar, Unpack

import attrs

from yukta.catalogue import NodeType, describe_type
from yukta.commands import SCHEDULER, Action, Command
from yukta.control.admission import Limits
from yukta.control.changes import changing_session
from yukta.control.compiling import SessionSource, compile_json, compile_python, refuse_or_warn
from yukta.control.event_feed import Observation, Subscription, Types
from yukta.control.supervision import Supervision
from yukta.control.webhooks import accept_call
from yukta.definition.builder import Workflow
from yukta.definition.files import read_workflow
from yukta.definition.layout import Layout
from yukta.definition.records import SessionDefinition, WorkflowDefinition
from yukta.definition.versions import Version
from yukta.errors import Conflict, Invalid, Problem, Unavailable
from yukta.events import ControlOutcome, NodeTypeChanged
from yukta.execution import Approval, Execution, sealed_argument
from yukta.listings import RunFilter, count_approvals, find_approval, list_approvals, list_runs
from yukta.nodes import Node
from yukta.placement.base import Worker
from yukta.progress import LiveNode, RunSummary, live_nodes_of
from yukta.records import read_record
from yukta.registry import Registry
from yukta.runtime.runtime import Runtime
from yukta.session import Session
from yukta.settings import SettingGroups
from yukta.supervisors import SupervisorStatus
from yukta.values import Json

Returned = TypeVar("Returned")


class Engine:
    """Made by `open_engine`. Two engines share at most their store."""

    def __init__(self, runtime: Runtime, registry: Registry, supervision: Supervision) -> None:
        self._runtime, self._registry, self._recovery = runtime, registry, runtime.recovery
        self._library, self._supervision = runtime.library, supervision

    @property
    def durable(self) -> bool:
        """Whether runs outlast this engine."""
        return self._runtime.store.durable

    @property
    def role(self) -> Literal["active", "standby"] | None:
        """Under `yukta.ha.mode`. A standby reads and passes commands on, but starts no run."""
        if (cluster := self._runtime.cluster) is None or not cluster.has_leader:
            return None
        return "active" if cluster.is_active else "standby"

    @property
    def settings(self) -> SettingGroups:
        return self._runtime.groups

    async def define(self, session: str, *workflows: Workflow) -> Session:
        """Add or update just these workflows, and bind their functions. Raises `Invalid`."""
        if not all(isinstance(workflow, Workflow) for workflow in workflows):
            raise Invalid("define() takes a session id, then Workflow objects; JSON goes to load()")
        self._runtime.check_open()
        read_record(SessionDefinition, {"sessionId": session})
        plans, problems = compile_python(self._library, session, workflows)
        refuse_or_warn(problems)
        async with changing_session(self._runtime, session):
            for workflow in workflows:
                self._library.bind(session, workflow.id, workflow.functions)
            self._library.save_workflows(session, plans)
            self._library.keep_own(session, plans)
            return self._saved(session, plans)

    async def load(self, source: SessionSource, *, keep_others: bool = False) -> Session:
        """Replace a whole session by one in the JSON format, from a path or a dict.

        Stored workflows that it lacks are deleted with their versions, unless *keep_others*.
        """
        definition, plans, problems = await compile_json(self._runtime, source)
        refuse_or_warn(problems)
        async with changing_session(self._runtime, definition.session_id):
            if keep_others and (stored := self._library.sessions.get(definition.session_id)):
                workflows = stored.workflows | definition.workflows
                definition = attrs.evolve(definition, workflows=workflows)
            self._library.save(definition, plans)
            return self._saved(definition.session_id, plans)

    async def save(
        self, session: str, workflow: Mapping[str, Json], *, replacing: str | None = None
    ) -> Version:
        """Add one workflow in JSON, or with *replacing* update it from that version.

        If its newest version is any other, someone else has saved it: that raises `Conflict`.
        """
        read_record(SessionDefinition, {"sessionId": session})
        library, definition = self._library, self._read_draft(workflow)
        id, (plan, problems) = definition.workflow_id, library.compile(session, definition)
        refuse_or_warn(problems)
        assert plan is not None
        async with changing_session(self._runtime, session):
            exists = session in library.sessions and id in library.session(session).workflows
            if replacing != (library.versions(session, id)[0].id if exists else None):
                fate = "changed" if exists else "deleted"
                told = f"was {fate} since version {replacing}" if replacing else "exists already"
                raise Conflict(f"Workflow {id!r} {told}")
            library.save_workflows(session, {id: plan})
            self._saved(session, [id])
            return library.versions(session, id)[0].shown()

    def _read_draft(self, draft: Mapping[str, Json]) -> WorkflowDefinition:
        sealed = sealed_argument(self._runtime, draft, "workflow")
        name = sealed.get("workflowId") if isinstance(sealed, dict) else None
        return read_workflow(sealed, str(name or ""))

    def _saved(self, session_id: str, workflow_ids: Iterable[str]) -> Session:
        self._recovery.resume_ready({(session_id, id) for id in workflow_ids})
        return Session(self._runtime, session_id)

    async def validate(self, *sources: SessionSource | Workflow) -> list[Problem]:
        """Every problem and warning that `load` or `define` would find. Nothing is saved."""
        workflows = [source for source in sources if isinstance(source, Workflow)]
        problems = compile_python(self._library, "", workflows)[1]
        for source in sources:
            if not isinstance(source, Workflow):
                try:
                    problems += (await compile_json(self._runtime, source))[2]
                except Invalid as error:
                    problems += error.problems
        return problems

    async def session(self, id: str) -> Session:
        return Session(self._runtime, self._library.session(id).session_id)

    def layout(self, draft: Mapping[str, Json], session: str = "") -> Layout:
        """Check one workflow in JSON, as though it were in *session*. Nothing is saved."""
        try:
            return self._library.lay_out(session, self._read_draft(draft))
        except Invalid as error:
            return Layout(list(error.problems), {}, {}, [], [])

    async def sessions(
        self, *, only: Collection[str] | None = None, after: str = "", limit: int | None = None
    ) -> list[Session]:
        """By id. For the next page, pass the last one as *after*."""
        later = [id for id in self._library.sessions if id > after and (only is None or id in only)]
        ids = sorted(later) if limit is None else heapq.nsmallest(limit, later)
        return [Session(self._runtime, id) for id in ids]

    async def execution(self, id: str) -> Execution:
        return Execution(self._runtime, await self._runtime.file_of(id))

    def live_execution(self, id: str) -> Execution | None:
        """Without waiting, as an observer needs it. None once the run is over."""
        run = self._runtime.live.get(id)
        return None if run is None else Execution(self._runtime, run.file)

    async def executions(
        self,
        *,
        sessions: Collection[str] | None = None,
        workflow: str | None = None,
        **matching: Unpack[RunFilter],
    ) -> list[RunSummary]:
        """The runs of all sessions, or of some, paged like `Session.history`."""
        return await list_runs(self._runtime, sessions, workflow, matching)

    async def approvals(
        self,
        *,
        sessions: Collection[str] | None = None,
        after: tuple[datetime, str] | None = None,
        limit: int | None = None,
    ) -> list[Approval]:
        """The open approvals of all sessions, or of some, paged like `Session.approvals`."""
        return await list_approvals(self._runtime, sessions, None, after, limit)

    async def approval(self, id: str, *, sessions: Collection[str] | None = None) -> Approval:
        return await find_approval(self._runtime, sessions, id)

    async def count_approvals(self, *, sessions: Collection[str] | None = None) -> int:
        return await count_approvals(self._runtime, sessions)

    async def call_hook(
        self, session: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> Execution:
        """Start the workflow whose trigger owns *path*. Raises `Vetoed` if that refuses."""
        workflow, payload, key = accept_call(self._runtime, session, path, headers, body)
        owner = Session(self._runtime, session)
        try:
            return await owner.start(workflow, payload, key=key)
        except Conflict:  # a sender may change the headers of a call that it repeats
            return await owner.find(workflow, key or "")

    def events(
        self,
        *,
        execution: Execution | str | None = None,
        types: Types = None,
        where: Callable[[Any], bool] | None = None,
        payloads: bool = True,
    ) -> Subscription:
        """Subscribe to events from now on: `with engine.events() as feed: async for event in feed`.

        *types* are classes from `yukta.events`, base classes included. The default is all but
        measurements and those about single messages. Without *payloads*, a run's status comes
        without its start payload, so that a slow reader holds little.
        """
        self._runtime.check_open()
        feed = self._runtime.events
        subscription = Subscription(feed, types, _id_of(execution), where, payloads=payloads)
        feed.reach_out(subscription)
        return subscription

    def observe(
        self,
        observer: Callable[[Any], object],
        *,
        execution: Execution | str | None = None,
        session: str | None = None,
        types: Types = None,
        everywhere: bool = False,
    ) -> Observation:
        """Like `events`, but *observer* is called with each event as it happens.

        That is in the middle of a step, so it must be quick, and must change nothing in the engine.
        With a *session* and no *execution*, it hears only of that session's runs. It hears of the
        runs of other engines on the store only with *everywhere*.
        """
        self._runtime.check_open()
        topic = _id_of(execution) or (None if session is None else (session,))
        observation = Observation(self._runtime.events, types, topic, observer)
        if everywhere:
            self._runtime.events.reach_out(observation)
        return observation

    async def audit(
        self,
        execution: Execution | str | None = None,
        *,
        sessions: Collection[str] | None = None,
        limit: int = 100,
    ) -> list[ControlOutcome]:
        """The commands that were applied or refused, the newest first."""
        return await self._runtime.bus.read_audit(_id_of(execution), limit, sessions)

    async def check_health(self) -> None:
        """Raises `Unavailable` if the engine is closing, or its store fails."""
        runtime = self._runtime
        if runtime.closing:
            raise Unavailable("the engine is closed or closing", "shutdown")
        await runtime.committed(patient=False)
        await runtime.store.read_document("limits", "", "")

    @property
    def outage(self) -> Unavailable | None:
        """Why the last commit failed, until one succeeds."""
        return self._runtime.committer.outage if self._runtime.committer else None

    def gauges(self) -> dict[str, float]:
        """Figures that are read off the engine as it is, by their names as metrics."""
        runtime, limits = self._runtime, self._runtime.admission.limits()
        sizes = (size for run in runtime.live.values() for size in run.record.recorded.values())
        workers = self.workers()
        free_slots = (each.capacity - each.used_slots for each in workers if not each.draining)
        return {
            "yukta.executions.running": limits.running,
            "yukta.executions.queued": limits.queued,
            "yukta.workflow.cache.size": self._library.plan_count,
            "yukta.tracker.queue.depth": runtime.committer.backlog if runtime.committer else 0,
            "yukta.checkpoint.bytes": sum(size for size in sizes if size > 0),
            "yukta.secrets.masked": runtime.secrets.replaced,
            "yukta.leader": int(self.role != "standby"),
            "yukta.workers": len(workers),
            "yukta.worker.slots": sum(free_slots),
        }

    async def limits(self) -> Limits:
        return self._runtime.admission.limits()

    async def set_limits(
        self,
        *,
        max_concurrent: int | None = None,
        max_per_workflow: int | None = None,
        max_per_session: int | None = None,
        by: str | None = None,
    ) -> Limits:
        """Change the caps that are given; 0 is none. They then outlast the engine and its settings.

        Waiters that now fit are let in, and runs over a lowered cap finish.
        """
        caps = {
            "max_concurrent": max_concurrent,
            "max_per_workflow": max_per_workflow,
            "max_per_session": max_per_session,
        }
        given = {name: cap for name, cap in caps.items() if cap is not None}
        await self._runtime.bus.execute(
            Command(Action.SET_LIMITS, SCHEDULER, actor=by, arguments=given)
        )
        return await self.limits()

    async def live_nodes(self, workflow: str | None = None) -> list[LiveNode]:
        runs = self._runtime.live.values()
        chosen = (run for run in runs if workflow in (None, run.record.outline.workflow_id))
        return [node for run in chosen for node in live_nodes_of(run)]

    async def in_asyncio(self, function: Callable[[], Awaitable[Returned]]) -> Returned:
        """Await `function()` on the loop of the engine's asyncio nodes."""
        return await self._runtime.asyncio.run(function)

    def supervisors(self) -> list[SupervisorStatus]:
        """In the order in which they review."""
        return self._supervision.statuses()

    def workers(self) -> list[Worker]:
        """The remote workers whose leases hold, by id."""
        return self._registry.placement.workers() if self._registry.placement else []

    def register(self, node_type: type[Node] | Callable[..., Any]) -> None:
        """Add or replace a node type. New runs get it; live ones keep what they began with."""
        known = set(self._registry.type_names)
        name = self._registry.register(node_type).type_name
        self._node_type_changed(name, "updated" if name in known else "registered")

    def unregister(self, type: str) -> None:
        """Live runs go on. Starting a workflow that needs the type raises `Unavailable`."""
        self._registry.unregister(type)
        self._node_type_changed(type, "unregistered")

    def _node_type_changed(self, name: str, change: Any) -> None:
        feed = self._runtime.events
        self._library.node_types_changed()
        feed.publish(NodeTypeChanged(time=feed.time(), type=name, change=change))
        self._recovery.resume_ready()
        self._runtime.schedules.look()
        if self._runtime.cluster is not None:
            self._runtime.cluster.handover.ask_for_runs()

    def catalogue(self) -> list[NodeType]:
        return [describe_type(cls) for _, cls in sorted(self._registry.node_types().items())]


def _id_of(execution: Execution | str | None) -> str | None:
    return execution.id if isinstance(execution, Execution) else execution
