import pytest
import trio

import yukta
from tests.helpers import node, problems, results, start, workflow

pure = yukta.node(pure=True)


@pure
def numbers(count):
    yield from range(count)


async def test_an_uneven_diamond_joins_once(engine, autojump_clock):
    async def slow(value):
        await trio.sleep(5)
        return value + 1

    flow = yukta.Workflow("flow")
    long = flow.input.then(slow, id="a").then(slow, id="b").then(slow, id="c")
    yukta.join(long=long, short=flow.input.then(pure(lambda n: -n))).output()
    assert await results(engine, flow, 10) == [{"long": 13, "short": -10}]


async def test_a_stream_is_paired_by_origin_whatever_the_order_of_arrival(engine):
    flow = yukta.Workflow("flow")
    source = flow.input.then(numbers)
    yukta.join(source.approval("check"), source.then(pure(str))).output()
    run = await start(engine, flow, 4)
    session = await engine.session("test")
    while len(approvals := await session.approvals()) < 4:
        pass
    for approval in reversed(approvals):
        await approval.answer("approve")
    assert sorted(await run.results()) == [[n, str(n)] for n in range(4)]


@pytest.mark.parametrize("is_pure", [True, False])
async def test_a_dropped_message_joins_as_null(engine, is_pure):
    def unless_multiple_of(factor):
        return yukta.node(pure=is_pure)(lambda n: n if n % factor else yukta.SKIP)

    flow = yukta.Workflow("flow")
    source = flow.input.then(numbers)
    left = source.then(unless_multiple_of(2)).then(pure(lambda n: n))
    yukta.join(left, source.then(unless_multiple_of(3))).output()
    joined = await results(engine, flow, 5)
    expected = [[None, None], [1, 1], [None, 2], [3, None], [None, 4]]
    assert joined == expected if is_pure else sorted(joined, key=str) == sorted(expected, key=str)


async def test_a_drop_is_joined_at_once_and_not_at_the_end_of_input(engine):
    async def one_then_silence(_):
        yield 1
        await trio.sleep_forever()

    flow = yukta.Workflow("flow")
    source = flow.input.then(one_then_silence)
    failing = source.then(lambda n: 1 / 0)
    failing.errors.output("failures")
    yukta.join(source, failing).output()
    run = await start(engine, flow)
    with trio.fail_after(10):
        assert await anext(run.stream("output")) == [1, None]
    await run.stop("CANCEL")


async def test_a_message_routed_past_the_join_is_not_joined(engine):
    flow = yukta.Workflow("flow")
    routed = flow.input.then(numbers).then(pure(lambda n: yukta.Route("abc"[n], n)))
    yukta.join(routed.port("a").then(pure(str)), routed.port("b")).output("joined")
    routed.port("c").output("other")
    run = await start(engine, flow, 3)
    assert await run.results("joined") == [["0", None], [None, 1]]


async def test_a_drop_before_an_inner_join_reaches_the_outer_one(engine):
    flow = yukta.Workflow("flow")
    source = flow.input.then(numbers)
    odd = source.then(pure(lambda n: n if n % 2 else yukta.SKIP))
    yukta.join(source, yukta.join(odd.then(pure(str)), odd)).output()
    assert await results(engine, flow, 3) == [[0, None], [1, ["1", 1]], [2, None]]


async def test_twins_from_an_earlier_merge_are_joined_separately(engine):
    flow = yukta.Workflow("flow")
    twins = yukta.merge(flow.input.then(pure(lambda n: n + 1)), flow.input).then(pure(abs))
    yukta.join(twins.then(str), twins).output()
    assert sorted(await results(engine, flow, 1)) == [["1", 1], ["2", 2]]


@pytest.mark.parametrize(
    ("obstacle", "reason"),
    [
        (lambda step: step.then(numbers), "'numbers' turns one into many"),
        (lambda step: step.collect(), "'collect' gathers them"),
        (lambda step: yukta.merge(step, step.then(abs)).then(str), "'str' merges several paths"),
    ],
)
async def test_what_breaks_pairing_is_refused(engine, obstacle, reason):
    flow = yukta.Workflow("flow")
    yukta.join(flow.input, obstacle(flow.input)).output()
    [problem] = await problems(engine, flow)
    assert "node 'join'" in problem
    assert reason in problem


async def test_a_json_join_keys_payloads_by_parent(engine):
    nodes = [node("in", "API_TRIGGER"), node("wait", "DELAY", delayMs=1), node("join", "JOIN")]
    flow = workflow([*nodes, node("out", "RESULT_TERMINAL")], "in>wait wait>join in>join join>out")
    assert await results(engine, flow, {"n": 1}) == [{"wait": {"n": 1}, "in": {"n": 1}}]


async def test_a_join_of_two_triggers_is_refused(engine):
    nodes = [node("a", "API_TRIGGER"), node("b", "API_TRIGGER"), node("join", "JOIN")]
    flow = workflow([*nodes, node("out", "RESULT_TERMINAL")], "a>join b>join join>out")
    assert "different triggers" in (await problems(engine, flow))[0]


async def test_a_join_goes_on_after_a_failure_that_it_tolerates(engine, autojump_clock):
    nodes = [
        node("in", "SCHEDULE_TRIGGER", intervalMs=1000),
        node("bad", "FILTER", condition="payload.tick < 2 or payload.gone"),
        node("join", "JOIN", output="LIST", engine={"trigger": "ALL_DONE"}),
        node("out", "RESULT_TERMINAL"),
    ]
    run = await start(engine, workflow(nodes, "in>bad bad>join in>join join>out"))
    await trio.sleep(3.5)
    assert [left is None for left, _ in await run.results(partial=True)] == [False, True, True]


async def test_a_path_that_makes_several_of_one_fails_instead_of_mispairing(engine):
    nodes = [node("in", "API_TRIGGER"), node("each", "CONTENT_FILTER", paths=["a"])]
    nodes += [node("join", "JOIN"), node("out", "RESULT_TERMINAL")]
    flow = workflow(nodes, "in>each each>join in>join join>out")
    with pytest.raises(yukta.ExecutionFailed, match="cannot pair"):
        await results(engine, flow, [{"a": 1}, {"a": 2}])
