"""The frequent statements, compiled once for each dialect.

They run on the driver's own cursor: SQLAlchemy's work for each would cost as much as the fsync.
Parameters are positional, in the order in which they appear. An insert takes a whole row.
"""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from yukta_plugins.sql_store.schema import (
    State,
    audit,
    chunks,
    documents,
    engines,
    letters,
    locks,
    outlines,
    runs,
    spool,
)

Statements = dict[str, str]

CHUNK_COLUMNS = (
    chunks.c.end - chunks.c["count"],
    chunks.c["count"],
    chunks.c.node,
    chunks.c.time,
    chunks.c.data,
)
RUN_COLUMNS = (*(runs.c[column.name] for column in outlines.primary_key), runs.c.facts)


def _at(table: sa.Table, *names: str) -> list[sa.ColumnElement[bool]]:
    return [table.c[name] == sa.bindparam(f"at_{name}") for name in names]


def _delete(table: sa.Table, *names: str) -> sa.Delete:
    return table.delete().where(*_at(table, *names))


def _state(state: State) -> sa.ColumnElement[int]:
    return sa.literal_column(str(state.value))


def _reads(now: sa.ColumnElement[float]) -> dict[str, sa.ClauseElement]:
    later = chunks.c.end > sa.bindparam("position")
    page = sa.select(*CHUNK_COLUMNS).where(*_at(chunks, "run_id", "feed"), later)
    owner = sa.select(runs.c.owner).where(*_at(runs, "id"), runs.c.state == _state(State.OPEN))
    member = engines.c.id, engines.c.name, engines.c.leads, engines.c.lease_until < now
    return {
        "chunks": page.order_by(chunks.c.end)
        .limit(sa.bindparam("limit"))
        .offset(sa.bindparam("offset")),
        "run": sa.select(runs.c.state, *RUN_COLUMNS).where(
            *_at(runs, "id"), runs.c.state != _state(State.PRUNED)
        ),
        "owner": owner,
        "spool": sa.select(spool.c.data)
        .where(spool.c.engine_id == owner.scalar_subquery())
        .order_by(spool.c.number),
        "outline": sa.select(outlines.c.data).where(
            *_at(outlines, "session_id", "workflow_id", "hash")
        ),
        "key": sa.select(runs.c.id).where(*_at(runs, "session_id", "workflow_id", "key")),
        "document": sa.select(documents.c.data).where(*_at(documents, "session_id", "kind", "key")),
        "enrolled": sa.select(engines.c.commits).where(*_at(engines, "id")),
        "roll": sa.select(*member),
        "letters": sa.select(letters).where(*_at(letters, "recipient")).order_by(letters.c.id),
    }


def compile_for(
    dialect: sa.Dialect, insert: Callable[[sa.Table], Any], now: sa.ColumnElement[float]
) -> Statements:
    def upsert(table: sa.Table, *changing: str) -> Any:
        # A commit that reported failure may still have reached the disk, and is tried again.
        statement = insert(table)
        if not changing:
            return statement.on_conflict_do_nothing()
        updates = {name: statement.excluded[name] for name in changing}
        return statement.on_conflict_do_update(index_elements=table.primary_key, set_=updates)

    def change(table: sa.Table, **values: Any) -> sa.Update:
        return table.update().where(*_at(table, "id")).values(values)

    entry: dict[str, Any] = {name: sa.bindparam(name) for name in ("run_id", "data")}
    # From its holder's row, so that an engine which has been struck off can leave no lock behind.
    wanted = sa.select(
        *(sa.bindparam(name, type_=sa.Text) for name in ("name", "token")), engines.c.id
    )
    wanted = wanted.where(*_at(engines, "id")).with_for_update(read=True, key_share=True)
    spooled = sa.select(
        engines.c.id,
        sa.bindparam("number", type_=sa.BigInteger),
        sa.bindparam("data", type_=sa.LargeBinary),
    ).where(*_at(engines, "id"))
    writes = {
        "put document": upsert(documents, "data"),
        "delete document": _delete(documents, "session_id", "kind", "key"),
        "delete documents": _delete(documents, "session_id"),
        "add audit": audit.insert().inline().values(entry),
        "put outline": upsert(outlines),
        "put run": upsert(runs, "status", "state", "ended", "owner", "offered", "facts"),
        "release key": change(runs, key=sa.null()),
        "set owner": change(runs, owner=sa.bindparam("owner"), offered=sa.bindparam("offered")),
        "delete run": _delete(runs, "id"),
        "put chunk": upsert(chunks),
        "trim": _delete(chunks, "run_id", "feed").where(chunks.c.end <= sa.bindparam("up_to")),
        "delete chunks": _delete(chunks, "run_id"),
        "put in spool": insert(spool).from_select(list(spool.c), spooled).on_conflict_do_nothing(),
        "empty spool": _delete(spool, "engine_id"),
        "renew": change(engines, lease_until=now + sa.bindparam("lease")),
        "lock": insert(locks).from_select(list(locks.c), wanted).on_conflict_do_nothing(),
        "unlock": _delete(locks, "name", "token"),
        "post": upsert(letters),
        "discard": _delete(letters, "id"),
    }
    return {name: str(s.compile(dialect=dialect)) for name, s in (_reads(now) | writes).items()}
