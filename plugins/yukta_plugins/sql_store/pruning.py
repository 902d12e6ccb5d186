"""One small step of removing old runs."""

import sqlalchemy as sa

from yukta_plugins.sql_store.schema import State, audit, chunks, outlines, runs

_RUNS_A_STEP, _CHUNKS_A_STEP = 100, 1000

Place = tuple[float, str]  # when a run ended, and its id


def prune_step(connection: sa.Connection, ended_before: float | None, keep: int | None) -> bool:
    """Returns whether it found anything to do."""
    hidden = sa.select(runs.c.id).where(runs.c.state == State.PRUNED).limit(_RUNS_A_STEP)
    if not (ids := list(connection.scalars(hidden))):
        if not (ids := [id for _, id in _expired(connection, ended_before, keep)]):
            return False
        connection.execute(
            runs.update().where(runs.c.id.in_(ids)).values(state=State.PRUNED, key=None)
        )
    some = sa.select(*chunks.primary_key).where(chunks.c.run_id.in_(ids)).limit(_CHUNKS_A_STEP)
    removed = connection.execute(chunks.delete().where(sa.tuple_(*chunks.primary_key).in_(some)))
    if removed.rowcount < _CHUNKS_A_STEP:
        graph = [runs.c[column.name] for column in outlines.primary_key]
        graphs = connection.execute(sa.select(*graph).where(runs.c.id.in_(ids)).distinct()).all()
        connection.execute(audit.delete().where(audit.c.run_id.in_(ids)))
        connection.execute(runs.delete().where(runs.c.id.in_(ids)))
        for key in graphs:
            in_use = sa.exists().where(sa.tuple_(*graph) == tuple(key))
            this = sa.tuple_(*outlines.primary_key) == tuple(key)
            connection.execute(outlines.delete().where(this, ~in_use))
    return True


def expire_step(
    connection: sa.Connection, feed: int, ended_before: float | None, keep: int | None, since: Place
) -> Place | None:
    """Remove one feed of the next expired runs after *since*. Returns the last one's place."""
    later = sa.tuple_(runs.c.ended, runs.c.id) > since
    if not (places := _expired(connection, ended_before, keep, later)):
        return None
    ids = [id for _, id in places]
    connection.execute(chunks.delete().where(chunks.c.run_id.in_(ids), chunks.c.feed == feed))
    return places[-1]


def _expired(
    connection: sa.Connection,
    ended_before: float | None,
    keep: int | None,
    *conditions: sa.ColumnElement[bool],
) -> list[Place]:
    """The oldest first."""
    over, place = runs.c.state == State.OVER, (runs.c.ended, runs.c.id)
    bounds: list[Place] = [] if ended_before is None else [(ended_before, "")]
    if keep is not None:
        newest_first = sa.select(*place).where(over).order_by(*(each.desc() for each in place))
        bounds += map(tuple, connection.execute(newest_first.offset(keep).limit(1)))
    if not bounds:
        return []
    parent = runs.alias()
    awaited = sa.exists().where(parent.c.id == runs.c.parent_id, parent.c.state == State.OPEN)
    expired = sa.select(*place).where(over, sa.tuple_(*place) <= max(bounds), ~awaited, *conditions)
    return list(map(tuple, connection.execute(expired.order_by(*place).limit(_RUNS_A_STEP))))
