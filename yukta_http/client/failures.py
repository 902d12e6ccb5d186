"""How a command fails: a plain message, and an exit code that scripts can tell apart."""

import enum
from typing import Any

import click


class Exit(enum.IntEnum):
    FAILURE = 1
    NOT_FOUND = 3
    SERVER_ERROR = 4
    TIMEOUT = 5
    VETOED = 6


class Failed(click.ClickException):
    """A *passing* failure may be gone at the next try."""

    def __init__(self, message: str, code: Exit = Exit.FAILURE, *, passing: bool = False) -> None:
        super().__init__(message)
        self.exit_code, self.passing = code, passing  # type: ignore[misc]


def fault_text(fault: dict[str, Any]) -> str:
    places = (("workflow", "workflowId"), ("node", "nodeId"), ("field", "field"))
    where = ", ".join(f"{kind} {fault[key]!r}" for kind, key in places if fault.get(key))
    return f"{where}: {fault['message']}" if where else str(fault["message"])
