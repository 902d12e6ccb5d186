"""What a worker may run, and preparing a node from what the engine sent."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import msgspec

from yukta.control.library import Library
from yukta.definition.builder import Workflow
from yukta.definition.graph import GraphNode
from yukta.definition.records import WorkflowDefinition
from yukta.definition.site import Surroundings
from yukta.definition.validation import check_node
from yukta.errors import BadInput, Invalid, NotFound
from yukta.nodes import ERROR_PORT, Node
from yukta.placement.kinds import function_kind
from yukta.placement.records import PYTHON, NodeSpec
from yukta.records import read_record
from yukta.values import Json

Functions = Mapping[str, Callable[..., Any]]


class Offers:
    def __init__(
        self,
        library: Library,
        types: Collection[str],
        workflows: Mapping[str, Sequence[Workflow]],
    ) -> None:
        self._library = library
        self.types = {self._name_of(each) for each in types} - {PYTHON}
        self.functions: dict[str, set[str]] = {}  # the pools that each kind is placed in
        self._loaded: dict[tuple[str, str, str], dict[str, Functions]] = {}
        for session_id, some in workflows.items():
            for workflow in some:
                self._load(session_id, workflow)
        self.prepared = functools.lru_cache(maxsize=1024)(self._prepare)

    def _name_of(self, type_name: str) -> str:
        try:
            node_type = self._library.registry.find(type_name)
        except NotFound as error:
            raise Invalid(str(error)) from None
        if (reason := node_type.why_not_placeable()) is not None:
            raise Invalid(reason)
        return node_type.type_name

    def _load(self, session_id: str, workflow: Workflow) -> None:
        for node in workflow.definition().nodes:
            policy, id, kind = node.config.get("engine"), node.node_id, node.type
            if isinstance(policy, dict) and isinstance(placed := policy.get("placement"), dict):
                if kind == PYTHON:
                    kind = function_kind(workflow.id, id, workflow.functions[id])
                    self.functions.setdefault(kind, set()).add(placed.get("pool", "default"))
                by_session = self._loaded.setdefault((workflow.id, id, kind), {})
                by_session[session_id] = workflow.functions

    def _prepare(self, data: bytes) -> tuple[NodeSpec, GraphNode]:
        spec = msgspec.json.decode(data, type=NodeSpec)
        workflow = read_record(WorkflowDefinition, _alone(spec))
        library, functions = self._library, self._functions_for(spec)
        place = library.registry, library.settings, spec.session_id, workflow
        around = Surroundings(*place, functions, spec.prefers_asyncio, self._objection)
        node, problems = check_node(around, workflow.nodes[0])
        if node is None:
            faults = "; ".join(str(each) for each in problems if not each.warning)
            raise BadInput(f"the worker cannot run {faults}")
        return spec, node

    def _objection(self, node_type: type[Node]) -> str | None:
        # PYTHON is nothing without a function that was loaded here.
        if node_type.type_name not in (PYTHON, *self.types):
            return f"{node_type.type_name} is not in its yukta.workers.plugin-types"
        return None

    def _functions_for(self, spec: NodeSpec) -> Functions:
        # A file's session is named after it, and a program may define it under any other name.
        by_session = self._loaded.get((spec.workflow_id, spec.node_id, spec.kind), {})
        if spec.session_id not in by_session and len(by_session) > 1:
            files = " and ".join(by_session)
            raise BadInput(f"the worker has {spec.workflow_id!r} twice, from {files}")
        return by_session.get(spec.session_id) or next(iter(by_session.values()), {})


def _alone(spec: NodeSpec) -> Json:
    """A workflow of the node, no longer placed, and as much of its parent as it can ask about."""
    config = spec.config | {"engine": (spec.config.get("engine") or {}) | {"placement": None}}
    parent = "a" if spec.node_id != "a" else "b"
    nodes = [
        {"nodeId": spec.node_id, "type": spec.type, "config": config},
        {"nodeId": parent, "type": PYTHON, "config": {"engine": {"deadLetter": "FAILURE"}}},
    ]
    port = ERROR_PORT if spec.receives_failures else None
    edge = {"source": parent, "target": spec.node_id, "sourcePort": port}
    return {"workflowId": spec.workflow_id, "nodes": nodes, "edges": [edge]}
