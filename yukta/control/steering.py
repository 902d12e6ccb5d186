"""What each command does to a live run."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from yukta.commands import Action, Command
from yukta.definition.graph import GraphNode
from yukta.errors import Conflict, Invalid
from yukta.expressions import text_form
from yukta.journal.records import INCOMPLETE
from yukta.nodes import DEFAULT_PORT, Joiner, Role
from yukta.outcomes import Answer
from yukta.runtime.child_clocks import waits_on_children
from yukta.runtime.gates import check_breakpoint_field
from yukta.runtime.lane import Lane
from yukta.status import Status, StopMode
from yukta.values import Json

if TYPE_CHECKING:
    from yukta.runtime.run import Run

_OPEN_GATE = {"paused": False, "stepping": False, "steps": 0}


def stop_mode(mode: object) -> StopMode:
    if (chosen := StopMode.__members__.get(str(mode or "DRAIN").upper())) is None:
        raise Invalid(f"the stop modes are {', '.join(StopMode)}; got {mode!r}")
    return chosen


def checked_priority(priority: Json) -> float:
    if type(priority) not in (int, float) or not abs(priority) < math.inf:
        raise Invalid(f"a priority is a number, and higher runs first; got {priority!r:.60}")
    return float(max(min(priority, 2**53), -(2**53))) if abs(priority) >= 2**53 else priority


def apply(run: "Run", command: Command, node: GraphNode | None) -> None:
    action, record = command.action, run.record
    if action is Action.STOP_WORKFLOW:
        return _stop_run(run, stop_mode(command.mode))
    if action is Action.SET_PRIORITY:
        priority = checked_priority(command.arguments.get("priority"))
        return run.runtime.admission.set_priority(run, priority)
    if record.drain_until is not None and action in _CLOSING_GATES:
        raise Conflict(f"Execution {record.id} is stopping, so nothing in it can be held")
    if action in (Action.PAUSE_WORKFLOW, Action.RESUME_WORKFLOW):
        record.paused = action is Action.PAUSE_WORKFLOW
        record.control_state = "PAUSED" if record.paused else "RESUMED"
        return run.look_at_gates()
    if node is None:
        raise Invalid(f"{action} needs a node")
    if action is Action.SIGNAL_NODE:
        return _signal(run, node, command)
    record.control_state = _NODE_COMMANDS[action](run, node, command) or record.control_state
    return run.look_at_gates([node])


def _stop_run(run: "Run", mode: StopMode) -> None:
    draining = mode is StopMode.DRAIN and not run.held and run.record.status is Status.RUNNING
    children = _open_gates(run) if draining else []
    for child in children:
        child.look_at_gates()
    run.stop(mode)


def _open_gates(run: "Run") -> list["Run"]:
    """Those of *run* and of all runs below it. Returns the ones below that had gates."""
    if run.gated:
        run.record.paused = False
        for index in list(run.record.memories):
            run.remember(run.plan.graph.nodes[index], **_OPEN_GATE, breakpoint=None)
    below = []
    for _, _, child in waits_on_children(run):
        below += [*_open_gates(child), *([child] if child.gated else [])]
    return below


def _signal(run: "Run", node: GraphNode, command: Command) -> None:
    given, approvals = command.arguments, run.runtime.approvals
    answer = Answer(given.get("decision", ""), given.get("data"), command.actor)
    if (id := given.get("approval_id")) is None:
        approvals.signal(run, node, given.get("name", ""), answer)
    else:
        approvals.answer(run, node, str(id), given.get("name", ""), answer)


def _pause(run: "Run", node: GraphNode, _: Command) -> str:
    run.remember(node, **_OPEN_GATE | {"paused": True})
    return "NODE_PAUSED"


def _resume(run: "Run", node: GraphNode, command: Command) -> str:
    run.remember(node, **_OPEN_GATE)
    return "NODE_RESUMED" if command.action is Action.RESUME_NODE else "STEP_MODE_DISABLED"


def _enable_steps(run: "Run", node: GraphNode, _: Command) -> str:
    run.remember(node, stepping=True)
    return "STEP_MODE_ENABLED"


def _step(run: "Run", node: GraphNode, _: Command) -> str | None:
    if not (memory := run.memory(node)).stepping:
        return None
    run.remember(node, steps=memory.steps + 1)
    return "NODE_STEPPED"


def _breakpoint(run: "Run", node: GraphNode, command: Command) -> None:
    if (field := command.arguments.get("field")) is None:
        return run.remember(node, breakpoint=None)
    check_breakpoint_field(field)
    return run.remember(node, breakpoint=(field, text_form(command.arguments.get("equals"))))


def _skip(run: "Run", node: GraphNode, command: Command) -> str:
    if node.role is not Role.PROCESSOR:
        raise Invalid(f"Node {node.id!r} is a {node.role}; only a processor can be skipped")
    skipping = command.arguments.get("on", True)
    if skipping and isinstance(node.behaviour, Joiner):
        raise Invalid(f"Node {node.id!r} is a join; skipped, it would pass on each part by itself")
    if skipping and node.wired and DEFAULT_PORT not in node.wired:
        raise Invalid(f"Node {node.id!r} has no edge from 'default'; skipped, it would lose all")
    if skipping:
        _bar_replay(run, node)
    run.remember(node, skipping=skipping)
    return "NODE_SKIPPED" if skipping else "NODE_UNSKIPPED"


def _stop_node(run: "Run", node: GraphNode, command: Command) -> str:
    if node.index in run.record.ends:
        raise Conflict(f"Node {node.id!r} has ended {run.record.ends[node.index].status}")
    station = run.stations.get(node.index)
    run.log(node, f"Stopped: {command.reason}" if command.reason else "Stopped", "WARN")
    _bar_replay(run, node)
    # A source's work never finishes by itself.
    if command.immediate or station is None or node in run.plan.sources:
        if isinstance(station, Lane):
            station.publish_streams()
        run.end_node(node, Status.STOPPED)
    else:
        run.remember(node, **_OPEN_GATE, stopping=True)
    return "NODE_STOPPED"


def _bar_replay(run: "Run", node: GraphNode) -> None:
    """A replay passes through a pure node again, and would not repeat a skip or a stop."""
    if run.plan.frames[node.index] is not None and node.index not in run.record.ends:
        run.record.recorded[node.index] = INCOMPLETE


_NODE_COMMANDS: dict[Action, Callable[["Run", GraphNode, Command], str | None]] = {
    Action.PAUSE_NODE: _pause,
    Action.RESUME_NODE: _resume,
    Action.ENABLE_STEP_MODE: _enable_steps,
    Action.DISABLE_STEP_MODE: _resume,
    Action.STEP_NODE: _step,
    Action.SET_BREAKPOINT: _breakpoint,
    Action.SKIP_NODE: _skip,
    Action.STOP_NODE: _stop_node,
}
_CLOSING_GATES = (
    Action.PAUSE_WORKFLOW,
    Action.PAUSE_NODE,
    Action.ENABLE_STEP_MODE,
    Action.SET_BREAKPOINT,
)
