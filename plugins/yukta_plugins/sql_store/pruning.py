"""One small step of removing old runs."""

import sqlalchemy as sa

from yukta_plugins.sql_store.schema import State, audit, chunks, outlines, runs

_RUNS_A_STEP, _CHUNKS_A_STEP = 100, 1000


def prune_step(connection: sa.Connection, ended_before: float | None, keep: int | None) -> bool:
    """Returns whether it found anything to do."""
    hidden = sa.select(runs.c.id).where(runs.c.state == State.PRUNED).limit(_RUNS_A_STEP)
    if not (ids := list(connection.scalars(hidden))):
        if not (ids := _expired(connection, ended_before, keep)):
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


def _expired(connection: sa.Connection, ended_before: float | None, keep: int | None) -> list[str]:
    over = runs.c.state == State.OVER
    bounds = [] if ended_before is None else [runs.c.ended < ended_before]
    if keep is not None:
        newest_first = sa.select(runs.c.ended, runs.c.id).where(over)
        newest_first = newest_first.order_by(runs.c.ended.desc(), runs.c.id.desc())
        if (first := connection.execute(newest_first.offset(keep).limit(1)).first()) is not None:
            bounds.append(sa.tuple_(runs.c.ended, runs.c.id) <= tuple(first))
    parent = runs.alias()
    awaited = sa.exists().where(parent.c.id == runs.c.parent_id, parent.c.state == State.OPEN)
    for bound in bounds:
        expired = sa.select(runs.c.id).where(over, bound, ~awaited).limit(_RUNS_A_STEP)
        if ids := list(connection.scalars(expired)):
            return ids
    return []
