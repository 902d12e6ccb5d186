import gc
import itertools
import tracemalloc

import pytest
import trio

import yukta
from tests.helpers import results, start, statuses


def numbers(count):
    yield from range(count)


@yukta.node(pure=True)
def pure_numbers(count):
    yield from range(count)


async def async_numbers(count):
    for number in range(count):
        yield number


SOURCES = [numbers, pure_numbers, async_numbers]


def endless_source(kind, made, size=1):
    def item():
        made.append(None)
        return "x" * size

    def threaded(_):
        while True:
            yield item()

    async def awaited(_):
        while True:
            yield item()

    return {"thread": threaded, "pure": yukta.node(pure=True)(threaded), "async": awaited}[kind]


async def identity(value):
    return value


@pytest.mark.parametrize("source", SOURCES)
async def test_a_stream_keeps_its_order_through_every_kind_of_function(engine, source):
    flow = yukta.Workflow("flow")
    doubled = flow.input.then(source).then(yukta.node(pure=True)(lambda n: n * 2))
    doubled.then(identity).then(lambda n: n + 1).output()
    count = 1300  # more than an inbox and a batch hold together
    assert await results(engine, flow, count) == [2 * n + 1 for n in range(count)]


@pytest.mark.parametrize("source", SOURCES)
async def test_an_empty_stream_collects_to_an_empty_list(engine, source):
    flow = yukta.Workflow("flow")
    flow.input.then(source).then(identity).collect().output()
    assert await results(engine, flow, 0) == [[]]


async def test_a_stream_filtered_to_nothing_by_pure_nodes_collects_to_an_empty_list(engine):
    flow = yukta.Workflow("flow")
    flow.input.then(yukta.node(pure=True)(lambda _: yukta.SKIP)).collect().then(len).output()
    assert await results(engine, flow) == [0]


async def test_batches_are_plain_lists_and_the_rest_comes_at_the_end(engine):
    flow = yukta.Workflow("flow")
    flow.input.then(numbers).batch(3).output()
    assert await results(engine, flow, 7) == [[0, 1, 2], [3, 4, 5], [6]]


async def test_a_partial_batch_leaves_after_its_timeout(engine, autojump_clock):
    async def trickle(_):
        for number, pause in enumerate([0, 1, 10, 1]):
            await trio.sleep(pause)
            yield number

    flow = yukta.Workflow("flow")
    flow.input.then(trickle).batch(100, timeout=5).output()
    assert await results(engine, flow) == [[0, 1], [2, 3]]


async def test_a_fast_branch_does_not_wait_for_a_slow_sibling(engine):
    go = trio.Event()

    async def slow(number):
        await go.wait()
        return number

    flow = yukta.Workflow("flow")
    source = flow.input.then(pure_numbers)
    source.then(slow).output("slow-out")
    source.then(identity).output("fast-out")
    run = await start(engine, flow, 900)
    fast = run.stream("fast-out")
    with trio.fail_after(10):
        assert [await anext(fast) for _ in range(900)] == list(range(900))
    assert await run.results("slow-out", partial=True) == []
    go.set()
    assert await run.results("slow-out") == list(range(900))


async def test_children_get_an_output_as_soon_as_its_node_waits(engine):
    async def second_never_ends(number):
        await trio.sleep_forever() if number else None
        return number

    flow = yukta.Workflow("flow")
    flow.input.then(pure_numbers).then(second_never_ends).output()
    run = await start(engine, flow, 5)
    with trio.fail_after(10):
        assert await anext(run.stream()) == 0
    await run.stop("CANCEL")


@pytest.mark.parametrize("store", [":memory:"])
@pytest.mark.parametrize("kind", ["thread", "pure", "async"])
async def test_an_endless_source_before_a_slow_node_stays_in_bounded_memory(engine, kind):
    made, handled, ahead = [], itertools.count(1), []
    milestones = {1500: trio.Event(), 3500: trio.Event()}

    async def slow(_):
        await trio.sleep(0)
        count = next(handled)
        if count in milestones:
            ahead.append(len(made) - count)
            milestones[count].set()
        return yukta.SKIP

    flow = yukta.Workflow("flow")
    source = flow.input.then(endless_source(kind, made, size=5000))
    source.then(yukta.node(pure=True)(lambda x: x)).then(slow).output()
    tracemalloc.start()
    try:
        run, sizes = await start(engine, flow), []
        for milestone in milestones.values():
            await milestone.wait()
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    await run.stop("CANCEL")
    assert max(ahead) < 2000
    assert sizes[1] - sizes[0] < 6_000_000  # the 2,000 messages in between weigh 10 MB


async def test_back_pressure_reaches_the_source_through_nodes_that_wait(engine, autojump_clock):
    made = []
    flow = yukta.Workflow("flow")
    stuck = flow.input.then(endless_source("async", made)).then(identity)
    stuck.then(yukta.node(concurrency=4)(identity), id="wide").approval("never").output()
    run = await start(engine, flow)
    await trio.sleep(60)
    assert 3000 < len(made) < 6000
    await run.stop()
    assert await run.wait() == "STOPPED"


async def test_concurrent_calls_keep_the_order_of_input(engine, autojump_clock):
    running, peak = 0, 0

    @yukta.node(concurrency=5)
    async def uneven(number):
        nonlocal running, peak
        running += 1
        peak = max(peak, running)
        await trio.sleep(7 - number % 7)
        running -= 1
        return number

    flow = yukta.Workflow("flow")
    flow.input.then(pure_numbers).then(uneven).output()
    assert await results(engine, flow, 40) == list(range(40))
    assert peak == 5


async def test_concurrent_generators_keep_the_order_of_input(engine):
    @yukta.node(concurrency=3)
    async def expand(number):
        for part in range(600):
            yield [number, part]

    flow = yukta.Workflow("flow")
    flow.input.then(pure_numbers).then(expand).output()
    assert await results(engine, flow, 5) == [[n, part] for n in range(5) for part in range(600)]


@pytest.mark.parametrize("function", [identity, yukta.node(pure=True)(lambda value: value)])
async def test_a_chain_of_500_nodes_runs(engine, function):
    flow = yukta.Workflow("flow")
    last = flow.input
    for number in range(498):
        last = last.then(function, id=f"step-{number}")
    last.output()
    run = await start(engine, flow, {"n": 1})
    assert await run.result() == {"n": 1}
    assert list((await statuses(run)).values()) == ["SUCCESS"] * 500


async def test_a_busy_pure_stream_lets_other_tasks_run(engine):
    flow = yukta.Workflow("flow")
    flow.input.then(endless_source("pure", [])).then(yukta.node(pure=True)(len)).output()
    run = await start(engine, flow)
    for _ in range(5):
        await trio.sleep(0.001)
    await run.stop()
    assert await run.wait() == "STOPPED"


async def test_a_generator_may_yield_inside_its_own_cancel_scope(engine, autojump_clock):
    async def for_a_while(_):
        with trio.move_on_after(10):
            for number in itertools.count():
                yield number
        yield "after"

    async def slow(value):
        await trio.sleep(1)
        return value

    flow = yukta.Workflow("flow")
    flow.input.then(for_a_while).then(slow).output()
    *before, last = await results(engine, flow)
    assert (before, last) == (list(range(len(before))), "after")


@pytest.mark.parametrize("kind", ["thread", "pure", "async"])
async def test_a_retried_generator_sends_no_item_twice(engine, kind):
    def flaky(count, ctx):
        for number in range(count):
            if number == 300 * ctx.attempt:
                raise ConnectionError
            yield number

    async def flaky_async(count, ctx):
        for number in flaky(count, ctx):
            yield number

    decorate = yukta.node(attempts=4, backoff=0, pure=kind == "pure")
    flow = yukta.Workflow("flow")
    flow.input.then(decorate(flaky_async if kind == "async" else flaky)).output()
    assert await results(engine, flow, 1000) == list(range(1000))


async def test_a_retried_generator_goes_on_from_its_state(engine):
    starts = []

    @yukta.node(attempts=3, backoff=0)
    def pages(count, ctx: yukta.Context):
        starts.append(ctx.state.get("next", 0))
        for number in range(starts[-1], count):
            ctx.state["next"] = number + 1
            if number == 4 and ctx.attempt == 1:
                raise ConnectionError
            yield number

    flow = yukta.Workflow("flow")
    flow.input.then(pages).output()
    assert await results(engine, flow, 8) == list(range(8))
    assert starts == [0, 4]


@pytest.mark.parametrize("second_time", [[9, 1, 2], [0]])
async def test_a_generator_that_does_not_repeat_itself_fails_naming_state(engine, second_time):
    @yukta.node(attempts=3, backoff=0)
    async def fickle(_, ctx):
        for number in [0, 1] if ctx.attempt == 1 else second_time:
            yield number
        if ctx.attempt == 1:
            raise ConnectionError

    flow = yukta.Workflow("flow")
    flow.input.then(fickle).output()
    run = await start(engine, flow)
    with pytest.raises(yukta.ExecutionFailed, match=r"ctx\.state"):
        await run.results()
    assert await run.results(partial=True) == [0, 1]


async def test_routes_reach_their_ports_and_unwired_drops_are_counted(engine):
    @yukta.node(pure=True, ports=["even", "odd", "zero"])
    def sort(number):
        return yukta.Route("zero" if not number else "odd" if number % 2 else "even", number)

    flow = yukta.Workflow("flow")
    step = flow.input.then(numbers).then(sort)
    step.port("even").output("evens")
    step.port("odd").output("odds")
    run = await start(engine, flow, 6)
    assert (await run.results("evens"), await run.results("odds")) == ([2, 4], [1, 3, 5])
    assert (await run.progress()).nodes["sort"].metadata == {"unwiredDropped": 1}


@pytest.mark.parametrize("pure", [True, False])
async def test_a_route_to_an_unknown_port_fails_instead_of_vanishing(engine, pure):
    flow = yukta.Workflow("flow")
    flow.input.then(yukta.node(pure=pure)(lambda x: yukta.Route("lfet", x))).port("left").output()
    with pytest.raises(yukta.ExecutionFailed, match="'lfet'; this node's ports are default, left"):
        await results(engine, flow)


async def test_batches_that_leave_by_timeout_hold_their_source_back_too(engine, autojump_clock):
    made = []

    async def trickle(_):
        while True:
            made.append(await trio.sleep(2))
            yield 1

    async def stuck(_):
        await trio.sleep_forever()

    flow = yukta.Workflow("flow")
    flow.input.then(trickle).batch(100, timeout=1).then(stuck).output()
    run = await start(engine, flow)
    await trio.sleep(3000)
    await run.stop("CANCEL")
    assert 1000 < len(made) < 1300
