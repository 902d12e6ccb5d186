"""What checking a workflow finds out about it, for editors and viewers."""

import attrs

from yukta.errors import Problem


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
