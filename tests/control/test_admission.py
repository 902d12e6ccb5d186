import pytest
import trio

import yukta
from tests.helpers import chain, node, open_approvals, session, statuses
from tests.journal.cuts import QUICK

MAX = "yukta.execution.max-concurrent"


def job(order, id="flow"):
    async def work(payload):
        order.append(payload)
        await trio.sleep(10)
        return payload

    flow = yukta.Workflow(id)
    flow.input.then(work).output()
    return flow


async def states(*runs):
    return [str((await run.progress()).status) for run in runs]


@pytest.mark.parametrize("settings", [{MAX: 1}])
async def test_the_queue_goes_by_priority_and_then_by_age(engine, autojump_clock):
    shop = await engine.define("test", job(order := []))
    first, old, moved = [await shop.start("flow", name) for name in ("first", "old", "moved")]
    await shop.start("flow", "high", priority=5)
    await shop.start("flow", by_payload := {"yukta.priority": 9})
    await moved.set_priority(5)
    assert await states(first, old) == ["RUNNING", "QUEUED"]
    assert set((await statuses(old)).values()) == {"PENDING"}
    assert len(await shop.history(status="QUEUED")) == 4
    with pytest.raises(yukta.Invalid, match="not queued"):
        await first.set_priority(1)
    await old.wait()
    assert order == ["first", by_payload, "high", "moved", "old"]
    assert trio.current_time() == pytest.approx(50)


@pytest.mark.parametrize("settings", [{MAX: 2}])
async def test_a_free_slot_goes_to_the_session_with_the_fewest_running(engine, autojump_clock):
    order = []
    busy, quiet = [await engine.define(id, job(order)) for id in ("busy", "quiet")]
    for number in range(4):
        await busy.start("flow", number)
        await trio.sleep(1)
    await (await quiet.start("flow", "quiet")).wait()
    assert order[:3] == [0, 1, "quiet"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({f"{MAX}-per-workflow": 1}, ["RUNNING", "QUEUED", "RUNNING", "RUNNING"]),
        ({f"{MAX}-per-session": 2}, ["RUNNING", "RUNNING", "QUEUED", "RUNNING"]),
    ],
)
async def test_caps_for_workflows_and_sessions(engine, autojump_clock, expected):
    one, two = [await engine.define(id, job([], "a"), job([], "b")) for id in ("one", "two")]
    runs = [await s.start(id) for s, id in [(one, "a"), (one, "a"), (one, "b"), (two, "a")]]
    assert await states(*runs) == expected
    assert [await run.wait() for run in runs] == ["SUCCESS"] * 4


@pytest.mark.parametrize(
    ("settings", "accepted", "reason"),
    [
        ({MAX: 1, "yukta.execution.on-limit": "REJECT"}, 1, "limit"),
        ({MAX: 1, "yukta.execution.queue-capacity": 2}, 3, "queue_full"),
        ({MAX: 1, "yukta.execution.queue-capacity-per-workflow": 1}, 2, "workflow_queue_full"),
    ],
)
async def test_a_refused_start_leaves_nothing_behind(engine, autojump_clock, accepted, reason):
    shop = await engine.define("test", job([]))
    runs = [await shop.start("flow") for _ in range(accepted)]
    with pytest.raises(yukta.OverLimit) as refused:
        await shop.start("flow", key="k")
    assert (refused.value.reason, len(await shop.history())) == (reason, accepted)
    await runs[-1].wait()
    assert await shop.run("flow", 1, key="k") == 1


@pytest.mark.parametrize("settings", [{MAX: 1, "yukta.execution.queue-timeout": "4s"}])
async def test_a_queued_run_times_out_or_stops_without_running(engine, autojump_clock):
    shop = await engine.define("test", job(order := []))
    running, late, stopped = [await shop.start("flow", number) for number in range(3)]
    await stopped.stop()
    assert [await run.wait() for run in (late, stopped)] == ["TIMED_OUT", "STOPPED"]
    assert trio.current_time() == pytest.approx(4)
    await running.wait()
    limits = await engine.limits()
    assert (order, limits.running, limits.queued) == ([0], 0, 0)


@pytest.mark.parametrize("settings", [{MAX: 1}])
async def test_three_nested_workflows_finish_under_a_limit_of_1(engine):
    calls = [chain(node("call", "SUB_WORKFLOW", workflowId=b), id=a) for a, b in ["ab", "bc"]]
    shop = await engine.load(session(*calls, chain(id="c")))
    runs = [await shop.start("a") for _ in range(2)]
    assert [await run.wait() for run in runs] == ["SUCCESS"] * 2


async def test_limits_change_live(engine, autojump_clock):
    shop = await engine.define("test", job([]))
    runs = [await shop.start("flow") for _ in range(2)]
    await engine.set_limits(max_concurrent=1)
    runs += [await shop.start("flow") for _ in range(3)]
    assert await states(*runs) == ["RUNNING"] * 2 + ["QUEUED"] * 3
    await engine.set_limits(max_concurrent=4, by="ops")
    await trio.sleep(1)
    assert await states(*runs) == ["RUNNING"] * 4 + ["QUEUED"]
    with pytest.raises(yukta.Invalid):
        await engine.set_limits(max_concurrent=-1)
    assert [(e.applied, e.actor) for e in await engine.audit("scheduler")][:2] == [
        (False, None),
        (True, "ops"),
    ]
    assert await shop.stop_all("flow", "CANCEL") == [run.id for run in runs]
    assert set((await statuses(runs[-1])).values()) == {"CANCELLED"}


@pytest.mark.parametrize("settings", [{MAX: 1}])
async def test_a_restart_waits_for_a_slot(engine, autojump_clock):
    shop = await engine.define("test", job(order := []))
    await (old := await shop.start("flow", "old")).wait()
    await shop.start("flow", "other")
    new = await old.restart("work")
    assert await states(new) == ["QUEUED"]
    assert (await new.result(), order, trio.current_time()) == ("old", ["old", "other", "old"], 30)


async def test_limits_and_the_queue_survive_a_restart(database):
    waiting = chain(node("ask", "WAIT_FOR_SIGNAL", signal="ok"))
    async with yukta.open_engine(database, settings=QUICK) as engine:
        await engine.set_limits(max_concurrent=1)
        shop = await engine.load(session(waiting))
        runs = [await shop.start("flow", name) for name in "abcd"]
        await runs[3].set_priority(1)
    async with yukta.open_engine(database, settings=QUICK | {MAX: 9}) as engine:
        await (await engine.session("test")).start("flow", "e")
        order = []
        for _ in range(5):
            [approval] = await open_approvals(engine)
            order.append(approval.payload)
            await approval.answer("approve")
        assert order == list("adbce")


async def test_a_held_run_keeps_its_slot(database):
    async def passing(payload):
        return payload

    flow = yukta.Workflow("flow")
    flow.input.then(passing).approval("go").output()
    async with yukta.open_engine(database, settings=QUICK | {MAX: 5}) as engine:
        await engine.set_limits(max_per_session=5)  # which leaves the other caps to the settings
        await (await engine.define("a", flow)).start("flow")
    async with yukta.open_engine(database, settings=QUICK | {MAX: 1}) as engine:
        await (await engine.define("b", flow)).start("flow")
        await engine.define("a", flow)
        limits = await engine.limits()
        assert (limits.max_per_session, limits.running, limits.queued) == (5, 1, 1)


@pytest.mark.parametrize("settings", [{"yukta.execution.queue-capacity": 2}])
async def test_a_start_that_fits_is_not_refused_for_the_queue_of_others(engine, autojump_clock):
    await engine.set_limits(max_per_workflow=1)
    shop = await engine.define("test", job([], "busy"), job([], "idle"))
    runs = [await shop.start(id) for id in ("busy", "busy", "busy", "idle")]
    assert await states(*runs) == ["RUNNING", "QUEUED", "QUEUED", "RUNNING"]
