"""What the engine relies on in a node type, as a check for the type's own tests."""

import functools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs

from yukta.catalogue import describe_type
from yukta.definition.builder import Workflow
from yukta.errors import Conflict, ExecutionFailed, Invalid
from yukta.nodes import ANY_PORT, DEFAULT_PORT, Joiner, Node, Processor, Role, Style
from yukta.records import read_record, write_record
from yukta.registry import Registry
from yukta.settings import Settings
from yukta.testing.blocking import open_harness
from yukta.testing.node_watch import Watch
from yukta.testing.single_node import run_node
from yukta.values import Json, is_json

_MEMORY, _SQLITE = ":memory:", None
_Outputs = dict[str, list[Json]]


class _Breach(Exception):
    """Its text says what to mend."""


def check_node_type(
    node_type: type[Node] | Callable[..., Any],
    config: Mapping[str, Json] | None = None,
    *payloads: Any,
    ports: Iterable[str] = (),
    comparable: Callable[[Json], object] = lambda output: output,
    settings: Settings | Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
) -> None:
    """Raise `AssertionError`, saying what to mend, unless the type keeps to its contract.

    The node really runs on *payloads*, up to three times, and has to succeed. A join gets them
    as its parts. *comparable* takes from an output what may differ between runs, such as a time.
    The other arguments are those of `run_node`.
    """
    options = {"settings": settings, "plugins": list(plugins)}
    try:
        cls = _registered(node_type)
        _check_catalogue_entry(cls)
        if not payloads and cls.role is not Role.TRIGGER:
            raise _Breach("give the check at least one payload to run the node on")
        run = functools.partial(_run, cls, dict(config or {}), payloads, list(ports), options)
        _check_runs(run, comparable)
    except _Breach as breach:
        name = getattr(node_type, "__name__", repr(node_type))
        raise AssertionError(f"{name}: {breach}") from breach.__cause__


def _registered(node_type: type[Node] | Callable[..., Any]) -> type[Node]:
    if isinstance(node_type, Node):
        raise _Breach("pass the class, and then its config as a dict")
    try:
        return Registry().register(node_type)
    except (Invalid, NameError) as error:
        raise _Breach(f"it cannot be registered: {error}") from error


def _check_catalogue_entry(cls: type[Node]) -> None:
    entry = describe_type(cls)
    if not entry.description:
        raise _Breach("give it a docstring, which is its description in the catalogue")
    for field in entry.config_schema:
        try:
            json.dumps(attrs.asdict(field), allow_nan=False)
        except (TypeError, ValueError) as error:
            raise _Breach(
                f"the catalogue cannot show the field {field.name!r} as JSON ({error});"
                " make its default, its options and its doc JSON values"
            ) from None


def _check_runs(
    run: Callable[[str | None], tuple[Node, _Outputs]], comparable: Callable[[Json], object]
) -> None:
    def compared(outputs: _Outputs) -> dict[str, list[object]]:
        shown = {port: list(map(comparable, some)) for port, some in outputs.items()}
        if node.traits().ordered:
            return shown
        return {port: sorted(some, key=repr) for port, some in shown.items()}

    node, outputs = run(_MEMORY)
    first = compared(outputs)
    is_processor = isinstance(node, Processor)
    if (node.traits().pure or not is_processor) and (again := compared(run(_MEMORY)[1])) != first:
        mend = "drop pure=True" if is_processor else "move what varies into a Processor"
        raise _Breach(
            f"it has to be pure, but the same input gave {first!r:.300} and then {again!r:.300};"
            f" the engine may repeat pure work after a crash, so {mend}"
        )
    if (stored := compared(run(_SQLITE)[1])) != first:
        raise _Breach(
            f"it gave {first!r:.300} in memory, but {stored!r:.300} on SQLite; if a part of its"
            " output is meant to differ between runs, leave that out with comparable="
        )


def _run(
    cls: type[Node],
    config: dict[str, Json],
    payloads: Sequence[Any],
    ports: list[str],
    options: dict[str, Any],
    store: str | None,
) -> tuple[Node, _Outputs]:
    """The node as prepared, and its outputs by port."""
    watch, failure = Watch(cls), None
    runner = _run_join if issubclass(cls, Joiner) else _run_single
    try:
        outputs = runner(watch.node_type, config, payloads, ports, store, options)
    except Invalid as error:
        raise _Breach(f"a workflow with this config is refused: {error}") from error
    except (ExecutionFailed, Conflict) as error:
        failure = error  # what follows may well be its cause
    _check_config(cls, watch.configured)
    _check_traits(watch.prepared)
    _check_conduct(watch)
    if failure is not None:
        where = "in memory" if store == _MEMORY else "on SQLite"
        raise _Breach(f"it has to get through these payloads {where}: {failure}") from failure
    return watch.prepared, outputs


def _run_single(
    cls: type[Node],
    config: dict[str, Json],
    payloads: Sequence[Any],
    ports: list[str],
    store: str | None,
    options: dict[str, Any],
) -> _Outputs:
    return run_node(cls, *payloads, config=config, ports=ports, store=store, **options).ports


def _run_join(
    cls: type[Node],
    config: dict[str, Json],
    parts: Sequence[Any],
    _: list[str],
    store: str | None,
    options: dict[str, Any],
) -> _Outputs:
    def part_at(index: int, all_parts: list[Json]) -> Json:
        return all_parts[index]

    flow: Workflow = Workflow("join")
    parents = [
        flow.input.then(functools.partial(part_at, index), id=f"part-{index}")
        for index in range(len(parts))
    ]
    flow._add(parents, cls.type_name, config, "node").output()
    with open_harness(store, **options) as harness:
        harness.engine.register(cls)
        run = harness.start(flow, list(parts))
        harness.finish(run)
        return {DEFAULT_PORT: run.results()}


def _check_config(cls: type[Node], node: Node) -> None:
    """A node that is made in Python is stored as JSON, and runs as that is read back."""
    written = write_record(node)
    for key, value in written.items():
        if not is_json(value):
            raise _Breach(
                f"the config field {key!r} is written as {value!r:.80}, which is not JSON;"
                " use text, numbers, lists, dicts, timedelta, expressions or attrs classes"
            )
    mend = "a field's converter has to accept its own output, and leave it as it is"
    try:
        again = write_record(read_record(cls, written))
    except Invalid as error:
        raise _Breach(f"its config, written as {written}, is refused ({error}); {mend}") from None
    if again != written:
        raise _Breach(f"its config, written as {written}, is read back as {again}; {mend}")


def _check_traits(node: Node) -> None:
    traits = node.traits()
    if node.traits() != traits:
        raise _Breach("traits() must give the same each time, because the engine asks only once")
    missing = [port for port in traits.required_ports if port not in traits.ports]
    if missing and ANY_PORT not in traits.ports:
        raise _Breach(f"it requires the port {missing[0]!r}; add that to the ports of its traits")
    awaits = isinstance(node, Processor) and Style.of(node.implementation()).awaits
    if awaits and (traits.pure or traits.quick):
        raise _Breach("a pure or quick node never waits; drop that trait, or `async`")


def _check_conduct(watch: Watch) -> None:
    for name, before, after in watch.changed_values():
        raise _Breach(
            f"it changed {name} from {before!r:.200} to {after!r:.200}, which other branches and"
            " retries share; build a new value instead"
        )
    for name in watch.changed_attributes():
        raise _Breach(
            f"self.{name} changed during a run, but one instance serves all runs and a restart"
            " loses it; use ctx.state, a wait's memo or ctx.session_data(), and for what follows"
            " from the config, prepare() or functools.cached_property"
        )
