"""The queue of writes, and how it becomes the steps of one transaction."""

import hashlib

from yukta.journal import Outline, RunRecord
from yukta_plugins.sql_store.checksums import stamped
from yukta_plugins.sql_store.database import Row, Step
from yukta_plugins.sql_store.schema import State

OutlineKey = tuple[str, str, str]
Entry = tuple[str, int, int, int, int, float, bytes]  # a row of `chunks`, without its checksum
_LONGEST_KEY, _DIGEST = 400, "\x01"


def key_of(outline: Outline) -> OutlineKey:
    return outline.session_id, outline.workflow_id, outline.hash


def indexable(key: str) -> str:
    """PostgreSQL's text holds no NUL, and an entry of its indexes at most 2,704 bytes."""
    if len(data := key.encode()) <= _LONGEST_KEY and "\0" not in key and key[:1] != _DIGEST:
        return key
    return _DIGEST + hashlib.sha256(data).hexdigest()


def chunk_row(entry: Entry) -> Row:
    return *entry[:-1], stamped(entry[-1])


class Writes:
    __slots__ = (
        "chunks", "deleted", "documents", "entries", "last", "leaving_spool", "runs", "size",
        "trims",
    )  # fmt: skip

    def __init__(self) -> None:
        self.documents: list[Step] = []
        self.runs: dict[str, tuple[RunRecord, State]] = {}
        self.chunks: list[Row] = []
        self.entries: list[Entry] = []  # of journals; the spool decides where they go
        self.leaving_spool: set[str] = set()  # the ids of runs
        self.trims: dict[tuple[str, int], int] = {}
        self.deleted: list[Row] = []
        self.last: list[Step] = []
        self.size = 0

    def followed_by(self, later: "Writes") -> "Writes":
        for (id,) in later.deleted:
            self._forget(id)
        self.documents += later.documents
        self.runs |= later.runs
        self.chunks += later.chunks
        self.entries += later.entries
        self.leaving_spool |= later.leaving_spool
        self.trims |= later.trims
        self.deleted += later.deleted
        self.last += later.last
        self.size += later.size
        return self

    def _forget(self, id: str) -> None:
        self.runs.pop(id, None)
        self.chunks = [row for row in self.chunks if row[0] != id]

    def delete_run(self, id: str) -> None:
        self._forget(id)
        self.deleted.append((id,))
        self.leaving_spool.add(id)

    def steps(self, owner: str) -> list[Step]:
        """Records are encoded here, at once, because they go on changing."""
        if not (self.runs or self.documents or self.deleted or self.trims or self.chunks):
            return self.last
        new_outlines, rows = {}, []
        for record, state in self.runs.values():
            # Written with every run, because pruning may have removed it since the last.
            new_outlines[key := key_of(record.outline)] = record.outline
            facts = record.pack()
            self.size += len(facts)
            links = record.key and indexable(record.key), record.parent_id
            life = record.status.value, int(state), record.started, record.ended, owner, False
            rows.append((record.id, *key, *links, *life, stamped(facts)))
        steps = (
            ("delete run", self.deleted),
            ("delete chunks", self.deleted),
            ("put outline", [(*key, stamped(o.packed)) for key, o in sorted(new_outlines.items())]),
            ("put run", rows),
            ("put chunk", self.chunks),
            ("trim", [(*feed, end) for feed, end in self.trims.items()]),
        )
        return [*self.documents, *(step for step in steps if step[1]), *self.last]
