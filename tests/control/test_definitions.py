"""Idempotent starts, versions, and deleting."""

import pytest
import trio

import yukta
from tests.helpers import chain, node, open_approvals, session
from tests.journal.cuts import QUICK


def adding(amount, id="add"):
    return chain(node(id, "MAPPER", mode="PROJECTION", mapping={"n": f"payload.n + {amount}"}))


async def test_one_key_starts_one_run(engine):
    shop, ids = await engine.load(session(adding(1), chain(id="other"))), set()

    async def start():
        ids.add((await shop.start("flow", {"n": 1, "m": 2}, key="order-7")).id)

    async with trio.open_nursery() as nursery:
        for _ in range(10):
            nursery.start_soon(start)
    [id] = ids
    assert await shop.run("flow", {"m": 2, "n": 1}, key="order-7") == {"n": 2}
    assert (await shop.find("flow", "order-7")).id == id
    with pytest.raises(yukta.Conflict, match=id):
        await shop.start("flow", {"n": True, "m": 2}, key="order-7")
    assert (await shop.start("other", key="order-7")).id != id
    assert len(await shop.history(status="success")) == 2
    with pytest.raises(yukta.Invalid):
        await shop.start("flow", key="")


async def test_a_save_that_changes_a_workflow_is_a_version(engine):
    for flow in (adding(1), adding(1), adding(2), adding(3, id="plus")):
        shop = await engine.load(session(flow))
    third, second, first = [version.id for version in await shop.versions("flow")]
    assert (await shop.diff("flow", first, second)).changed_nodes == ["add"]
    changes = await shop.diff("flow", second)
    assert (changes.added_nodes, changes.removed_edges) == (
        ["plus"],
        ["in -> add:default", "add -> out:default"],
    )
    assert await shop.run("flow", {"n": 0}, version=first) == {"n": 1}
    assert await shop.run("flow", {"n": 0, "yukta.version": second}) == {"n": 2}
    await shop.note("flow", first, " known good ")
    restored = await shop.rollback("flow", first)
    assert [v.id for v in await shop.versions("flow")] == [restored.id, third, second, first]
    assert (await shop.versions("flow"))[-1].note == "known good"
    assert await shop.run("flow", {"n": 0}) == {"n": 1}
    with pytest.raises(yukta.NotFound, match="Version nope"):
        await shop.start("flow", version="nope")
    for amount in range(25):
        await engine.load(session(adding(amount)))
    ids = [version.id for version in await shop.versions("flow")]
    assert (len(ids), ids) == (20, sorted(ids, reverse=True))


async def test_deleting_keeps_history_and_needs_force_for_unfinished_runs(engine):
    waiting = chain(node("ask", "WAIT_FOR_SIGNAL", signal="ok"))
    counting = chain(node("count", "KV_STORE", op="incr", key="n"), id="count")
    shop = await engine.load(session(waiting, counting))
    run = await shop.start("flow")
    await shop.run("count")
    await shop.schedule("flow", every=3600)
    await open_approvals(engine)
    with pytest.raises(yukta.Conflict, match=run.id):
        await shop.delete_workflow("flow")
    await shop.delete_workflow("flow", force=True)
    assert (await run.wait(), shop.workflow_ids, await shop.schedules()) == (
        "CANCELLED",
        ["count"],
        [],
    )
    await shop.delete()
    with pytest.raises(yukta.NotFound):
        await engine.session("test")
    assert len(await engine.executions()) == 2
    shop = await engine.load(session(counting))
    assert (len(await shop.versions("count")), (await shop.run("count"))["value"]) == (1, 1)


async def test_sessions_versions_and_keys_outlast_the_engine(database):
    async with yukta.open_engine(database, settings=QUICK) as engine:
        await (await engine.load(session(chain(), id="gone"))).delete()
        shop = await engine.load(session(adding(1)))
        await shop.note("flow", (await shop.versions("flow"))[0].id, "first")
        before = await shop.versions("flow"), (await shop.start("flow", {"n": 1}, key="k")).id
    async with yukta.open_engine(database, settings=QUICK) as engine:
        [shop] = await engine.sessions()
        assert (
            await shop.versions("flow"),
            (await shop.start("flow", {"n": 1}, key="k")).id,
        ) == before
        assert await shop.run("flow", {"n": 5}) == {"n": 6}
