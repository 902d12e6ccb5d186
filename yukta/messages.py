"""Messages: a payload, and the envelope that travels with it."""

import hashlib
import uuid
from datetime import UTC, datetime
from typing import Any, Protocol, TypeAlias

import attrs
import msgspec
from msgspec.structs import replace

from yukta.values import Json

# Numbers that tell a message from its siblings. They grow only where one message becomes many.
Lineage: TypeAlias = tuple[int, ...]
# Which edge a message took into each node with several parents. With the graph, this is its
# whole path, so an ordinary hop records nothing.
Turns: TypeAlias = tuple[int, ...]

OPTIONAL_FIELDS: dict[str, Json] = {
    "correlationId": None,
    "sequenceId": None,
    "sequenceNumber": 0,
    "sequenceSize": 0,
    "origDest": None,
    "failureReason": None,
    "exceptionDetail": None,
    "priority": 0,
    "replyTo": None,
    "expiration": 0,
    "formatIndicator": None,
    "retryCount": 0,
    "controlMessage": False,
}
_DERIVED_FIELDS = {
    "payload": "payload",
    "metadata": "metadata",
    "id": "id",
    "timestamp": "timestamp",
    "traceId": "trace_id",
    "workflowId": "workflow_id",
    "sourceNodeId": "source_node_id",
    "sourcePort": "source_port",
    "messageHistory": "history",
}
_UNCHANGED: Any = object()


class Envelope(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """All of a message but its payload. It is shared from hop to hop, so nothing in it changes."""

    lineage: Lineage
    id: str | Lineage | None  # a lineage is hashed when read; None asks the engine for a new id
    created: float
    metadata: dict[str, Json]
    fields: dict[str, Json]
    secrets: tuple[str, ...] = ()


class Place(Protocol):
    """Where a message is: the source of the fields that are worked out only when read."""

    @property
    def execution_id(self) -> str: ...
    @property
    def workflow_id(self) -> str: ...
    def message_id(self, lineage: Lineage) -> str: ...
    def path(self, turns: Turns, limit: int) -> list[tuple[str, str]]:
        """The nodes and ports that led here, the latest first."""


class Message(msgspec.Struct, frozen=True, eq=False):
    """One message at one node. Its payload and metadata are shared: never change them."""

    payload: Json
    envelope: Envelope
    turns: Turns
    place: Place

    @property
    def metadata(self) -> dict[str, Json]:
        return self.envelope.metadata

    @property
    def id(self) -> str:
        known = self.envelope.id or self.envelope.lineage
        return known if isinstance(known, str) else self.place.message_id(known)

    @property
    def timestamp(self) -> datetime:
        return datetime.fromtimestamp(self.envelope.created, UTC)

    @property
    def trace_id(self) -> str:
        return self.place.execution_id

    @property
    def workflow_id(self) -> str:
        return self.place.workflow_id

    @property
    def source_node_id(self) -> str | None:
        return next((node for node, _ in self.place.path(self.turns, 1)), None)

    @property
    def source_port(self) -> str:
        failed = any(port == "error" for _, port in self.place.path(self.turns, 1))
        return "error" if failed else "default"

    @property
    def history(self) -> list[str]:
        """The last 64 nodes that the message passed, oldest first."""
        return [node for node, _ in reversed(self.place.path(self.turns, 64))]

    def field(self, name: str) -> Any:
        """Any field by its JSON name, such as `sequenceNumber`. Raises `KeyError`."""
        if name in _DERIVED_FIELDS:
            return getattr(self, _DERIVED_FIELDS[name])
        return self.envelope.fields.get(name, OPTIONAL_FIELDS[name])

    def to_json(self) -> dict[str, Json]:
        fields = {name: self.field(name) for name in (*_DERIVED_FIELDS, *OPTIONAL_FIELDS)}
        return fields | {"timestamp": iso_time(self.envelope.created)}

    def replace(
        self,
        payload: Any = _UNCHANGED,
        *,
        metadata: dict[str, Any] | None = None,
        **fields: Json,
    ) -> "Message":
        """A copy with the same id. *metadata* replaces all of it; *fields* go by JSON name."""
        envelope = self.envelope
        if metadata is not None:
            envelope = replace(envelope, metadata=metadata)
        if "id" in fields:
            envelope = replace(envelope, id=fields.pop("id"))
        if fields:
            if not fields.keys() <= OPTIONAL_FIELDS.keys():
                raise TypeError(f"not envelope fields: {sorted(fields.keys() - OPTIONAL_FIELDS)}")
            envelope = replace(envelope, fields=envelope.fields | fields)
        payload = self.payload if payload is _UNCHANGED else payload
        return Message(payload, envelope, self.turns, self.place)

    def derive(
        self, payload: Any, *, metadata: dict[str, Any] | None = None, **fields: Json
    ) -> "Message":
        """A new message, with a new id and timestamp. Of the optional fields it keeps priority."""
        old = self.envelope
        kept = {"priority": old.fields["priority"]} if "priority" in old.fields else {}
        envelope = Envelope(old.lineage, None, old.created, old.metadata, kept, old.secrets)
        fresh = Message(payload, envelope, self.turns, self.place)
        return fresh.replace(metadata=metadata, **fields)


@attrs.frozen
class Failure:
    """What `step.errors` delivers: the step's input, its last error, and how often it tried."""

    input: Any
    error: str
    attempts: int


def stable_uuid(*parts: object) -> str:
    digest = hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()
    return str(uuid.UUID(bytes=digest, version=4))


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")
