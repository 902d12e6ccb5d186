"""Nodes that make one message of several."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import attrs
from attrs.validators import gt, optional

from yukta.plugin import SKIP, Collector, Group, Joiner, Json, Message, Node, Site, doc

_GROUPING_FIELDS = {"sequence": "sequenceId", "correlation": "correlationId"}


@attrs.frozen(kw_only=True)
class Aggregate(Collector):
    """Gathers messages into batches: `{"items", "count", "sources"}`, or a plain list.

    What remains is emitted when the input ends.
    """

    type_name = "AGGREGATE"

    size: int | None = attrs.field(
        default=None,
        validator=optional(gt(0)),
        metadata=doc("Messages in a batch. Required by `count` and `correlation`"),
    )
    timeout_ms: float | None = attrs.field(
        default=None, metadata=doc("Emit a partial batch this long after its first message")
    )
    by: Literal["count", "sequence", "correlation", "all"] = attrs.field(
        default="count",
        metadata=doc(
            "`sequence`: the items of one split. `correlation`: one `correlationId`. Both add"
            " `complete`, and `sequence` adds `missing`. `all`: everything, even if that is nothing"
        ),
    )
    output: Literal["OBJECT", "LIST"] = attrs.field(
        default="OBJECT", metadata=doc("`LIST` emits only the payloads")
    )

    def prepare(self, site: Site) -> None:
        if self.size is None and self.by in ("count", "correlation"):
            site.refuse("size", f"is required when `by` is {self.by}")
        if self.timeout_ms is not None and self.timeout_ms < 0:
            site.refuse("timeoutMs", "must not be negative")

    def group(self, message: Message) -> Group:
        timeout = self.timeout_ms / 1000 if self.timeout_ms else None
        if self.by not in _GROUPING_FIELDS:
            return Group(None, self.size if self.by == "count" else None, timeout)
        if (key := message.field(_GROUPING_FIELDS[self.by])) is None:
            return Group(None, 1)
        size = message.field("sequenceSize") if self.by == "sequence" else self.size
        return Group(key, size or None, timeout)

    def combine(self, messages: Sequence[Message], complete: bool) -> Any:
        if self.by == "sequence":
            messages = sorted(messages, key=lambda message: message.field("sequenceNumber"))
        first, items = messages[0], [message.payload for message in messages]
        if self.output == "LIST":
            return items
        sources = [message.source_node_id for message in messages]
        payload: dict[str, Json] = {"items": items, "count": len(items), "sources": sources}
        metadata = {"sourceIds": [message.id for message in messages]}
        if self.by not in _GROUPING_FIELDS:
            return first.derive(payload, metadata=metadata)
        key = first.field(_GROUPING_FIELDS[self.by])
        payload["complete"] = complete
        if self.by == "sequence":
            present = {message.field("sequenceNumber") for message in messages}
            expected = range(1, first.field("sequenceSize") + 1)
            payload["missing"] = [number for number in expected if number not in present]
        batch = first.derive(payload, metadata=first.metadata | metadata, correlationId=key)
        return batch.replace(id=key) if self.by == "sequence" and key is not None else batch

    def when_empty(self) -> Any:
        if self.by != "all":
            return SKIP
        return [] if self.output == "LIST" else {"items": [], "count": 0, "sources": []}


@attrs.frozen(kw_only=True)
class Join(Joiner):
    """Emits one message for each origin, holding each parent's payload; null if it was dropped.

    The origin is the message that left the nearest node which all paths to the join cross.
    """

    type_name = "JOIN"

    output: Literal["OBJECT", "LIST"] = attrs.field(
        default="OBJECT", metadata=doc("An object by name, or a list in the order of the edges")
    )
    names: tuple[str, ...] = attrs.field(
        default=(), metadata=doc("A key for each incoming edge. Default: the parents' ids")
    )

    def prepare(self, site: Site) -> Node | None:
        parents = site.parents
        if self.names:
            if len(set(self.names)) != len(self.names) or len(self.names) != len(parents):
                site.refuse("names", f"needs {len(parents)} different names, one for each edge")
            return None
        uses = Counter(source for source, _ in parents)
        names = (id if uses[id] == 1 else f"{id}:{port or 'default'}" for id, port in parents)
        return attrs.evolve(self, names=tuple(names))

    def combine(self, parts: Sequence[Message | None]) -> Any:
        payloads = super().combine(parts)
        return payloads if self.output == "LIST" else dict(zip(self.names, payloads, strict=True))
