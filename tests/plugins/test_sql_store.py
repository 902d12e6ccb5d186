import contextlib
import sqlite3
import stat

import pytest
import sqlalchemy as sa
import trio
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import yukta
from tests.helpers import chain, node, open_approvals, results, start
from yukta_plugins.sql_store.schema import REVISION, VERSION_TABLE, metadata


def sql(path, script):
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        return db.execute(script).fetchall()


def overwrite(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 200)


SPOILERS = {
    "not a Yukta store": [
        lambda path: path.write_text("name,price\n"),
        lambda path: (path.unlink(), sql(path, "CREATE TABLE runs (id)")),
    ],
    "is damaged": [
        lambda path: overwrite(path, 0),
        lambda path: overwrite(path, 3 * 4096),
        lambda path: path.write_bytes(path.read_bytes()[:9000]),
    ],
    "from a newer Yukta": [lambda path: sql(path, "UPDATE yukta_format SET version_num = '99'")],
}


@pytest.mark.parametrize(("fault", "spoil"), [(k, s) for k, some in SPOILERS.items() for s in some])
async def test_a_file_that_is_no_sound_store_is_refused_and_left_untouched(database, fault, spoil):
    spoil(database)
    before = database.read_bytes()
    with pytest.raises(yukta.Invalid, match=fault):
        async with yukta.open_engine(database):
            pass
    assert database.read_bytes() == before


@pytest.mark.parametrize("location", ["", "redis://localhost/0", "."])
async def test_an_unusable_location_is_refused(location):
    with pytest.raises(yukta.Invalid):
        async with yukta.open_engine(location):
            pass


async def test_a_new_store_is_private_and_matches_the_schema(tmp_path):
    path = tmp_path / "new folder" / "é 100% ?.db"
    for _ in range(2):
        async with yukta.open_engine(path) as engine:
            assert await results(engine, chain(), 1) == [1]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert sql(path, "PRAGMA journal_mode") == [("wal",)]
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), poolclass=sa.NullPool)
    with engine.connect() as connection:
        migrated = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert migrated.get_current_revision() == REVISION
        assert compare_metadata(migrated, metadata) == []


async def test_retention_removes_every_row_of_an_old_run_but_no_unfinished_one(
    database, autojump_clock
):
    def chatty(count, ctx):
        for number in range(count):
            ctx.log(number)
        return count

    flow = yukta.Workflow("old")
    flow.input.then(yukta.node(pure=True)(chatty)).output()
    waiting = chain(node("ask", "WAIT_FOR_SIGNAL", signal="ok", timeoutSeconds=None))
    async with yukta.open_engine(database) as engine:
        parked, old = await start(engine, waiting), await start(engine, flow, 2500)
        await old.stop()
        await trio.sleep(29 * 86400)
        assert await (await engine.execution(old.id)).result() == 2500
        await trio.sleep(2 * 86400)
        with pytest.raises(yukta.NotFound):
            await engine.execution(old.id)
        await open_approvals(engine)
    assert sql(database, "SELECT id FROM runs UNION SELECT run_id FROM chunks") == [(parked.id,)]
    assert sql(database, "SELECT * FROM audit") == []
    assert sql(database, "SELECT workflow_id FROM outlines") == [("flow",)]


@pytest.mark.parametrize(
    ("settings", "kept"),
    [({"yukta.execution-log.retained-runs": 2}, 2), ({"yukta.execution-log.retention": "0"}, 5)],
)
async def test_a_count_cap_applies_only_when_set(database, autojump_clock, settings, kept):
    async with yukta.open_engine(database, settings=settings) as engine:
        ids = [(await start(engine, chain())).id for _ in range(5)]
        await trio.sleep(5 if kept == 2 else 99 * 86400)
        assert [run.execution_id for run in await engine.executions()] == ids[::-1][:kept]


async def test_a_changed_digit_is_found_and_no_run_is_touched(database):
    async with yukta.open_engine(database) as engine:
        await start(engine, chain(node("ask", "WAIT_FOR_SIGNAL", signal="ok")), {"amount": 987650})
    database.write_bytes(database.read_bytes().replace(b"987650", b"187650"))
    stored = (
        "SELECT id, state, facts FROM runs",
        "SELECT * FROM chunks",
        "SELECT * FROM documents",
    )
    damaged = [sql(database, each) for each in stored]
    with pytest.raises(yukta.Invalid, match="is damaged"):
        async with yukta.open_engine(database):
            pass
    assert [sql(database, each) for each in stored] == damaged
