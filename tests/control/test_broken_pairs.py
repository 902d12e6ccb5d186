"""A join whose parent is stopped or fails still gives at most one message for each origin."""

import pytest
import trio

import yukta
from tests.helpers import node, start, start_holding, statuses, workflow

pure = yukta.node(pure=True)


@pure
def numbers(count):
    yield from range(count)


@pure
def same(value):
    return value


@pure
def only_odd(value):
    return value if value % 2 else yukta.SKIP


async def test_the_last_parts_of_a_stopped_parent_are_paired_step_by_step(engine):
    flow = yukta.Workflow("flow")
    each = flow.input.then(numbers)
    left = each.then(same, id="left")
    yukta.join(left, each.then(same, id="before").then(same, id="right")).output()
    run = await start_holding(engine, flow, 3, "before", "join")
    await run.node("before").step_mode(True)
    await run.node("before").step()
    await run.node("right").stop()
    await run.node("join").step_mode(True)
    for _ in range(4):
        await run.node("join").step()
    assert await run.results() == [[0, 0], [1, None], [2, None]]
    assert (await run.progress()).nodes["join"].metadata == {"incompletePairs": 2}


async def test_a_drop_above_a_stopped_parent_makes_no_second_pair(engine):
    flow = yukta.Workflow("flow")
    each = flow.input.then(numbers)
    right = each.then(only_odd).then(same, id="right")
    yukta.join(each.then(same, id="left"), right).output()
    run = await start_holding(engine, flow, 2, "only_odd", "left")
    await run.node("right").stop()
    await run.node("left").step_mode(True)
    await run.node("left").step()
    await run.node("only_odd").resume()
    await run.node("left").resume()
    assert await run.results() == [[0, None], [1, None]]


async def test_a_join_that_has_ended_hears_of_no_drop(engine):
    flow = yukta.Workflow("flow")
    each = flow.input.then(numbers).then(same, id="origin")
    paths = [
        each.then(only_odd, id=f"{side}-odd").then(same, id=f"{side}-cut").then(same, id=side)
        for side in ("left", "right")
    ]
    yukta.join(*paths).output("pairs")
    each.output("all")
    run = await start_holding(engine, flow, 2, "origin")
    await run.node("left-cut").stop()
    await run.node("right-cut").stop()
    assert (await statuses(run))["join"] == "SKIPPED"
    await run.node("origin").resume()
    assert (await run.results("all"), await run.results("pairs")) == ([0, 1], [])


async def test_a_retry_that_would_send_half_pairs_is_refused(engine):
    nodes = [
        node("in", "API_TRIGGER"),
        node("bad", "FILTER", condition="payload.gone"),
        node("join", "JOIN", output="LIST", engine={"trigger": "ALL_DONE"}),
        node("out", "RESULT_TERMINAL"),
    ]
    run = await start(engine, workflow(nodes, "in>bad bad>join in>join join>out"))
    assert await run.results() == [[None, {}]]
    with pytest.raises(yukta.Conflict, match=r"went on without .* restart\(from_node='bad'\)"):
        await run.node("bad").retry()
    assert await (await run.restart("bad")).results() == [[None, {}]]


async def test_a_retry_leaves_stopped_what_a_join_went_on_without(engine):
    broken, flow = {1}, yukta.Workflow("flow")

    async def fragile(value):
        if value in broken:
            raise ValueError("broken")
        return value

    each = flow.input.then(numbers)
    yukta.join(each, each.then(same, id="right")).output("pairs")
    each.then(fragile).output("all")
    run = await start_holding(engine, flow, 2, "right", "fragile")
    await run.node("right").stop()
    await run.node("fragile").resume()
    assert await run.wait() == "FAILURE"
    broken.clear()
    retried = await run.node("fragile").retry()
    assert await retried.results("all") == [0, 1]
    assert await retried.results("pairs") == [[0, None], [1, None]]
    assert (await statuses(retried))["right"] == "STOPPED"


async def test_a_stop_further_up_a_path_gives_null_before_the_input_ends(engine):
    async def endless(count):
        for number in range(count):
            yield number
        await trio.sleep_forever()

    flow = yukta.Workflow("flow")
    each = flow.input.then(endless)
    yukta.join(each, each.then(same, id="cut").then(same)).output()
    run = await start_holding(engine, flow, 2, "cut")
    await run.node("cut").stop()
    assert await run.results(partial=True) == [[0, None], [1, None]]
    await run.stop("CANCEL")


async def test_a_path_that_failed_the_join_is_retried_beside_one_that_was_stopped(engine):
    broken, flow = {1}, yukta.Workflow("flow")

    async def fragile(value):
        return 1 / 0 if value in broken else value

    each = flow.input.then(numbers)
    yukta.join(each.then(same, id="cut"), each.then(fragile)).output()
    run = await start_holding(engine, flow, 2, "cut", "fragile")
    await run.node("cut").stop()
    await run.node("fragile").resume()
    assert await run.wait() == "FAILURE"
    broken.clear()
    assert await (await run.node("fragile").retry()).results() == [[None, 0], [None, 1]]
