"""Writing workflows in Python. The result is an ordinary definition, plus the bound functions."""

import contextlib
import itertools
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from typing import TYPE_CHECKING, Any, Concatenate, Generic, TypeAlias, overload

import attrs
from typing_extensions import TypeVar

from yukta.definition.files import read_workflow
from yukta.definition.functions import Seconds, as_seconds, by_name, name_of, options_of
from yukta.definition.mermaid import to_mermaid
from yukta.definition.records import WorkflowDefinition
from yukta.errors import Invalid, Problem, YuktaError
from yukta.event_loops import running_loop
from yukta.messages import Failure
from yukta.nodes import DEFAULT_PORT, ERROR_PORT, Node
from yukta.outcomes import Route, Skip
from yukta.records import fields_by_key, write_record
from yukta.settings import Settings
from yukta.values import NO_PAYLOAD, Json

if TYPE_CHECKING:
    from yukta.runtime.context import Context

Input = TypeVar("Input", default=Any)
Payload = TypeVar("Payload", covariant=True, default=Any)
Output = TypeVar("Output", default=Any)
Typed = TypeVar("Typed")
Taking: TypeAlias = Callable[Concatenate[Input, ...], Output]
Sent: TypeAlias = Output | Skip | Route

_OPEN_APPROVALS = 1000
_APPROVAL_PORTS = {"rejected": "onReject", "expired": "onTimeout"}


class Workflow(Generic[Input]):
    """A graph that grows from `input`. Nothing in it times out unless asked to.

    `Workflow[Order](...)` tells a type checker what `input` gives.
    """

    def __init__(
        self, id: str, timeout: Seconds | None = None, *, description: str | None = None
    ) -> None:
        if timeout is not None and not as_seconds(timeout) > 0:
            raise Invalid(f"timeout={timeout} would end every run at once; use None for no limit")
        self.id, self.description = id, description
        self._timeout = 0 if timeout is None else as_seconds(timeout)
        self._nodes: dict[str, tuple[str, dict[str, Json]]] = {}
        self._edges: list[tuple[str, str | None, str]] = []
        self.functions: dict[str, Callable[..., Any]] = {}
        self.input: Step[Input] = self._add((), "API_TRIGGER", {}, "input")

    def _add(
        self,
        parents: Iterable["Step"],
        type_name: str,
        config: dict[str, Json],
        id: str | None,
        stem: str | None = None,
    ) -> "Step":
        """Add a node. Without an *id*, it gets the first free one of stem, stem-2, stem-3."""
        if id is None:
            numbered = (f"{stem}-{number}" for number in itertools.count(2))
            id = next(name for name in itertools.chain([str(stem)], numbered) if name not in self)
        if id in self:
            mend = "is already in this workflow; give this use another name with id="
            raise Invalid([Problem(mend, node=id, workflow=self.id)])
        outlets: list[tuple[str, str | None]] = []
        for parent in parents:
            if parent.workflow is not self:
                raise Invalid(f"cannot connect steps of {parent.workflow.id!r} and {self.id!r}")
            outlets += parent.outlets
        self._nodes[id] = type_name, config
        self._revision = object()  # by which an engine knows a graph that it has seen
        self._edges += [(source, port, id) for source, port in outlets]
        return Step(self, ((id, None),))

    def __contains__(self, node_id: str) -> bool:
        return node_id in self._nodes

    def definition(self) -> WorkflowDefinition:
        wired: dict[str, list[str]] = {}
        for source, port, _ in self._edges:
            if port not in (None, DEFAULT_PORT, *wired.setdefault(source, [])):
                wired[source].append(str(port))
        data = {
            "workflowId": self.id,
            "description": self.description,
            "timeoutSeconds": self._timeout,
            "nodes": [
                {"nodeId": id, "type": type_name, "config": self._config(id, wired.get(id, []))}
                for id, (type_name, _) in self._nodes.items()
            ],
            "edges": [
                {"source": source, "target": target, "sourcePort": port}
                for source, port, target in self._edges
            ],
        }
        return read_workflow(data, self.id)

    def _config(self, node_id: str, wired: list[str]) -> dict[str, Json]:
        """A node's config, completed by what its outgoing edges ask of it."""
        type_name, config = self._nodes[node_id]
        config = dict(config)
        if ERROR_PORT in wired:
            routing = {"onError": "ROUTE", "deadLetter": "FAILURE"}
            if isinstance(config.get("engine"), str):
                raise Invalid(f"{node_id!r} cannot have both `engine` and errors; use `language`")
            config["engine"] = config.get("engine", {}) | routing
        named = [port for port in wired if port != ERROR_PORT]
        if type_name == "PYTHON" and named:
            config.setdefault("ports", named)
        if type_name == "WAIT_FOR_SIGNAL":
            config |= {key: "ROUTE" for port, key in _APPROVAL_PORTS.items() if port in named}
        return config

    def to_json(self) -> dict[str, Json]:
        return self.definition().to_json()

    def _check_is(self, hash: str, functions: Mapping[str, Callable[..., Any]]) -> None:
        """Raises `Invalid` unless it is the workflow that was defined with these."""
        others = [id for id, function in self.functions.items() if functions.get(id) != function]
        if (is_other_graph := self.definition().hash() != hash) or others:
            difference = "graph" if is_other_graph else f"function for {others[0]!r}"
            raise Invalid(
                f"this Workflow has another {difference} than the {self.id!r} that is defined;"
                f" define() it first, or pass the id {self.id!r} to mean the defined one"
            )

    def to_mermaid(self) -> str:
        return to_mermaid(self.definition())

    def _repr_svg_(self, marked: Collection[str] = ()) -> str:
        """For notebooks. It checks nothing, so that a workflow shows while it is being built."""
        from yukta.definition.svg import to_svg

        types = {id: type_name for id, (type_name, _) in self._nodes.items()}
        return to_svg(self.id, types, self._edges, marked)

    @overload
    def run(
        self,
        payload: Input = NO_PAYLOAD,
        *,
        type: type[Typed],
        settings: Settings | Mapping[str, Any] | None = None,
        plugins: Iterable[object] = (),
    ) -> Typed: ...
    @overload
    def run(
        self,
        payload: Input = NO_PAYLOAD,
        *,
        type: Any = None,
        settings: Settings | Mapping[str, Any] | None = None,
        plugins: Iterable[object] = (),
    ) -> Any: ...
    def run(
        self,
        payload: Input = NO_PAYLOAD,
        *,
        type: Any = None,
        settings: Settings | Mapping[str, Any] | None = None,
        plugins: Iterable[object] = (),
    ) -> Any:
        """Run once, in memory, and return the only result. It blocks, also in a notebook."""
        import trio

        from yukta.bridge.home import Home
        from yukta.bridge.idle_threads import end_idle_threads
        from yukta.opening import open_engine

        async def run_once() -> Any:
            async with open_engine(":memory:", settings=settings, plugins=plugins) as engine:
                session = await engine.define("default", self)
                run = await session.start(self.id, payload)
                while True:
                    with trio.move_on_after(0.1):
                        await run.wait()
                        break
                    if stuck := [a.name for a in await session.approvals() if a.expires is None]:
                        raise Invalid(f"nobody can answer {stuck[0]!r} in run(); use open_engine")
                return await run.result(type=type)

        try:
            if running_loop() is None:
                try:
                    return trio.run(run_once)
                finally:
                    end_idle_threads()
            home = Home(contextlib.nullcontext)
            try:
                return home.portal.block_on(run_once)
            finally:
                home.close(patient=False)
        except YuktaError as error:
            error.__traceback__ = None  # its text and its cause say all; trio's frames bury them
            raise


@attrs.frozen
class Step(Generic[Payload]):
    """A point in a workflow from which messages come. Use it twice to fan out."""

    workflow: Workflow
    outlets: tuple[tuple[str, str | None], ...]

    def _repr_svg_(self) -> str:
        return self.workflow._repr_svg_({node_id for node_id, _ in self.outlets})

    @overload
    def then(
        self, step: Taking[Payload, Awaitable[Sent[Output]]], *, id: str | None = None
    ) -> "Step[Output]": ...
    @overload
    def then(
        self, step: Taking[Payload, AsyncIterator[Sent[Output]]], *, id: str | None = None
    ) -> "Step[Output]": ...
    @overload
    def then(
        self, step: Taking[Payload, Iterator[Sent[Output]]], *, id: str | None = None
    ) -> "Step[Output]": ...
    @overload
    def then(
        self, step: Taking[Payload, Sent[Output]], *, id: str | None = None
    ) -> "Step[Output]": ...
    @overload
    def then(
        self, step: "Callable[[], Any] | Callable[[Context], Any]", *, id: str | None = None
    ) -> "Step[Any]": ...
    @overload
    def then(
        self, step: Node, *, id: str | None = None, engine: Mapping[str, Json] | None = None
    ) -> "Step[Any]": ...
    def then(
        self,
        step: Callable[..., Any] | Node,
        *,
        id: str | None = None,
        engine: Mapping[str, Json] | None = None,
    ) -> "Step":
        """Pass each message to a function, or to a configured node such as `Mapper(...)`.

        *engine* holds such a node's retries and other policies, as they are written in JSON.
        """
        if isinstance(step, Node):
            functions: dict[str, Callable[..., Any]] = {}
            config = by_name(write_record(step), functions) | (
                {"engine": dict(engine)} if engine else {}
            )
            if "timeoutSeconds" not in fields_by_key(type(step)):
                config["timeoutSeconds"] = 0
            added = self.workflow._add([self], step.type_name, config, id, step.type_name.lower())
            node_id = added.outlets[0][0]
            self.workflow.functions |= {f"{node_id}/{name}": f for name, f in functions.items()}
            return added
        if engine is not None:
            raise Invalid("engine= is for node types; give a function its options by @yukta.node")
        if not callable(step) or (isinstance(step, type) and issubclass(step, Node)):
            raise Invalid(f"then() takes a function or an instance of a node type, not {step!r}")
        options, name = options_of(step), name_of(step)
        config = {"function": name}
        if options.ports:
            config["ports"] = list(options.ports)
        if options.policy:
            config["engine"] = options.policy
        # Runs are tied to node ids, so only a function that has no name gets a numbered one.
        id = id if id is not None or name == "lambda" else name
        added = self.workflow._add([self], "PYTHON", config, id, name)
        self.workflow.functions[added.outlets[0][0]] = step
        return added

    def port(self, name: str) -> "Step":
        """The messages that this step routes to the port *name*."""
        return Step(self.workflow, tuple((node_id, name) for node_id, _ in self.outlets))

    @property
    def errors(self) -> "Step[Failure]":
        """A `Failure` for each message that this step gives up on. Using it keeps the run going."""
        return self.port(ERROR_PORT)

    def approval(
        self,
        name: str,
        timeout: Seconds | None = None,
        *,
        decisions: Sequence[str] = (),
        id: str | None = None,
    ) -> "Step[Payload]":
        """Hold each message until someone answers. Has the ports `rejected` and `expired`."""
        config = {
            "signal": name,
            "timeoutSeconds": None if timeout is None else as_seconds(timeout),
            "maxOpen": _OPEN_APPROVALS,
            "decisions": list(decisions),
        }
        return self.workflow._add([self], "WAIT_FOR_SIGNAL", config, id or name)

    def batch(
        self, size: int, timeout: Seconds | None = None, *, id: str | None = None
    ) -> "Step[list[Payload]]":
        """Lists of *size* payloads; a shorter one *timeout* after its first, and at the end."""
        config: dict[str, Json] = {"size": size, "output": "LIST"}
        if timeout is not None:
            config["timeoutMs"] = as_seconds(timeout) * 1000
        return self.workflow._add([self], "AGGREGATE", config, id, "batch")

    def collect(self, *, id: str | None = None) -> "Step[list[Payload]]":
        """One list of all payloads, when the input ends. An empty stream gives `[]`."""
        config = {"by": "all", "output": "LIST"}
        return self.workflow._add([self], "AGGREGATE", config, id, "collect")

    def output(self, id: str | None = None) -> None:
        """Make each message a result of the run."""
        self.workflow._add([self], "RESULT_TERMINAL", {}, id, "output")


def _common_workflow(steps: Sequence[Step], action: str) -> Workflow:
    if len({id(step.workflow) for step in steps}) != 1:
        raise Invalid(f"{action}() needs one or more steps, all of the same workflow")
    return steps[0].workflow


def merge(*steps: Step[Output]) -> Step[Output]:
    """One stream of all the messages of *steps*, as they come."""
    workflow = _common_workflow(steps, "merge")
    return Step(workflow, tuple(outlet for step in steps for outlet in step.outlets))


def join(*steps: Step, **named_steps: Step) -> Step:
    """Pair what came from the same message: a list, or by keyword a dict. A drop gives None."""
    if steps and named_steps:
        raise Invalid("join() takes steps by position or by keyword, not both")
    parents = steps or tuple(named_steps.values())
    workflow = _common_workflow(parents, "join")
    if any(len(step.outlets) != 1 for step in parents):
        raise Invalid("join() cannot pair the messages of a merge; join its steps instead")
    config: dict[str, Json] = {"output": "LIST"} if steps else {"names": list(named_steps)}
    return workflow._add(parents, "JOIN", config, None, "join")
