"""The engine's definitions: sessions, their versions, bound functions, and compiled plans."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import attrs
import trio

from yukta.control.webhooks import refuse_shared_paths, runnable_plans
from yukta.definition.builder import Workflow
from yukta.definition.layout import Layout
from yukta.definition.records import SessionDefinition, WorkflowDefinition
from yukta.definition.site import Surroundings
from yukta.definition.validation import check_workflow, lay_out
from yukta.definition.versions import SavedVersion, decode_versions, with_version
from yukta.engine_settings import EngineSettings
from yukta.errors import Invalid, NotFound, Problem, Unavailable
from yukta.journal import Outline, Store
from yukta.records import nearest, read_record
from yukta.runtime.clock import Clock
from yukta.runtime.plan import Plan
from yukta.settings import SettingGroups
from yukta.values import decode, encode

if TYPE_CHECKING:
    from yukta.registry import Registry

Functions = Mapping[str, Callable[..., Any]]


class Library:
    """It is changed within `changing_session`."""

    def __init__(
        self,
        registry: "Registry",
        settings: SettingGroups,
        store: Store,
        clock: Clock,
        prefers_asyncio: bool,
    ) -> None:
        self._prefers_asyncio = prefers_asyncio
        self.registry, self.settings, self._store, self._clock = registry, settings, store, clock
        self.sessions: dict[str, SessionDefinition] = {}
        self._stamps: dict[str, bytes] = {}  # new at each change to a session or its versions
        self._versions: dict[tuple[str, str], list[SavedVersion]] = {}
        self._functions: dict[tuple[str, str], Functions] = {}
        self._own: dict[tuple[str, str], WorkflowDefinition] = {}  # defined here, in Python
        self._plans: dict[tuple[str, str], Plan] = {}
        self._plans_by_hash: dict[tuple[str, str], Plan | Unavailable] = {}

    async def load(self) -> None:
        # First, so that a change between the reads leaves a stamp that is too old, and not too new.
        self._stamps = await self._stored_stamps()
        for session_id, _, data in await self._store.list_documents("session"):
            self.sessions[session_id] = read_record(SessionDefinition, decode(data))
        for session_id, workflow_id, data in await self._store.list_documents("versions"):
            self._versions[session_id, workflow_id] = decode_versions(data)

    async def _stored_stamps(self) -> dict[str, bytes]:
        return {id: stamp for id, _, stamp in await self._store.list_documents("stamp")}

    async def outdated(self) -> set[str]:
        """The sessions whose copy here is not what is stored."""
        stored, here = await self._stored_stamps(), self._stamps
        ids = stored.keys() | self.sessions.keys() | here.keys()
        return {id for id in ids if id not in stored or stored[id] != here.get(id)}

    async def reread(self, id: str) -> None:
        """Under the session's lock. A workflow that was defined here starts as it was defined."""
        stamp = await self._store.read_document("stamp", id, "")
        if stamp is not None and stamp == self._stamps.get(id):
            return await trio.lowlevel.checkpoint_if_cancelled()  # if the lock has been lost
        data, session = await self._store.read_document("session", id, ""), self.sessions.get(id)
        before = session.workflows if session else {}
        if data is None or session is None or data != session.pack():
            session = None if data is None else read_record(SessionDefinition, decode(data))
        now = session.workflows if session else {}
        versions = {key: await self._store.read_document("versions", id, key) for key in now}
        await trio.lowlevel.checkpoint_if_cancelled()  # as it is, if the lock has been lost
        for key in before.keys() | now.keys():
            self._versions[id, key] = decode_versions(versions.get(key) or b"[]")
            if key not in now:
                self._own.pop((id, key), None)
            if (id, key) not in self._own and before.get(key) is not now.get(key):
                self._plans.pop((id, key), None)
        if session is None:
            self.sessions.pop(id, None)
            self._stamps.pop(id, None)
        else:
            self.sessions[id], self._stamps[id] = session, stamp or b""
        return None

    def session(self, session_id: str) -> SessionDefinition:
        if session_id not in self.sessions:
            raise NotFound(f"Session not found: {session_id}")
        return self.sessions[session_id]

    def workflow(self, session_id: str, workflow_id: str) -> WorkflowDefinition:
        workflows = self.session(session_id).workflows
        if workflow_id not in workflows:
            missing = f"Workflow not found: '{workflow_id}' in session: '{session_id}'"
            raise NotFound(missing, nearest(str(workflow_id), workflows))
        return workflows[workflow_id]

    def compile(
        self, session_id: str, definition: WorkflowDefinition, functions: Functions | None = None
    ) -> tuple[Plan | None, list[Problem]]:
        """Without *functions*, with those that this process has bound."""
        graph, problems = check_workflow(self._around(session_id, definition, functions))
        timeout = self.settings.of(EngineSettings).execution_timeout
        return Plan(session_id, graph, timeout) if graph else None, problems

    def lay_out(self, session_id: str, definition: WorkflowDefinition) -> Layout:
        return lay_out(self._around(session_id, definition, None))

    def _around(
        self, session_id: str, definition: WorkflowDefinition, functions: Functions | None
    ) -> Surroundings:
        if functions is None:
            functions = self._functions.get((session_id, definition.workflow_id), {})
        return Surroundings(
            self.registry, self.settings, session_id, definition, functions, self._prefers_asyncio
        )

    @property
    def plan_count(self) -> int:
        return len({*self._plans.values(), *self._plans_by_hash.values()})

    def plan_of(self, session_id: str, workflow_id: str) -> Plan:
        """The current one. Raises `Unavailable` if it is stored but this engine cannot run it."""
        if (plan := self._plans.get((session_id, workflow_id))) is None:
            definition = self.workflow(session_id, workflow_id)
            definition = self._own.get((session_id, workflow_id), definition)
            plan = self._plans[session_id, workflow_id] = self.plan_for(session_id, definition)
        return plan

    def plan_to_start(self, session_id: str, workflow: str | Workflow) -> Plan:
        """The current one, which a `Workflow` must not differ from."""
        if isinstance(workflow, str):
            return self.plan_of(session_id, workflow)
        plan = self.plan_of(session_id, workflow.id)
        if plan.revision is not workflow._revision:
            functions = self._functions.get((session_id, workflow.id), {})
            workflow._check_is(plan.outline.hash, functions)
            plan.revision = workflow._revision
        return plan

    def plan_for(self, session_id: str, definition: WorkflowDefinition) -> Plan:
        return self._by_hash(session_id, definition.hash(), lambda: definition)

    def plan_like(self, outline: Outline) -> Plan:
        """The graph that a run began with, on the code that this engine has now."""
        return self._by_hash(
            outline.session_id,
            outline.hash,
            lambda: read_record(WorkflowDefinition, outline.definition),
        )

    def _by_hash(self, session_id: str, hash: str, read: Callable[[], WorkflowDefinition]) -> Plan:
        if (known := self._plans_by_hash.get((session_id, hash))) is None:
            try:
                plan, problems = self.compile(session_id, read())
            except Invalid as error:
                plan, problems = None, list(error.problems)
            faults = "; ".join(str(problem) for problem in problems if not problem.warning)
            known = plan or Unavailable(f"this engine cannot run {faults}", "code")
            self._plans_by_hash[session_id, hash] = known
        if isinstance(known, Unavailable):
            raise Unavailable(str(known), "code")
        return known

    def node_types_changed(self) -> None:
        """Live runs keep the plans that they have."""
        self._plans.clear()
        self._plans_by_hash.clear()

    def bind(self, session_id: str, workflow_id: str, functions: Functions) -> None:
        # Older bindings stay, for the runs and versions that have nodes which this one lacks.
        key = session_id, workflow_id
        self._functions[key] = {**self._functions.get(key, {}), **functions}
        self._plans_by_hash.clear()

    def save(self, session: SessionDefinition, plans: Mapping[str, Plan]) -> None:
        """Make *session* the current one. *plans* are those of its new or changed workflows."""
        id = session.session_id
        before = self.sessions.get(id)
        if any(plan.hooks for plan in plans.values()):
            unchanged = runnable_plans(self, id, session.workflows.keys() - plans.keys())
            refuse_shared_paths([*unchanged, *plans.values()])
        for workflow_id in before.workflows.keys() - session.workflows.keys() if before else ():
            self._plans.pop((id, workflow_id), None)
            self._own.pop((id, workflow_id), None)
            self._write_versions(id, workflow_id, [])
        for workflow_id, plan in plans.items():
            self._plans[id, workflow_id] = plan
            self._own.pop((id, workflow_id), None)
            versions = self._versions.get((id, workflow_id), [])
            if not versions or versions[0].hash != plan.outline.hash:
                now = self._clock.now()
                self._write_versions(id, workflow_id, with_version(versions, plan.outline, now))
        self.sessions[id] = session
        self._store.write_document("session", id, "", session.pack())
        self._stamp(id)

    def _stamp(self, session_id: str) -> None:
        self._stamps[session_id] = stamp = os.urandom(8)
        self._store.write_document("stamp", session_id, "", stamp)

    def save_workflows(self, session_id: str, plans: Mapping[str, Plan]) -> None:
        before = self.sessions.get(session_id) or SessionDefinition(session_id=session_id)
        changed = {id: plan.graph.definition for id, plan in plans.items()}
        self.save(attrs.evolve(before, workflows=before.workflows | changed), plans)

    def keep_own(self, session_id: str, plans: Mapping[str, Plan]) -> None:
        """Go on starting these, whatever version another engine saves."""
        self._own |= {(session_id, id): plan.graph.definition for id, plan in plans.items()}

    def delete_session(self, session_id: str) -> None:
        self.save(attrs.evolve(self.session(session_id), workflows={}), {})
        del self.sessions[session_id], self._stamps[session_id]
        self._store.delete_documents(session_id)

    def versions(self, session_id: str, workflow_id: str) -> list[SavedVersion]:
        self.workflow(session_id, workflow_id)
        return self._versions[session_id, workflow_id]

    def version(self, session_id: str, workflow_id: str, id: str) -> SavedVersion:
        for version in self.versions(session_id, workflow_id):
            if version.id == id:
                return version
        raise NotFound(f"Version {id} of workflow {workflow_id} not found")

    def note(self, session_id: str, workflow_id: str, id: str, note: str | None) -> None:
        self.version(session_id, workflow_id, id).note = note
        self._write_versions(session_id, workflow_id, self._versions[session_id, workflow_id])
        self._stamp(session_id)

    def _write_versions(self, session_id: str, workflow_id: str, kept: list[SavedVersion]) -> None:
        self._versions[session_id, workflow_id] = kept
        self._store.write_document(
            "versions", session_id, workflow_id, encode(kept) if kept else None
        )
