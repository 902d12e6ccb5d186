"""Large messages fill an inbox sooner, and are stored in pieces that a database takes."""

import contextlib
import sqlite3

import pytest
import trio

import yukta
from tests.helpers import open_approvals, start
from tests.journal.cuts import QUICK

MIB = 1 << 20


@pytest.mark.parametrize("is_pure", [False, True])
async def test_large_messages_hold_their_source_back_sooner(engine, autojump_clock, is_pure):
    made = []

    async def documents(_):
        while len(made) < 200:
            made.append(None)
            yield "x" * 2 * MIB

    flow = yukta.Workflow("flow")
    flow.input.then(documents).then(yukta.node(pure=is_pure)(len)).output()
    run = await (await engine.define("test", flow)).start(flow, {}, paused=True)
    await run.node("len").pause()
    await run.resume()
    await trio.sleep(60)
    assert 32 <= len(made) < 100
    await run.stop("CANCEL")


async def test_more_open_work_than_fits_one_row_outlasts_the_engine(database):
    async def documents(count):
        for number in range(count):
            yield str(number) * 6 * MIB

    flow = yukta.Workflow("flow")
    slow = flow.input.then(documents).approval("first")
    slow.then(yukta.node(pure=True)(lambda text: [text[-1], len(text)])).output()
    settings = QUICK | {"yukta.execution-log.compact-after": 1}
    async with yukta.open_engine(database, settings=settings) as engine:
        run = await start(engine, flow, 3)
        while (await run.progress()).nodes["first"].received < 3:
            await trio.sleep(0.01)
    with contextlib.closing(sqlite3.connect(database)) as stored:
        [[largest]] = stored.execute("SELECT max(length(data)) FROM chunks")
    assert largest // MIB == 16
    async with yukta.open_engine(database, settings=settings) as engine:
        await engine.define("test", flow)
        for _ in range(3):
            await (await open_approvals(engine))[0].answer("approve")
        results = await (await engine.execution(run.id)).results()
    assert results == [[digit, 6 * MIB] for digit in "012"]
