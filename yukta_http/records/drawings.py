"""Replies for those who show and edit graphs."""

from typing import Any

from yukta_http.envelope import FieldError
from yukta_http.records import Record


class Box(Record):
    """`x` is its middle. Its ports share its lower edge evenly, in this order."""

    node_id: str
    type: str
    category: str | None
    row: int
    x: int
    width: int
    ports: list[str]


class Line(Record):
    """`lanes` has the row and the x at which it passes each row between its ends."""

    source: str
    target: str
    port: str
    lanes: list[tuple[int, int]]


class Drawing(Record):
    boxes: list[Box]
    lines: list[Line]


class DrawnWorkflow(Record):
    version: str
    definition: dict[str, Any]
    drawing: Drawing


class DrawnRun(Record):
    payload: Any
    definition: dict[str, Any]
    drawing: Drawing


class CheckedDraft(Record):
    """A draft that cannot be read as a workflow has no drawing."""

    problems: list[FieldError]
    warnings: list[FieldError]
    drawing: Drawing | None


class Identity(Record):
    """`sessions` is null for a key that reaches all."""

    role: str
    name: str | None
    sessions: list[str] | None
    needs_key: bool
