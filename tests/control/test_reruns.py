import pytest
import trio

import yukta
from tests.helpers import open_approvals, start, statuses
from tests.journal.cuts import QUICK
from yukta_plugins.waiting import Delay, SubWorkflow

pure = yukta.node(pure=True)


class World:
    """Makes steps that note their calls, and that fail on what `broken` lists."""

    def __init__(self, *broken):
        self.broken, self.calls, self.keys = set(broken), [], {}

    def step(self, name, **options):
        def function(value, ctx):
            self.calls.append((name, value))
            self.keys.setdefault((name, value), []).append(ctx.idempotency_key)
            if (name, value) in self.broken:
                raise ValueError(f"{name} is broken")
            return value

        function.__name__ = name
        return yukta.node(**options)(function)

    def mend(self):
        self.broken, self.calls = set(), []

    def called(self, name):
        return [value for called, value in self.calls if called == name]


@pure
def each(count):
    yield from range(count)


def pipeline(world, **options):
    flow = yukta.Workflow("flow")
    fetched = flow.input.then(each).then(world.step("fetch")).then(pure(lambda n: n))
    fetched.then(world.step("store", **options)).output()
    return flow


async def test_a_restart_runs_everything_again_with_new_keys(engine):
    world = World()
    old = await start(engine, pipeline(world), 2)
    await old.wait()
    new = await old.restart()
    assert await new.results() == [0, 1]
    assert len(set(world.keys["fetch", 0])) == 2
    assert (await new.progress()).restart_of == old.id


async def test_a_restart_cancels_a_live_run_and_two_at_once_conflict(engine):
    flow = yukta.Workflow("flow")
    flow.input.approval("ok").output()
    old, outcomes = await start(engine, flow), []

    async def restart():
        try:
            outcomes.append(type(await old.restart()))
        except yukta.Conflict as error:
            outcomes.append(type(error))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(restart)
        nursery.start_soon(restart)
    assert set(outcomes) == {yukta.Execution, yukta.Conflict}
    assert await old.wait() == "CANCELLED"
    assert len(await open_approvals(engine)) == 1


@pytest.mark.parametrize("count", [3, 600])
@pytest.mark.parametrize("from_node", ["store", "lambda"])
async def test_a_restart_from_a_node_replays_what_fed_it(engine, from_node, count):
    world = World()
    flow = pipeline(world)
    flow.input.then(world.step("aside")).output("aside-out")
    run = await start(engine, flow, count)
    for _ in range(2):  # a restart can itself be restarted
        await run.wait()
        world.mend()
        old, run = run, await run.restart(from_node)
        assert await run.results() == list(range(count))
        assert world.calls == [("store", n) for n in range(count)]
    nodes = (await run.progress()).nodes
    assert (nodes["fetch"].status, nodes["fetch"].metadata) == ("SUCCESS", {"replayedFrom": old.id})
    assert nodes["aside"].status == "SKIPPED"


async def test_a_generators_output_is_replayed_into_a_join(engine):
    world, flow = World(), yukta.Workflow("flow")
    source = flow.input.then(each)
    yukta.join(source.then(world.step("left")), source.then(world.step("right"))).output()
    old = await start(engine, flow, 50)
    await old.wait()
    world.mend()
    assert await (await old.restart("right")).results() == [[n, n] for n in range(50)]
    assert world.called("left") == []


@pytest.mark.parametrize("settings", [{"yukta.restart.bytes-per-node": 500}])
async def test_output_is_never_replayed_in_part(engine):
    world = World()
    old = await start(engine, pipeline(world), 600)
    await old.wait()
    with pytest.raises(yukta.Invalid, match="'fetch' was not all kept"):
        await old.restart("store")
    flow = yukta.Workflow("flow")
    flow.input.approval("ok").then(world.step("store")).output()
    live = await start(engine, flow)
    with pytest.raises(yukta.Invalid, match="'ok' has not finished"):
        await live.restart("store")
    assert (await live.progress()).status == "RUNNING"


@pytest.mark.parametrize("options", [{}, {"concurrency": 3}, {"pure": True}])
async def test_a_retry_redoes_only_what_had_not_succeeded(engine, options):
    world = World(("store", 2))
    old = await start(engine, pipeline(world, **options), 30)
    assert await old.wait() == "FAILURE"
    done = len(await old.results(partial=True))
    with pytest.raises(yukta.Invalid, match="did not end FAILURE"):
        await old.node("fetch").retry()
    world.mend()
    new = await old.node("store").retry()
    assert await new.results() == list(range(30))
    assert min(world.called("store")) == done
    assert 2 not in world.called("fetch")
    assert all(len(set(keys)) == 1 for keys in world.keys.values())
    assert set((await statuses(new)).values()) == {"SUCCESS"}
    with pytest.raises(yukta.Conflict, match=new.id):
        await old.node("store").retry()


def two_failing_branches(world, meet):
    flow = yukta.Workflow("flow")
    meet(*(flow.input.then(world.step(name, pure=True)) for name in ("left", "right")))
    return flow


@pytest.mark.parametrize("retried", ["left", "right"])
@pytest.mark.parametrize(("meet", "results"), [(yukta.join, [[1, 1]]), (yukta.merge, [1, 1])])
async def test_one_retry_mends_two_failed_branches_that_meet(engine, meet, results, retried):
    world = World(("left", 1), ("right", 1))
    old = await start(engine, two_failing_branches(world, lambda *both: meet(*both).output()), 1)
    assert await old.wait() == "FAILURE"
    world.mend()
    assert await (await old.node(retried).retry()).results() == results


async def test_a_retry_leaves_a_failure_that_a_join_rule_absorbed(engine):
    world = World(("left", 1), ("right", 1))

    def meet(*both):
        yukta.merge(*both).then(Delay(delay_ms=1), engine={"trigger": "ALL_DONE"}).output()

    old = await start(engine, two_failing_branches(world, meet), 1)
    assert await old.wait() == "SUCCESS"
    world.mend()
    assert await (await old.node("right").retry()).results() == [1]
    assert world.calls == [("right", 1)]


async def test_a_retry_of_a_pure_function_gets_its_input_unchanged(engine):
    broken = [True]

    @pure
    def spoil(item):
        item["n"] += 1
        return 1 / 0 if broken and item["n"] == 3 else item["n"]

    flow = yukta.Workflow("flow")
    flow.input.then(each).then(pure(lambda n: {"n": n})).then(spoil).collect().output()
    old = await start(engine, flow, 5)
    await old.wait()
    broken.clear()
    assert await (await old.node("spoil").retry()).results() == [[1, 2, 3, 4, 5]]


async def test_a_retry_takes_up_waits_and_children_of_other_branches(engine):
    world = World(("store", 1))
    flow, child = yukta.Workflow("flow"), yukta.Workflow("child")
    child.input.then(len).then(world.step("prepare")).approval("inner").output()
    called = flow.input.then(SubWorkflow(workflow_id="child")).then(lambda child: child["results"])
    yukta.join(called, flow.input.approval("outer").then(world.step("store"))).output()
    old = await (await engine.define("test", flow, child)).start("flow", 1)
    [outer] = [a for a in await open_approvals(engine, 2) if a.name == "outer"]
    await outer.answer("approve")
    await old.wait()
    world.mend()
    new = await old.node("store").retry()
    [inner] = await open_approvals(engine)
    await inner.answer("approve")
    assert await new.result() == [[3], 1]
    assert world.calls == [("store", 1)]


async def test_a_retry_works_after_the_process_has_restarted_with_mended_code(database):
    async with yukta.open_engine(database, settings=QUICK) as engine:
        old = await start(engine, pipeline(World(("store", 2))), 5)
        await old.wait()
    async with yukta.open_engine(database, settings=QUICK) as engine:
        await engine.define("test", pipeline(world := World()))
        new = await (await engine.execution(old.id)).node("store").retry()
        assert await new.results() == list(range(5))
        assert world.called("store") == [2, 3, 4]
        world.mend()
        assert await (await new.restart("store")).results() == list(range(5))
        assert world.called("fetch") == []


async def test_a_retry_goes_on_inside_a_child_that_failed(engine):
    world = World(("mail", 3))
    flow, child = yukta.Workflow("flow"), yukta.Workflow("child")
    child.input.then(len).then(world.step("pay")).then(world.step("mail")).output()
    flow.input.then(SubWorkflow(workflow_id="child"), id="sub").output()
    shop = await engine.define("test", flow, child)
    old = await shop.start("flow", 1)
    await old.wait()
    world.mend()
    failed_child = await engine.execution((await shop.history("child"))[0].execution_id)
    with pytest.raises(yukta.Conflict, match=f"its parent {old.id}"):
        await failed_child.node("mail").retry()
    new = await old.node("sub").retry()
    assert ((await new.result())["results"], world.calls) == ([3], [("mail", 3)])
    assert (await old.progress()).continued_as == new.id
