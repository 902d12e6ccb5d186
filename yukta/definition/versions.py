"""The saved versions of a workflow, and the differences between two."""

from datetime import UTC, datetime

import attrs
import msgspec

from yukta.definition.records import WorkflowDefinition
from yukta.journal import Outline
from yukta.nodes import DEFAULT_PORT
from yukta.records import read_record
from yukta.values import Json, encode

KEPT_VERSIONS, MAX_NOTE = 20, 1000


@attrs.frozen
class Version:
    id: str
    saved_at: datetime
    note: str | None


@attrs.frozen
class Diff:
    """Nodes by id; a changed one has another type or config. An edge reads `a -> b:port`."""

    description_changed: bool
    added_nodes: list[str]
    removed_nodes: list[str]
    changed_nodes: list[str]
    added_edges: list[str]
    removed_edges: list[str]


class SavedVersion(msgspec.Struct):
    id: str
    saved_at: float
    hash: str
    definition: Json
    note: str | None = None

    def read(self) -> WorkflowDefinition:
        return read_record(WorkflowDefinition, self.definition)

    def shown(self) -> Version:
        return Version(self.id, datetime.fromtimestamp(self.saved_at, UTC), self.note)


decode_versions = msgspec.json.Decoder(list[SavedVersion]).decode


def with_version(versions: list[SavedVersion], outline: Outline, now: float) -> list[SavedVersion]:
    """*versions*, the newest first, with a new one in front."""
    # Ids sort by age even when two saves share a millisecond.
    after = int(versions[0].id.partition("-")[0]) + 1 if versions else 0
    id = f"{max(int(now * 1000), after)}-{outline.hash[:8]}"
    return [SavedVersion(id, now, outline.hash, outline.definition), *versions][:KEPT_VERSIONS]


def diff(old: WorkflowDefinition, new: WorkflowDefinition) -> Diff:
    # Compared as text, because the order of keys can matter and `True == 1` in Python.
    old_nodes, new_nodes = (
        {node.node_id: encode((node.type, node.config)) for node in workflow.nodes}
        for workflow in (old, new)
    )
    old_edges, new_edges = (
        dict.fromkeys(f"{e.source} -> {e.target}:{e.source_port or DEFAULT_PORT}" for e in edges)
        for edges in (old.edges, new.edges)
    )
    return Diff(
        old.description != new.description,
        [id for id in new_nodes if id not in old_nodes],
        [id for id in old_nodes if id not in new_nodes],
        [id for id, node in new_nodes.items() if old_nodes.get(id, node) != node],
        [edge for edge in new_edges if edge not in old_edges],
        [edge for edge in old_edges if edge not in new_edges],
    )
