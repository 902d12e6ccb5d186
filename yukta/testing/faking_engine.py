"""A harness's engine: it puts the fakes into all that it is given, and outlasts a crash."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from yukta.control.changes import changing_session
from yukta.control.compiling import SessionSource
from yukta.control.library import Functions
from yukta.definition.builder import Workflow
from yukta.definition.files import read_session, read_workflow
from yukta.definition.functions import FunctionType, node_type_of
from yukta.definition.records import WorkflowDefinition
from yukta.engine import Engine
from yukta.errors import Invalid, NotFound
from yukta.hookspecs import hookimpl
from yukta.json_files import read_json
from yukta.nodes import Node
from yukta.records import nearest
from yukta.runtime.plan import Plan
from yukta.runtime.runtime import Runtime
from yukta.session import Session
from yukta.testing.fakes import in_manner_of, put_fake
from yukta.values import copy_json


class _Built(Workflow):
    """A workflow as it was at one moment, whether it was written in Python or in JSON."""

    def __init__(self, definition: WorkflowDefinition, functions: Functions) -> None:
        self.id, self._definition = definition.workflow_id, definition
        self.functions = dict(functions)
        self.node_ids = [node.node_id for node in definition.nodes]

    def definition(self) -> WorkflowDefinition:
        return self._definition


class _Registered:
    """A plugin, so that a new engine has these types before it takes up any run."""

    def __init__(self) -> None:
        self.types: dict[str, type[Node]] = {}

    @hookimpl
    def yukta_node_types(self) -> list[type[Node]]:
        return list(self.types.values())


class FakingEngine(Engine):
    def __init__(self) -> None:
        self._fakes: dict[str, Callable[..., Any]] = {}
        self._given: dict[tuple[str, str], _Built] = {}  # without fakes, the latest last
        self._registered, self._unregistered = _Registered(), set[str]()

    def _stand_for(self, engine: Engine) -> None:
        vars(self).update(vars(engine))
        self._library.plan_to_start = self._plan_to_start  # type: ignore[method-assign]
        for name in self._unregistered & set(self._registry.type_names):
            super().unregister(name)

    async def _take_code_of(self, crashed: Runtime) -> None:
        for (session, workflow), functions in crashed.library._functions.items():
            self._library.bind(session, workflow, functions)
        for id, definition in list(self._library.sessions.items()):
            async with changing_session(self._runtime, id):
                self._saved(id, definition.workflows)

    def register(self, node_type: type[Node] | Callable[..., Any]) -> None:
        cls: Any = node_type if isinstance(node_type, type) else node_type_of(node_type)
        super().register(cls)
        self._registered.types[cls.type_name] = cls
        self._unregistered.discard(cls.type_name)

    def unregister(self, type: str) -> None:
        name = self._registry.find(type).type_name
        super().unregister(name)
        self._unregistered.add(name)

    async def define(self, session: str, *workflows: Workflow) -> Session:
        if not all(isinstance(each, Workflow) for each in workflows):
            return await super().define(session, *workflows)  # which says what is wrong
        given = [_Built(each.definition(), each.functions) for each in workflows]
        defined = await super().define(session, *map(self._with_fakes, given))
        self._remember(session, given)
        return defined

    async def load(self, source: SessionSource, *, keep_others: bool = False) -> Session:
        data = source if isinstance(source, Mapping) else read_json(source)
        definition, problems = read_session(data, self._runtime.codec)
        if problems:
            return await super().load(data)
        id, given = definition.session_id, []
        for name, workflow in definition.workflows.items():
            before = self._given.get((id, name))
            given.append(_Built(workflow, before.functions if before else {}))
        faked = [self._with_fakes(each) for each in given]
        for each in faked:
            self._library.bind(id, each.id, each.functions)
        workflows = {each.id: each.definition() for each in faked}
        with_fakes = attrs.evolve(definition, workflows=workflows).to_json()
        loaded = await super().load(with_fakes, keep_others=keep_others)
        self._remember(id, given)
        return loaded

    def _remember(self, session: str, workflows: list[_Built]) -> None:
        for each in workflows:
            self._given.pop((session, each.id), None)
            self._given[session, each.id] = each

    def _present(self) -> list[tuple[str, _Built]]:
        """Those that have not been deleted since, each with its session."""
        sessions = self._library.sessions
        return [
            (session, workflow)
            for (session, id), workflow in self._given.items()
            if session in sessions and id in sessions[session].workflows
        ]

    def _session_of(self, workflow: str) -> str:
        for session, given in reversed(self._present()):
            if given.id == workflow:
                return session
        raise NotFound(f"No workflow {workflow!r} has been defined or loaded")

    async def _fake(self, node: str, function: Callable[..., Any]) -> None:
        self._fakes[node] = function
        for session, given in self._present():
            if node in given.node_ids:
                await super().define(session, self._with_fakes(given))

    def _with_fakes(self, given: _Built) -> _Built:
        if self._fakes.keys().isdisjoint(given.node_ids):
            return given
        workflow, functions = copy_json(given.to_json()), dict(given.functions)
        types = self._registry.node_types()
        roles = {name: cls.role for name, cls in types.items()}
        for node in list(workflow["nodes"]):
            if (fake := self._fakes.get(node["nodeId"])) is not None:
                original, cls = given.functions.get(node["nodeId"]), types.get(node["type"])
                if cls is not None and issubclass(cls, FunctionType):
                    original = cls.function
                stand_in = fake if original is None else in_manner_of(original, fake)
                functions[put_fake(workflow, node, fake, roles)] = stand_in
        return _Built(read_workflow(workflow, given.id), functions)

    def _check_fakes(self) -> None:
        ids = {id for _, given in self._present() for id in given.node_ids}
        for unused in self._fakes.keys() - ids:
            raise Invalid(f"there is no node {unused!r} to fake{nearest(unused, sorted(ids))}")

    def _plan_to_start(self, session_id: str, workflow: str | Workflow) -> Plan:
        id = workflow if isinstance(workflow, str) else workflow.id
        plan, given = self._library.plan_of(session_id, id), self._given.get((session_id, id))
        self._check_fakes()
        if isinstance(workflow, Workflow):
            if given is None or self._fakes.keys().isdisjoint(given.node_ids):
                return type(self._library).plan_to_start(self._library, session_id, workflow)
            workflow._check_is(given.definition().hash(), given.functions)
        return plan
