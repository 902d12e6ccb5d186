"""What checking a workflow finds out about it, for editors and viewers."""

from collections.abc import Mapping

import attrs

from yukta.errors import Problem

Place = tuple[int, float]


@attrs.frozen
class Layout:
    problems: list[Problem]
    """Warnings included."""
    types: dict[str, str]
    """Each node's type by its name in the catalogue, if it has one."""
    ports: dict[str, tuple[str, ...]]
    """What each node offers with its config. A node of unknown type is left out."""
    edges: list[tuple[str, str, str]]
    """Source, target and port, with a port that was not written filled in."""
    order: list[str]
    """Each node after its parents. Empty if there is a cycle."""

    @property
    def valid(self) -> bool:
        return all(problem.warning for problem in self.problems)

    def places(self, widths: Mapping[str, float]) -> tuple[dict[str, Place], list[list[Place]]]:
        """The row and the middle of each node, and where each edge passes the rows between.

        *widths* has every node, in `order` if there is one. An edge against it bends nowhere.
        """
        from yukta.definition.layers import arrange

        if not widths:
            return {}, []
        numbers = {id: number for number, id in enumerate(widths)}
        links = [(numbers[source], numbers[target]) for source, target, _ in self.edges]
        boxes, routes = arrange(list(widths.values()), [(a, b) for a, b in links if a < b])
        lanes = ([(lane.row, lane.x) for lane in route] for route in routes)
        return (
            {id: (box.row, box.x) for id, box in zip(widths, boxes, strict=True)},
            [next(lanes) if a < b else [] for a, b in links],
        )
