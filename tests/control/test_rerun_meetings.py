"""Retries and restarts where they meet joins, collectors, children, undo and steering."""

import pytest
import trio

import yukta
from tests.helpers import start, start_holding, until
from yukta_plugins.gathering.nodes import Aggregate, Join
from yukta_plugins.waiting import SubWorkflow

pure = yukta.node(pure=True)
TOLERANT, ONCE = {"trigger": "ALL_DONE"}, {"retry": {"maxAttempts": 1}}


@pure
def numbers(count):
    yield from range(count)


def only_odd(value):
    return value if value % 2 else yukta.SKIP


async def same(value):
    return value


@yukta.node(undo=same)
async def book(value):
    return value


def failing_on(broken):
    def fragile(value):
        return 1 / 0 if value in broken else value

    return fragile


async def retried(run, node_id, broken):
    await run.wait()
    broken.clear()
    return await run.node(node_id).retry()


async def until_children(engine, count, status):
    with trio.fail_after(30):
        while len(children := await engine.executions(workflow="child", status=status)) < count:
            await trio.sleep(0.001)
        for each in children if status != "RUNNING" else ():
            await (await engine.execution(each.execution_id)).wait()


@pytest.mark.parametrize("first", ["join", "left", "right"])
@pytest.mark.parametrize("dropper", [only_odd, pure(lambda value: only_odd(value))])
async def test_a_restart_replays_drops_as_well_as_outputs(engine, dropper, first):
    flow = yukta.Workflow("flow")
    each = flow.input.then(numbers)
    paths = [each.then(dropper, id=f"{id}-odd").then(same, id=id) for id in ("left", "right")]
    yukta.join(*paths).output()
    run = await start(engine, flow, 3)
    for _ in range(3):
        assert sorted(await run.results(), key=str) == [[1, 1], [None, None], [None, None]]
        assert not (await run.progress()).nodes["join"].metadata
        run = await run.restart(first)


async def test_a_pure_node_that_now_drops_more_leaves_no_join_waiting(engine):
    kept, flow = {0, 1}, yukta.Workflow("flow")
    each = flow.input.then(numbers).then(pure(lambda n: n if n in kept else yukta.SKIP))
    yukta.join(each.then(same, id="left"), each.then(same, id="right")).output()
    run = await start(engine, flow, 2)
    await run.wait()
    kept.remove(0)
    with trio.fail_after(10):
        assert await (await run.restart("right")).results() == [[0, None], [1, 1]]


async def test_a_pure_node_that_now_fails_fails_the_restart(engine):
    broken, flow = set(), yukta.Workflow("flow")
    flow.input.then(numbers).then(pure(failing_on(broken))).then(same).output()
    run = await start(engine, flow, 3)
    await run.wait()
    broken.add(1)
    with pytest.raises(yukta.ExecutionFailed, match="ZeroDivisionError"):
        await (await run.restart("same")).results()


@pytest.mark.parametrize("command", ["skip", "stop"])
async def test_no_replay_passes_a_pure_node_that_was_skipped_or_stopped(engine, command):
    flow = yukta.Workflow("flow")
    flow.input.then(numbers).then(pure(lambda n: -n), id="negate").then(same).output()
    run = await start_holding(engine, flow, 2, "negate")
    if command == "skip":
        await run.node("negate").skip(True)
        await run.node("negate").resume()
    else:
        await run.node("negate").stop()
    await run.wait()
    with pytest.raises(yukta.Invalid, match=r"'negate' was not all kept \(it was skipped or stop"):
        await run.restart("same")
    assert await (await run.restart("negate")).results() == [0, -1]


async def test_a_retry_after_an_undo_repeats_no_other_branch_of_a_pure_node(engine):
    broken, mailed, flow = {2}, [], yukta.Workflow("flow")

    async def one_by_one(count):
        for number in range(count):
            yield number
            await until(lambda sent=number: sent in mailed)

    async def mail(value):
        mailed.append(value)

    each = flow.input.then(one_by_one).then(pure(failing_on(broken)))
    each.then(book).output("booked")
    each.then(mail).then(book, id="filed").output()
    run = await retried(await start(engine, flow, 3), "fragile", broken)
    assert await run.results("booked") == mailed == [0, 1, 2]


async def test_a_retry_after_an_undo_replays_a_node_that_was_stopped_before_any_message(engine):
    broken, flow = {1}, yukta.Workflow("flow")
    booked = flow.input.then(book)
    yukta.join(booked, flow.input.then(same)).output("pairs")
    booked.then(failing_on(broken)).output()
    run = await (await engine.define("test", flow)).start(flow, 1, paused=True)
    await run.node("same").stop()
    await run.resume()
    assert await (await retried(run, "fragile", broken)).results("pairs") == [[1, None]]


async def test_a_retry_makes_no_second_list_after_a_failure_that_was_absorbed(engine):
    broken, flow = {1}, yukta.Workflow("flow")
    each = flow.input.then(numbers).then(failing_on(broken))
    each.then(Aggregate(by="all", output="LIST"), engine=TOLERANT).output()
    run = await start(engine, flow, 3)
    with pytest.raises(yukta.Conflict, match="'aggregate' went on without node 'fragile'"):
        await retried(run, "fragile", broken)
    assert await (await run.restart("fragile")).results() == [[0, 1, 2]]


async def test_a_retry_makes_no_second_list_after_a_stop(engine):
    broken, flow = {0}, yukta.Workflow("flow")
    each = flow.input.then(numbers)
    each.then(same).collect().output("all")
    each.then(failing_on(broken)).output()
    run = await start_holding(engine, flow, 2, "same", "fragile")
    await run.node("same").stop()
    await run.node("fragile").resume()
    assert await (await retried(run, "fragile", broken)).results("all") == [[]]


async def test_output_that_waits_when_a_run_succeeds_is_kept_for_a_retry(engine):
    for _ in range(10):  # it waits only in one of the orders in which trio may run two tasks
        broken, first_is_done, flow = {0}, trio.Event(), yukta.Workflow("flow")

        async def slow(value, broken=broken, first_is_done=first_is_done):
            if broken:
                await (trio.sleep_forever() if value else trio.sleep(0.002))
            first_is_done.set()
            return value

        async def fragile(value, broken=broken, first_is_done=first_is_done):
            await first_is_done.wait()
            return 1 / 0 if broken else value

        each = flow.input.then(numbers)
        pairs = yukta.join(each.then(slow), each.then(fragile))
        pairs.then(Aggregate(size=1, output="LIST"), engine=TOLERANT).output()
        run = await retried(await start(engine, flow, 2), "fragile", broken)
        assert await run.results() == [[[0, 0]], [[1, 1]]]


async def test_a_retry_does_not_call_again_a_child_that_had_succeeded(engine):
    broken, paid, go_on = {0}, [], [trio.Event(), trio.Event()]

    async def pay(given):
        await go_on[given["input"]].wait()
        paid.append(failing_on(broken)(given["input"]))

    child, flow = yukta.Workflow("child"), yukta.Workflow("flow")
    child.input.then(pay).output()
    call = SubWorkflow(workflow_id="child", concurrency=2)
    flow.input.then(numbers).then(call, id="call", engine=ONCE).output()
    session = await engine.define("test", child, flow)
    run = await session.start(flow, 2)
    await until_children(engine, 2, "RUNNING")
    await run.node("call").pause()
    for its_turn, end in zip(go_on, ("FAILURE", "SUCCESS"), strict=True):
        its_turn.set()
        await until_children(engine, 1, end)
    await run.node("call").step_mode(True)
    await run.node("call").step()  # which fails the node, with the second child's end unread
    assert await (await retried(run, "call", broken)).wait() == "SUCCESS"
    assert paid == [1, 0]


def child_that_cannot_go_on(broken):
    child = yukta.Workflow("child")
    size = child.input.then(len)
    checked = size.then(pure(lambda _: 1)).then(failing_on(broken))
    yukta.merge(size, checked).then(Join(), engine=TOLERANT).output("pairs")
    checked.output()
    return child


def calling(flow):
    return flow.input.then(SubWorkflow(workflow_id="child"), id="call", engine=ONCE)


async def test_a_retry_is_refused_if_a_child_cannot_go_on_and_cancels_nothing(engine):
    broken, flow = {1}, yukta.Workflow("flow")
    calling(flow).then(Aggregate(size=1), engine=TOLERANT).output()
    flow.input.approval("wait").output("waited")
    run = await (await engine.define("test", child_that_cannot_go_on(broken), flow)).start(flow)
    with trio.fail_after(30):
        while (await run.progress()).nodes["call"].status != "FAILURE":
            await trio.sleep(0.001)
    broken.clear()
    with pytest.raises(yukta.Conflict, match=r"child .* cannot go on.* restart\(from_node='call'"):
        await run.node("call").retry()
    assert (await run.progress()).status == "RUNNING"
    assert await (await run.restart("call")).wait() == "SUCCESS"


@pytest.mark.parametrize("settings", [{"yukta.restart.bytes-per-node": 5000}])
async def test_a_child_whose_replay_is_refused_leaves_no_new_run(engine):
    broken, child, flow = {9000}, yukta.Workflow("child"), yukta.Workflow("flow")
    child.input.then(lambda _: "x" * 9000).then(book).then(len).then(failing_on(broken)).output()
    calling(flow).output()
    run = await (await engine.define("test", child, flow)).start(flow)
    with pytest.raises(yukta.Conflict, match=r"child .* was not all kept"):
        await retried(run, "call", broken)
    assert len(await engine.executions()) == 2


async def test_a_retry_leaves_alone_the_child_of_a_failure_that_was_absorbed(engine):
    broken, child, flow = {0}, yukta.Workflow("child"), yukta.Workflow("flow")
    child.input.then(lambda _: 0).then(failing_on(broken)).output()
    absorbed = calling(flow).then(Aggregate(by="all"), engine=TOLERANT)
    absorbed.then(lambda batch: batch["count"]).then(failing_on(broken)).output()
    run = await (await engine.define("test", child, flow)).start(flow)
    assert await (await retried(run, "fragile", broken)).results() == [0]
    assert len(await engine.executions(workflow="child")) == 1


async def test_output_that_was_cut_off_is_not_replayed_after_another_restart(engine):
    flow = yukta.Workflow("flow")
    each = flow.input.then(numbers)
    each.then(failing_on({2})).then(same, id="after").output()
    each.then(same, id="other").output("others")
    run = await start(engine, flow, 5)
    await run.wait()
    await (second := await run.restart("other")).wait()
    with pytest.raises(yukta.Invalid, match=r"'fragile' was not all kept .* had not finished"):
        await second.restart("after")


async def test_a_node_that_a_success_cancelled_is_not_replayed(engine):
    async def slow(value):
        await trio.sleep(3600 * value)
        return value

    flow = yukta.Workflow("flow")
    last = flow.input.then(numbers).then(slow).then(failing_on({0}))
    last.then(Aggregate(by="all"), engine=TOLERANT).output()
    run = await start(engine, flow, 2)
    assert await run.wait() == "SUCCESS"
    with pytest.raises(yukta.Invalid, match="'slow' has not finished"):
        await run.restart("fragile")
