"""What the settings do, for those that no test of a feature sets."""

import contextlib
import sqlite3

import pytest
import trio

import yukta
from tests.helpers import chain, node, open_approvals, results, session, start
from tests.http.servers import serving
from yukta.journal import Feed

WAIT = node("ask", "WAIT_FOR_SIGNAL", signal="go")


@pytest.fixture
def store(each_store):
    return each_store


def counting():
    def count(total, ctx):
        ctx.log("counting")
        yield from range(total)

    flow = yukta.Workflow("flow")
    flow.input.then(yukta.node(pure=True)(count)).output(id="out")
    return flow


async def finished(engine, total=2):
    run = await start(engine, counting(), total)
    await run.wait()
    return run.id


async def kept(engine, id):
    """Which parts of a finished run can still be read."""
    run = await engine.execution(id)
    assert await run.wait() == "SUCCESS"
    parts = {"log"} if "counting" in [each.text for each in await run.logs()] else set()
    with contextlib.suppress(yukta.YuktaError):
        assert await run.results() == [0, 1]
        parts.add("results")
    return parts


@pytest.mark.parametrize(
    ("settings", "statuses"),
    [
        ({"yukta.execution.max-concurrent-per-workflow": 1}, "RUNNING QUEUED RUNNING RUNNING"),
        ({"yukta.execution.max-concurrent-per-session": 2}, "RUNNING RUNNING QUEUED RUNNING"),
    ],
)
async def test_caps_for_each_workflow_and_session(engine, statuses):
    flows = chain(WAIT, id="a"), chain(WAIT, id="b")
    one, two = [await engine.load(session(*flows, id=id)) for id in ("one", "two")]
    runs = [await one.start(id) for id in "aab"] + [await two.start("a")]
    assert [(await run.progress()).status for run in runs] == statuses.split()


async def test_by_default_a_run_keeps_all_its_parts(autojump_clock, engine):
    id = await finished(engine)
    await trio.sleep(20 * 86400)
    assert await kept(engine, id) == {"log", "results"}


MINUTES = "yukta.logs.store.retention.default-period-minutes"


@pytest.mark.parametrize(
    ("settings", "seconds", "left"),
    [
        ({"yukta.results.retention": "1h"}, 3600, "log"),
        ({MINUTES: 30}, 1800, "results"),
        ({MINUTES: 0}, 60, "results"),
        ({MINUTES: 5000}, 86400, "results"),
    ],
)
async def test_a_part_of_a_run_goes_at_its_age(autojump_clock, engine, seconds, left):
    id = await finished(engine)
    await trio.sleep(0.9 * seconds)
    assert await kept(engine, id) == {"log", "results"}
    await trio.sleep(0.3 * seconds)
    assert await kept(engine, id) == {left}


@pytest.mark.parametrize("settings", [{"yukta.results.max-executions": 2}])
async def test_only_the_newest_runs_keep_their_results(autojump_clock, engine):
    ids = [await finished(engine) for _ in range(3)]
    await trio.sleep(5)
    assert ["results" in await kept(engine, id) for id in ids] == [False, True, True]


@pytest.mark.parametrize("settings", [{"yukta.restart.retained-executions": 1}])
async def test_only_the_newest_runs_restart_from_a_node(autojump_clock, engine):
    ids = [await finished(engine) for _ in range(2)]
    await trio.sleep(5)
    old, new = [await engine.execution(id) for id in ids]
    with pytest.raises(yukta.NotFound, match="retained-executions"):
        await old.restart("out")
    assert await (await new.restart("out")).results() == [0, 1]
    assert await (await old.restart()).results() == await old.results() == [0, 1]


@pytest.mark.parametrize(
    "settings",
    [
        {"yukta.results.retention": "1m", MINUTES: 1},
        {"yukta.results.max-executions": 0, "yukta.restart.retained-executions": 0},
    ],
)
async def test_an_unfinished_run_loses_nothing(autojump_clock, engine):
    def work(number, ctx):
        ctx.log("working")
        return number

    flow = yukta.Workflow("flow")
    worked = flow.input.then(yukta.node(pure=True)(work))
    worked.output(id="early")
    worked.approval("go").output(id="late")
    run = await start(engine, flow, 7)
    await trio.sleep(200)
    assert await run.results(partial=True) == [7]
    assert "working" in [each.text for each in await run.logs()]


@pytest.mark.parametrize("settings", [{"yukta.restart.messages-per-node": 3}])
async def test_the_cap_on_kept_messages_holds_in_memory_only(engine):
    fits, over = [await engine.execution(await finished(engine, total)) for total in (3, 4)]
    assert await (await fits.restart("out")).results() == [0, 1, 2]
    if engine.durable:
        assert await (await over.restart("out")).results() == [0, 1, 2, 3]
    else:
        with pytest.raises(yukta.Invalid, match="not all kept"):
            await over.restart("out")


async def test_a_compacted_journal_is_shorter_and_resumes_the_same(database):
    async def entries_after_ten_answers(settings):
        flow = chain(node("split", "SPLITTER", itemsPath="payload.items"), WAIT)
        settings |= {"yukta.execution-log.fsync": False}
        async with yukta.open_engine(database, settings=settings) as engine:
            run = await start(engine, flow, {"items": list(range(11))})
            for _ in range(10):
                await (await open_approvals(engine))[0].answer("approve")
        async with yukta.open_engine(database) as engine:
            with contextlib.closing(sqlite3.connect(database)) as db:
                [(count,)] = db.execute(
                    "SELECT count(*) FROM chunks WHERE feed = ?", [Feed.JOURNAL]
                )
            await (await open_approvals(engine))[0].answer("approve")
            assert await (await engine.execution(run.id)).results() == list(range(11))
        return count

    compacted = await entries_after_ten_answers({"yukta.execution-log.compact-after": 3})
    assert compacted <= 3 < await entries_after_ten_answers({})


HISTORY = "yukta.streaming.status-history-"


@pytest.mark.parametrize(
    ("settings", "of_old", "of_new"),
    [
        ({}, None, None),
        ({HISTORY + "max-per-run": 3}, 3, 3),
        ({HISTORY + "max-executions": 1}, 1, None),
        ({HISTORY + "ttl-minutes": 5}, 1, None),
    ],
)
async def test_how_much_history_a_late_reader_of_the_status_gets(
    autojump_clock, engine, of_old, of_new
):
    old = await finished(engine)
    await trio.sleep(200)
    new = await finished(engine)
    await trio.sleep(200)
    for id, shown in [(old, of_old), (new, of_new)]:
        run = await engine.execution(id)
        whole = await run.snapshots(start=0)
        assert len(whole) > 3
        assert await run.snapshots() == whole[-(shown or len(whole)) :]


async def test_a_workflow_reads_only_the_variables_that_are_allowed(monkeypatch):
    async def read(name):
        flow = chain()
        flow["nodes"][0] = node("in", "CONSTANT_SOURCE", variables={"value": f"${{{name}}}"})
        return (await results(engine, flow))[0]["value"]

    monkeypatch.setenv("YUKTA_VARIABLES_ALLOWED", "region,SHOP")
    for name in ("SHOP", "YUKTA_VAR_TIER", "OTHER"):
        monkeypatch.setenv(name, name.lower())
    settings = yukta.Settings.load(["-Dregion=north", "-Dzone=a", "-Dyukta.var.size=9"])
    async with yukta.open_engine(":memory:", settings=settings) as engine:
        names = ["sys.region", "sys.yukta.var.size", "env.SHOP", "env.YUKTA_VAR_TIER"]
        assert [await read(name) for name in names] == ["north", "9", "shop", "yukta_var_tier"]
        for name in ("sys.zone", "env.OTHER"):
            with pytest.raises(yukta.YuktaError, match=r"yukta\.variables\.allowed"):
                await read(name)


@pytest.mark.parametrize("store", [":memory:"])
@pytest.mark.parametrize(
    ("settings", "limit"), [({}, 1 << 20), ({"spring.codec.max-in-memory-size": "2KB"}, 2048)]
)
async def test_the_largest_request_body(engine, limit):
    await engine.load(session(chain()))
    body, headers = (
        b'{"sessionId": "test", "workflowId": "flow"}',
        {"Content-Type": "application/json"},
    )
    async with serving(engine, headers=headers) as api:
        for size, status in [(limit, 202), (limit + 1, 413)]:
            reply = await api.post("/api/workflow/start", content=body.ljust(size))
            assert reply.status_code == status
