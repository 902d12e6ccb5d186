"""Engines that share a store behave as one, whichever of them is asked."""

import contextlib
import functools
import itertools
import sqlite3
from collections import Counter

import pytest
import trio

import yukta
from tests.helpers import chain, node, session
from tests.http.servers import serving
from tests.http.websockets import connect
from yukta.plugin import Supervisor
from yukta_plugins.waiting import SubWorkflow


@pytest.fixture(autouse=True)
async def patience():
    with trio.fail_after(60):
        yield


def asking(then=str, id="flow"):
    flow = yukta.Workflow(id)
    flow.input.approval("ok").then(then, id="work").output(id="out")
    return flow


async def at_once(*calls):
    results = [None] * len(calls)

    async def call(place):
        try:
            results[place] = await calls[place]()
        except yukta.YuktaError as error:
            results[place] = error

    async with trio.open_nursery() as nursery:
        for place in range(len(calls)):
            nursery.start_soon(call, place)
    return results


async def test_a_run_is_read_streamed_and_steered_from_another_engine(pair):
    async def count(up_to, ctx):
        for number in range(up_to):
            ctx.log(f"at {number}")
            yield number

    here, there = pair
    flow = asking(count)
    own = await (await here.define("shop", flow)).start(flow, 3)
    run = await there.execution(own.id)
    approval = await run.next_approval()
    assert await there.approvals() == await here.approvals() == [approval]
    assert await there.approvals(after=(approval.since, approval.id), limit=1) == []
    assert await there.count_approvals() == await here.count_approvals() == 1
    assert (approval.payload, approval.name) == (3, "ok")
    assert await (await there.session("shop")).approval(approval.id) == approval
    await run.node("out").breakpoint("payload", 1, by="ops")
    with there.events(types=[yukta.events.BreakpointHit]) as hits:
        await approval.answer("approve")
        assert (await anext(hits)).payload == 1
    stream, snapshots = run.stream(), run.snapshots()
    assert await anext(stream) == 0
    assert (await run.progress()).nodes["out"].held.payload == 1
    assert await run.results(partial=True) == [0] and await run.last_results() == {"out": 0}
    seen = await snapshots
    await run.node("out").resume()
    assert [each async for each in stream] == [1, 2]
    seen += [each async for each in snapshots]
    assert [each.sequence for each in seen] == [each.sequence for each in await own.snapshots()]
    assert [line.text async for line in run.logs("work")] == ["at 0", "at 1", "at 2"]
    assert await run.result_events() == await own.result_events()
    assert await run.progress() == await own.progress()
    assert [each.actor for each in await there.audit(run)] == [None, None, "ops"]


async def test_of_answers_in_both_engines_one_wins_and_the_owners_guard_reviews(opened):
    class Guard(Supervisor):
        id = "guard"

        async def review(self, command):
            return "not you" if command.actor == "intruder" else None

        @yukta.hookimpl
        def yukta_supervisors(self):
            return [self]

    async with opened(plugins=[Guard()]) as here, opened() as there:
        run = await (await here.define("shop", asking())).start("flow", 7)
        await run.next_approval()
        [near], [far] = await here.approvals(), await there.approvals()
        with pytest.raises(yukta.Vetoed, match="not you"):
            await far.answer("approve", by="intruder")
        outcomes = await at_once(*(lambda a=a: a.answer("approve") for a in (far, far, near)))
        assert Counter(map(type, outcomes)) == {type(None): 1, yukta.Conflict: 2}
        assert await run.result() == "7"


async def test_a_key_starts_one_run_and_a_counter_loses_no_step(pair):
    await pair[0].load(session(chain(node("count", "KV_STORE", op="incr", key="n"))))
    shops = [await engine.session("test") for engine in pair]
    starts = (lambda s=s, n=n: s.run("flow", key=f"k{n}") for n in range(15) for s in shops * 2)
    counts = [each["value"] for each in await at_once(*starts)]
    assert sorted(counts) == sorted([*range(1, 16)] * 4)
    assert len(await shops[1].history()) == 15


async def test_a_failed_run_is_retried_once(pair):
    flow = yukta.Workflow("flow")
    flow.input.then(lambda n: 1 / n, id="work").output()
    shops = [await engine.define("shop", flow) for engine in pair]
    run = await shops[0].start(flow, 0)
    await run.wait()
    handles = [await engine.execution(run.id) for engine in pair]
    outcomes = await at_once(*(each.node("work").retry for each in handles))
    assert Counter(map(type, outcomes)) == {yukta.Execution: 1, yukta.Conflict: 1}


async def test_each_tick_starts_one_run(pair):
    ticks = []

    async def note(_, ctx):
        ticks.append(ctx.scheduled_at)

    flow = yukta.Workflow("flow")
    flow.input.then(note).output()
    shops = [await engine.define("shop", flow) for engine in pair]
    for shop in shops:
        await shop.schedule(flow, every=0.03, overlap="allow", missed="all")
    while len(ticks) < 12:
        await trio.sleep(0.01)
    await shops[1].unschedule("flow")
    assert await shops[0].schedules() == []
    for each in await shops[0].history():
        await (await pair[0].execution(each.execution_id)).wait()
    ticks.sort()
    gaps = {round((b - a).total_seconds(), 3) for a, b in itertools.pairwise(ticks)}
    assert gaps == {0.03}


async def test_definitions_and_limits_are_shared_and_no_change_is_lost(pair):
    flows = [asking(id=f"flow{n}") for n in range(6)]
    await at_once(*(lambda n=n: pair[n % 2].define("shop", flows[n]) for n in range(6)))
    shops = [await engine.session("shop") for engine in pair]
    assert [sorted(shop.workflow_ids) for shop in shops] == [[flow.id for flow in flows]] * 2
    await pair[0].set_limits(max_concurrent=5)
    assert (await pair[1].set_limits(max_per_session=3)).max_concurrent == 5
    assert (await pair[0].limits()).max_per_session == 3
    runs = [await shops[0].start("flow0") for _ in range(2)]
    with pytest.raises(yukta.Conflict, match=runs[0].id):
        await shops[1].delete_workflow("flow0")
    assert await shops[1].stop_all("flow0", "CANCEL") == [run.id for run in runs]
    other = await shops[0].start("flow2")
    await shops[1].delete(force=True)
    assert [await run.wait() for run in (*runs, other)] == ["STOPPED", "STOPPED", "CANCELLED"]
    assert await pair[0].sessions() == []


async def test_each_engine_starts_the_version_that_it_defined(pair):
    def version(name):
        flow = yukta.Workflow("flow")
        flow.input.then(lambda _: name, id=name).output()
        return flow

    shops = [await e.define("shop", version(v)) for e, v in zip(pair, ("v1", "v2"), strict=True)]
    assert [await shop.run("flow") for shop in shops] == ["v1", "v2"]
    assert len(await shops[0].versions("flow")) == 2


async def test_runs_go_to_an_engine_that_has_their_code(opened):
    child, parent = asking(id="child"), yukta.Workflow("parent")
    parent.input.then(SubWorkflow(workflow_id="child")).output()
    async with opened() as stranger:
        async with opened() as first:
            started = await (await first.define("shop", parent, child)).start(parent, {})
            await started.next_approval()
            run = await stranger.execution(started.id)
        assert "'work'" in (await run.progress()).held
        async with opened() as heir:
            await heir.define("shop", parent, child)
            [approval] = await stranger.approvals()
            await approval.answer("approve")
            assert (await run.result())["status"] == "SUCCESS"


async def test_a_reader_goes_on_when_the_run_changes_hands(opened):
    flow = yukta.Workflow("flow")
    flow.input.then(lambda n: (yield from range(n)), id="each").approval("ok").output()
    async with opened() as heir:
        await heir.define("shop", flow)
        async with opened() as first:
            run = await heir.execution((await (await first.define("shop", flow)).start(flow, 2)).id)
            stream = run.stream()
            await (await run.next_approval()).answer("approve")
            assert await anext(stream) == 0
        await (await run.next_approval()).answer("approve")
        assert [each async for each in stream] == [1]


def strike_off_all(store, request):
    """As a peer does to an engine whose lease has ended."""
    if isinstance(store, str):
        request.getfixturevalue("postgres").execute("DELETE FROM engines")
    else:
        with contextlib.closing(sqlite3.connect(store, timeout=30)) as db, db:
            db.execute("DELETE FROM engines")


async def test_a_deposed_engine_cancels_its_undo_and_joins_again(engine, store, request):
    calls, begun = [], trio.Event()

    async def release(_):
        try:
            begun.set()
            await trio.sleep(0 if calls else 60)
            calls.append("released")
        except trio.Cancelled:
            calls.append("cancelled")
            raise

    flow = yukta.Workflow("flow")
    flow.input.then(yukta.node(undo=release)(str)).then(int).output()
    shop = await engine.define("shop", flow)
    run = await shop.start(flow, "x")
    await begun.wait()
    strike_off_all(store, request)
    with contextlib.suppress(yukta.Unavailable):  # it must leave no lock under its old id
        await shop.start(flow, "1", key="k")
    assert await run.wait() == "FAILURE"
    assert calls == ["cancelled", "released"]
    assert await shop.run(flow, "1", key="k") == 1


async def test_the_websocket_tells_of_another_engines_run(pair):
    run = await (await pair[0].define("shop", asking())).start("flow", 7)
    approval = await run.next_approval()
    async with serving(pair[1]) as api, connect(api) as socket:
        [state] = await socket.subscribe(["flow", run.id], include_state=True)
        assert (state["data"]["status"], state["data"]["deactivated_at"]) == ("active", None)
        await approval.answer("approve")
        frames = await socket.until("flow_deactivated")
    assert [each["sequence"] - state["sequence"] for each in frames] == list(range(len(frames)))
    assert frames[-2]["data"]["result"] == {"out": "7"}


async def test_odd_and_long_keys_are_stored(engine):
    key = "".join(chr(0x4E00 + 7 * n) for n in range(1024))
    store = node("count", "KV_STORE", op="incr", key="${payload.k}")
    shop = await engine.load(session(chain(store)))
    await shop.schedule("flow", cron="0 0 1 1 *", id=key)
    for _ in range(2):
        assert (await shop.run("flow", {"k": "\0" + key[:200]}, key=key))["value"] == 1
    assert [each.id for each in await shop.schedules()] == [key]
    with pytest.raises(yukta.NotFound):
        await engine.execution("no\0such")
    assert await shop.history("no\0such") == []
    with pytest.raises(yukta.Invalid, match="NUL"):
        await engine.define("a\0b")


async def test_runs_are_seen_and_adopted_whole_while_many_others_come_and_go(opened):
    """Their journals lie partly in their owner's spool, which fills up and is filed."""
    flow = yukta.Workflow("flow")
    flow.input.approval("first").approval("second").output()
    async with opened() as there:
        async with opened() as here:
            shop, parked = await here.define("shop", flow, asking(id="brief")), []
            for round in range(4):
                parked.append(await shop.start(flow, round))
                await at_once(*[functools.partial(shop.start, "brief", "x" * 1500)] * 100)
                if round % 2:
                    await (await parked[round // 2].next_approval()).answer("approve")
            for own in parked:
                seen = (await there.execution(own.id)).peek()
                assert [n.received for n in seen.nodes.values()] == [
                    n.received for n in own.peek().nodes.values()
                ]
        await there.define("shop", flow)
        runs = [await there.execution(own.id) for own in parked]
        assert [(await run.next_approval()).name for run in runs] == ["second"] * 2 + ["first"] * 2
