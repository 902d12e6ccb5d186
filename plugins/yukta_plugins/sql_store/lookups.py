"""The reads by key, compiled once like the writes. A comment gives each one's parameters."""

import sqlalchemy as sa

from yukta_plugins.sql_store.schema import State, chunks, outlines, runs
from yukta_plugins.sql_store.writes import compiled

CHUNK_COLUMNS = (
    chunks.c.end - chunks.c["count"],
    chunks.c["count"],
    chunks.c.node,
    chunks.c.time,
    chunks.c.data,
)
RUN_COLUMNS = (*(runs.c[column.name] for column in outlines.primary_key), runs.c.facts)


def _by(*columns: sa.Column[object]) -> list[sa.ColumnElement[bool]]:
    return [column == sa.bindparam(column.name) for column in columns]


# run, feed, position, limit, offset
CHUNKS = compiled(
    sa.select(*CHUNK_COLUMNS)
    .where(*_by(chunks.c.run_id, chunks.c.feed), chunks.c.end > sa.bindparam("position"))
    .order_by(chunks.c.end)
    .limit(sa.bindparam("limit"))
    .offset(sa.bindparam("offset"))
)
# run
RUN = compiled(
    sa.select(*RUN_COLUMNS).where(
        *_by(runs.c.id), runs.c.state != sa.literal_column(str(State.PRUNED.value))
    )
)
# session, workflow, hash
OUTLINE = compiled(sa.select(outlines.c.data).where(*_by(*outlines.primary_key)))
# session, workflow, key
KEY = compiled(sa.select(runs.c.id).where(*_by(runs.c.session_id, runs.c.workflow_id, runs.c.key)))
