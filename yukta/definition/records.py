"""Sessions and workflows as data: the JSON format, field for field."""

import functools
import hashlib
from typing import Any

import attrs
import msgspec
from attrs.validators import ge, optional

from yukta.records import write_record
from yukta.values import Json, encode

MAX_NODES, MAX_EDGES, MAX_NAME = 500, 2000, 256


def _name(_: object, __: object, value: str) -> None:
    if not value.strip():
        raise ValueError("must not be blank")
    value.encode()  # a lone surrogate could not be stored
    if len(value) > MAX_NAME:
        raise ValueError(f"must be at most {MAX_NAME} characters")


def _id(record: object, field: object, value: str) -> None:
    _name(record, field, value)
    if any(part in value for part in ("/", "\\", "..")):
        raise ValueError("must not contain '/', '\\' or '..'")
    if "\0" in value:
        raise ValueError("must not contain a NUL character")


def _at_most(limit: int, what: str) -> Any:
    def check(_: object, __: object, value: Any) -> None:
        if value is not None and len(value) > limit:
            raise ValueError(f"has {len(value)} {what}; the limit is {limit}")

    return check


@attrs.frozen(kw_only=True)
class NodeDefinition:
    node_id: str = attrs.field(validator=_name)
    type: str = attrs.field(validator=_name)
    config: dict[str, Any] = attrs.field(factory=dict)
    group: str | None = None
    color: str | None = None


@attrs.frozen(kw_only=True)
class EdgeDefinition:
    source: str = attrs.field(validator=_name)
    target: str = attrs.field(validator=_name)
    source_port: str | None = None


@attrs.frozen(kw_only=True)
class WorkflowDefinition:
    workflow_id: str = attrs.field(validator=_id)
    description: str | None = attrs.field(default=None, validator=optional(_name))
    timeout_seconds: float | None = attrs.field(default=None, validator=optional(ge(0)))
    nodes: tuple[NodeDefinition, ...] = attrs.field(validator=_at_most(MAX_NODES, "nodes"))
    edges: tuple[EdgeDefinition, ...] = attrs.field(
        default=(), validator=_at_most(MAX_EDGES, "edges")
    )
    group_colors: dict[str, str] = attrs.field(factory=dict)

    def to_json(self) -> dict[str, Json]:
        written: dict[str, Json] = write_record(self)
        return written

    @functools.cached_property
    def _packed(self) -> bytes:
        return encode(self.to_json())

    def hash(self) -> str:
        # Keys are not sorted: their order has meaning, as in the cases of a BRANCH.
        return hashlib.sha256(self._packed).hexdigest()[:32]


@attrs.frozen(kw_only=True)
class SessionDefinition:
    session_id: str = attrs.field(validator=_id)
    name: str | None = attrs.field(default=None, validator=optional(_name))
    description: str | None = attrs.field(default=None, validator=optional(_name))
    initiator: str | None = None
    project_path: str | None = attrs.field(default=None, validator=_at_most(1024, "characters"))
    tags: dict[str, str] = attrs.field(factory=dict)
    workflows: dict[str, WorkflowDefinition] = attrs.field(factory=dict)

    def to_json(self) -> dict[str, Json]:
        written: dict[str, Json] = write_record(self)
        return written

    def pack(self) -> bytes:
        """Its JSON, for which no workflow is written out twice."""
        workflows = {id: msgspec.Raw(each._packed) for id, each in self.workflows.items()}
        return encode(attrs.evolve(self, workflows={}).to_json() | {"workflows": workflows})
