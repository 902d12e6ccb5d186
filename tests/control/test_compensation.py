import time

import pytest
import trio

import yukta
from tests.helpers import chain, node, open_approvals, problems, results, start, until
from tests.journal.cuts import QUICK, Cuts
from yukta_plugins.waiting import SubWorkflow


class Saga:
    """Reserves and charges each item, then ships them all, which fails until it is mended."""

    def __init__(self, undo_failures=0, **options):
        self.events, self.keys, self.ships, self.undo_failures = [], [], False, undo_failures
        self.flow = yukta.Workflow("flow")
        items = self.flow.input.then(yukta.node(pure=True)(lambda items: (yield from items)))
        reserved = items.then(self.step("reserve", **options), id="reserve").collect()
        charged = reserved.then(self.step("charge", **options), id="charge")
        charged.then(self.ship).output()

    def step(self, name, **options):
        async def undo(done, ctx):
            if (left := self.undo_failures) > 0:
                self.undo_failures = left - 1
                raise ConnectionError("busy")
            self.note(ctx, f"undo {name} {done['input']} {done['output']}")

        async def work(value, ctx):
            self.note(ctx, f"{name} {value}")
            return len(value) if name == "charge" else value.upper()

        return yukta.node(undo=undo, **options)(work)

    def note(self, ctx, event):
        self.events.append(event)
        self.keys.append(ctx.idempotency_key)

    async def ship(self, count):
        return count if self.ships else 1 / 0


DONE = ["reserve a", "reserve b", "charge ['A', 'B']"]
UNDONE = ["undo charge ['A', 'B'] 2", "undo reserve b B", "undo reserve a A"]


async def test_a_failure_undoes_work_newest_first_and_a_retry_does_it_again(engine):
    saga = Saga()
    run = await start(engine, saga.flow, ["a", "b"])
    assert await run.wait() == "FAILURE"
    assert saga.events == DONE + UNDONE
    assert (await run.progress()).nodes["reserve"].metadata == {"undone": 2}
    saga.ships = True
    assert await (await run.node("ship").retry()).results() == [2]
    assert saga.events == DONE + UNDONE + DONE
    assert len(set(saga.keys)) == 9


async def test_an_undo_follows_its_nodes_retry_policy(engine, autojump_clock):
    saga = Saga(undo_failures=2, attempts=3)
    await (await start(engine, saga.flow, ["a", "b"])).wait()
    assert saga.events == DONE + UNDONE


async def test_an_undo_that_fails_is_reported_and_the_rest_go_on(engine):
    saga = Saga(undo_failures=1)
    run = await start(engine, saga.flow, ["a", "b"])
    await run.wait()
    assert saga.events == DONE + UNDONE[1:]
    assert (await run.progress()).nodes["charge"].metadata == {"undoFailed": 1}
    assert "could not be undone: ConnectionError: busy" in str((await run.logs("charge"))[-1])
    with pytest.raises(yukta.Conflict, match="could not be undone"):
        await run.node("ship").retry()


async def test_a_stop_undoes_nothing(engine):
    saga, flow = Saga(), yukta.Workflow("flow")
    flow.input.then(saga.step("reserve")).approval("ok").output()
    run = await start(engine, flow, "a")
    await open_approvals(engine)
    await run.stop("CANCEL")
    assert saga.events == ["reserve a"]


async def test_a_late_success_of_a_thread_is_waited_for_and_undone(engine, running_clock):
    begun, undone = [], []

    @yukta.node(timeout=30, undo=undone.append)
    def slow(value, ctx):
        begun.append(value)
        while not ctx.cancelled:
            time.sleep(0.005)
        time.sleep(0.05)
        return "booked"

    flow = yukta.Workflow("flow")
    flow.input.then(slow).output()
    run = await start(engine, flow, 1)
    await until(lambda: begun)
    running_clock.jump(30)
    assert await run.wait() == "FAILURE"
    assert (await run.progress()).nodes["slow"].metadata["undone"] == 1
    assert undone == [{"input": 1, "output": "booked"}]


async def test_json_names_a_node_type_as_the_undo(engine):
    undo = {"type": "KV_STORE", "config": {"op": "delete", "key": "seat"}}
    book = node("book", "KV_STORE", op="put", key="seat", engine={"compensate": undo})
    run = await start(
        engine, chain(book, node("pay", "FILTER", condition="payload.gone")), {"value": 7}
    )
    await run.wait()
    assert (await run.progress()).nodes["book"].metadata == {"undone": 1}
    [read] = await results(engine, chain(node("read", "KV_STORE", op="get", key="seat")))
    assert read["value"] is None
    undo["config"]["op"] = "drop"
    assert "engine.compensate.config.op" in (await problems(engine, chain(book)))[0]


async def test_undoing_goes_on_wherever_a_crash_falls(database, autojump_clock):
    saga = Saga(undo_failures=1, attempts=2, backoff=60)
    cuts = Cuts(lambda: list(zip(saga.events, saga.keys, strict=True)))
    async with yukta.open_engine(database, settings=QUICK, plugins=[cuts]) as engine:
        run = await start(engine, saga.flow, ["a", "b"])
        await run.wait()
    whole = list(zip(saga.events, saga.keys, strict=True))
    for path, before in cuts.made[1:]:
        saga.events, saga.keys = [], []
        async with yukta.open_engine(path, settings=QUICK) as engine:
            await engine.define("test", saga.flow)
            with trio.fail_after(1000):
                assert await (await engine.execution(run.id)).wait() == "FAILURE"
        assert before + list(zip(saga.events, saga.keys, strict=True)) == whole


async def test_a_restart_from_a_node_neither_builds_on_undone_work_nor_forgets_to_undo(engine):
    saga, flow = Saga(), yukta.Workflow("flow")
    flow.input.then(saga.step("reserve")).approval("ok").output()
    first = await start(engine, flow, "a")
    await open_approvals(engine)
    second = await first.restart("ok")
    await (await open_approvals(engine))[0].answer("reject")
    await second.wait()
    assert saga.events == ["reserve a", "undo reserve a A"]
    with pytest.raises(yukta.Conflict, match="'work' was undone"):
        await second.restart("ok")


def nested(saga):
    flow, child = yukta.Workflow("flow"), yukta.Workflow("child")
    child.input.then(lambda payload: payload["input"]).then(saga.step("reserve")).output()
    flow.input.then(SubWorkflow(workflow_id="child")).then(saga.ship).output()
    return flow, child


async def test_a_child_that_succeeded_is_undone_with_its_parent(engine):
    saga = Saga()
    run = await (await engine.define("test", *nested(saga))).start("flow", "a")
    await run.wait()
    assert saga.events == ["reserve a", "undo reserve a A"]
    saga.ships = True
    assert await (await run.node("ship").retry()).wait() == "SUCCESS"
    assert saga.events[2:] == ["reserve a"]


async def test_a_childs_undoing_goes_on_wherever_a_crash_falls(database, autojump_clock):
    saga = Saga()
    flows = nested(saga)
    flows[1].functions["lambda"] = yukta.node(pure=True)(flows[1].functions["lambda"])
    cuts = Cuts(lambda: list(saga.events))
    async with yukta.open_engine(database, settings=QUICK, plugins=[cuts]) as engine:
        run = await (await engine.define("test", *flows)).start("flow", "a")
        await run.wait()
    for path, before in cuts.made[1:]:
        saga.events = []
        async with yukta.open_engine(path, settings=QUICK) as engine:
            await engine.define("test", *flows)
            with trio.fail_after(1000):
                await (await engine.execution(run.id)).wait()
        assert before + saga.events == ["reserve a", "undo reserve a A"]


async def test_an_unfinished_undo_is_no_end_and_can_be_given_up(database, autojump_clock):
    saga = Saga(undo_failures=1, attempts=2, backoff=600)
    async with yukta.open_engine(database, settings=QUICK) as engine:
        run = await start(engine, saga.flow, ["a"])
        await trio.sleep(1)
    with pytest.raises(yukta.Unavailable):
        await run.wait()
    async with yukta.open_engine(database, settings=QUICK) as engine:
        run = await engine.execution(run.id)
        await run.stop("KILL")
        assert await run.wait() == "FAILURE"
