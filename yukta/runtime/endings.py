"""How the end of one node reaches its children, and the terminals' ends decide the run's."""

from typing import TYPE_CHECKING

from yukta.definition.graph import GraphNode
from yukta.journal import Fault
from yukta.nodes import Joiner
from yukta.status import Status

if TYPE_CHECKING:
    from yukta.runtime.run import Run


class Endings:
    __slots__ = ("_any_cut", "_ended_parents", "_run", "fault", "open_terminals", "untold")

    def __init__(self, run: "Run") -> None:
        self._run = run
        self.untold: list[GraphNode] = []  # ended, with children that do not know yet
        self._ended_parents: dict[int, int] = {}
        self.open_terminals = run.plan.terminal_count
        self.fault: Fault | None = None  # the first to reach a terminal
        self._any_cut = any(end.gave_up for end in run.record.ends.values())

    def tell_children(self, node: GraphNode) -> None:
        run, ends, ended_parents = self._run, self._run.record.ends, self._ended_parents
        end = ends[node.index]
        failed = end.fault is not None
        # The nodes after one that gave up end as usual, and without some of their messages.
        gave_up = self._any_cut = self._any_cut or end.gave_up
        if node.is_terminal:
            self.open_terminals -= 1
            self.fault = self.fault or end.fault
            # The last one to end comes after all results, which needs no note.
            if self.open_terminals and node.index not in dict(run.record.terminal_ends):
                run.record.terminal_ends += ((node.index, run.record.result_count),)
        for edge in node.out_edges:
            child = edge.target
            if child.index in ends:
                continue
            if failed and child.policy.trigger == "ALL_SUCCESS":
                run.end_node(child, Status.UPSTREAM_FAILED, end.fault)
                continue
            if gave_up and isinstance(child.behaviour, Joiner):
                (run.stations.get(child.index) or run.open_station(child)).parent_gave_up(edge)
            if len(child.in_edges) > 1:
                count = ended_parents[child.index] = ended_parents.get(child.index, 0) + 1
                if count < len(child.in_edges):
                    continue
            self.end_input(child)

    def end_input(self, node: GraphNode) -> None:
        run = self._run
        if node.policy.trigger == "ONE_SUCCESS" and (fault := self._if_all_parents_failed(node)):
            run.end_node(node, Status.UPSTREAM_FAILED, fault)
        elif (station := run.stations.get(node.index)) is not None:
            station.end_input()
        elif node.index in run.record.ends:
            return
        elif node in run.plan.speak_when_empty:
            run.open_station(node).end_input()
        else:
            run.end_node(node)

    def _if_all_parents_failed(self, node: GraphNode) -> Fault | None:
        ends = [self._run.record.ends[edge.source.index] for edge in node.in_edges if edge.source]
        return ends[-1].fault if ends and all(end.fault for end in ends) else None
