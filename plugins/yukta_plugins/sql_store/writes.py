"""The queue of writes, and how it becomes one transaction.

The statements are compiled once and run on the driver's own cursor: SQLAlchemy's work for each
execution would cost as much as the fsync.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import dialect, insert

from yukta.journal import Outline, RunRecord
from yukta_plugins.sql_store.checksums import stamped
from yukta_plugins.sql_store.schema import State, audit, chunks, documents, outlines, runs

Row = tuple[Any, ...]
Statement = tuple[str, Sequence[Row]]
OutlineKey = tuple[str, str, str]


def compiled(statement: sa.ClauseElement) -> str:
    """Its parameters are positional, in the order in which they appear."""
    return str(statement.compile(dialect=dialect()))


def _delete(table: sa.Table, *columns: str) -> sa.Delete:
    return table.delete().where(*(table.c[name] == sa.bindparam(f"at_{name}") for name in columns))


def _upsert(table: sa.Table, *changing: str) -> str:
    # A commit that reported failure may still have reached the disk, and is tried again.
    statement = insert(table)
    if not changing:
        return compiled(statement.on_conflict_do_nothing())
    updates = {name: statement.excluded[name] for name in changing}
    return compiled(statement.on_conflict_do_update(list(table.primary_key), set_=updates))


PUT_DOCUMENT = _upsert(documents, "data")
DELETE_DOCUMENT = compiled(_delete(documents, "session_id", "kind", "key"))
DELETE_DOCUMENTS = compiled(_delete(documents, "session_id"))
ADD_AUDIT = compiled(
    audit.insert().values(run_id=sa.bindparam("run_id"), data=sa.bindparam("data"))
)
RELEASE_KEY = compiled(runs.update().where(runs.c.id == sa.bindparam("at")).values(key=sa.null()))
_PUT_OUTLINE, _PUT_CHUNK = _upsert(outlines), _upsert(chunks)
_PUT_RUN = _upsert(runs, "status", "state", "ended", "facts")
_TRIM = compiled(_delete(chunks, "run_id", "feed").where(chunks.c.end <= sa.bindparam("up_to")))
_DELETE_RUN, _DELETE_CHUNKS = compiled(_delete(runs, "id")), compiled(_delete(chunks, "run_id"))


def key_of(outline: Outline) -> OutlineKey:
    return outline.session_id, outline.workflow_id, outline.hash


class Writes:
    __slots__ = ("chunks", "deleted", "documents", "runs", "size", "trims")

    def __init__(self) -> None:
        self.documents: list[Statement] = []
        self.runs: dict[str, tuple[RunRecord, State]] = {}
        self.chunks: list[Row] = []
        self.trims: dict[tuple[str, int], int] = {}
        self.deleted: list[Row] = []
        self.size = 0

    def extend(self, later: "Writes") -> None:
        self.documents += later.documents
        self.runs |= later.runs
        self.chunks += later.chunks
        self.trims |= later.trims
        self.deleted += later.deleted
        self.size += later.size

    def delete_run(self, id: str) -> None:
        self.runs.pop(id, None)
        self.chunks = [row for row in self.chunks if row[0] != id]
        self.deleted.append((id,))

    def statements(self, owner: str) -> list[Statement]:
        """Records are encoded here, at once, because they go on changing."""
        if not (self.runs or self.documents or self.deleted or self.trims):
            return [(_PUT_CHUNK, self.chunks)] if self.chunks else []
        new_outlines, rows = {}, []
        for record, state in self.runs.values():
            # Written with every run, because pruning may have removed it since the last.
            new_outlines[key := key_of(record.outline)] = record.outline
            facts = record.pack()
            self.size += len(facts)
            times = record.started, record.ended
            life = record.status.value, int(state), *times, owner, None, 1
            rows.append((record.id, *key, record.key, record.parent_id, *life, stamped(facts)))
        steps = (
            (_DELETE_RUN, self.deleted),
            (_DELETE_CHUNKS, self.deleted),
            (_PUT_OUTLINE, [(*key, stamped(o.packed)) for key, o in new_outlines.items()]),
            (_PUT_RUN, rows),
            (_PUT_CHUNK, self.chunks),
            (_TRIM, [(*feed, end) for feed, end in self.trims.items()]),
        )
        return [*self.documents, *(step for step in steps if step[1])]
