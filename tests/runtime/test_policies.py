"""The `engine` options, the clocks, and the statuses that they lead to."""

import pytest
import trio

import yukta
from tests.helpers import chain, node, results, start, statuses, workflow

ERRORS = {
    "value": ValueError,
    "os": ConnectionError,
    "bad": yukta.BadInput,
    "abort": yukta.AbortRun,
}


@yukta.node(type="EACH")
async def each(items, *, gap: float = 0):
    for item in items:
        await trio.sleep(gap) if gap else None
        yield item


@yukta.node(type="WORK")
async def work(item, ctx, *, seconds: float = 0, beats: int = 1, fails: bool = True):
    """Fails on the name of an error, and otherwise passes its input on."""
    ctx.log(f"at {trio.current_time():g}")
    for _ in range(beats):
        await trio.sleep(seconds)
        ctx.heartbeat()
    if fails and item in ERRORS:
        raise ERRORS[item]("no good")
    return item


@yukta.node(type="LOOK")
async def look(_, ctx):
    return ctx.message.to_json()


@pytest.fixture
async def engine(engine):
    for function in (each, work, look):
        engine.register(function)
    return engine


def worker(**config):
    return chain(node("each", "EACH"), node("work", "WORK", **config))


async def call_times(run):
    return [float(line.text[3:]) for line in await run.logs("work") if line.text.startswith("at ")]


async def test_the_delay_doubles_with_jitter_up_to_its_cap(engine, autojump_clock):
    retry = {"maxAttempts": 6, "backoffMs": 1000, "maxBackoffMs": 4000}
    run = await start(engine, worker(engine={"retry": retry}), ["value"])
    assert await run.wait() == "FAILURE"
    times = await call_times(run)
    bounds = [(0.5, 1.5), (1, 3), (2, 4), (4, 4), (4, 4)]
    for earlier, later, (low, high) in zip(times[:-1], times[1:], bounds, strict=True):
        assert low - 0.01 <= later - earlier <= high + 0.01


@pytest.mark.parametrize(
    ("retry", "error", "calls"),
    [
        ({}, "value", 3),
        ({}, "bad", 1),
        ({}, "abort", 1),
        ({"retryOn": ["IllegalArgumentException"]}, "bad", 3),
        ({"retryOn": ["java.io.IOException"]}, "os", 3),
        ({"retryOn": ["OSError"]}, "value", 1),
        ({"retryOn": ["Exception"], "noRetryOn": ["builtins.OSError"]}, "os", 1),
    ],
)
async def test_which_errors_are_retried(engine, autojump_clock, retry, error, calls):
    run = await start(engine, worker(engine={"retry": retry}), [error])
    assert await run.wait() == "FAILURE"
    assert len(await call_times(run)) == calls


async def test_retry_on_follows_the_cause_and_retry_after_is_honoured(engine, autojump_clock):
    @yukta.node(attempts=2, retry_on=KeyError)
    async def busy(_, ctx):
        if ctx.attempt == 1:
            raise yukta.RetryAfter("later", 90) from KeyError()
        return trio.current_time()

    flow = yukta.Workflow("flow")
    flow.input.then(busy).output()
    assert await results(engine, flow) == [pytest.approx(90)]


async def test_continue_drops_only_the_message_that_failed(engine, autojump_clock):
    run = await start(engine, worker(engine={"onError": "CONTINUE"}), ["a", "value", "b"])
    assert await run.results() == ["a", "b"]
    assert (await run.progress()).nodes["work"].metadata == {"failedMessages": 1}


async def test_no_policy_absorbs_a_run_abort(engine, autojump_clock):
    flow = worker(engine={"onError": "CONTINUE"})
    flow["nodes"][-1]["config"] = {"engine": {"trigger": "ALL_DONE"}}
    assert await (await start(engine, flow, ["abort"])).wait() == "FAILURE"


async def test_a_dead_letter_is_the_input_with_the_facts_of_its_failure(engine, autojump_clock):
    nodes = [
        node("in", "API_TRIGGER"),
        node("work", "WORK", engine={"onError": "ROUTE", "retry": {"maxAttempts": 2}}),
        *(node(id, "LOOK") for id in ("before", "letter", "later")),
        *(node(f"{id}-out", "RESULT_TERMINAL") for id in ("before", "letter", "later", "work")),
    ]
    edges = "in>work in>before work:error>letter letter>later work>work-out"
    edges += " before>before-out letter>letter-out later>later-out"
    run = await start(engine, workflow(nodes, edges), "value")
    before, letter, later = [await run.result(f"{id}-out") for id in ("before", "letter", "later")]
    assert letter.pop("metadata").keys() >= {"failure.attempts", "failure.time", "failure.message"}
    assert letter.items() >= {
        ("id", before["id"]),
        ("payload", "value"),
        ("sourcePort", "error"),
        ("origDest", "work"),
        ("failureReason", "PROCESSING_FAILED"),
        ("exceptionDetail", "ValueError: no good"),
        ("traceId", run.id),
    }
    assert (later["metadata"], later["sourcePort"]) == ({}, "default")
    assert later["messageHistory"] == ["in", "work", "letter"]


async def test_errors_delivers_a_failure(engine, autojump_clock):
    flow = yukta.Workflow("flow")
    step = flow.input.then(each).then(yukta.node(attempts=2)(work))
    step.output()
    step.errors.output("plain")
    step.errors.then(yukta.node(pure=True)(lambda failure: failure.input)).output("inputs")
    run = await start(engine, flow, ["a", "os"])
    assert await run.results("output") == ["a"]
    assert await run.results("inputs") == ["os"]
    failure = yukta.Failure("os", "ConnectionError: no good", 2)
    assert await run.result("plain", type=yukta.Failure) == failure


@pytest.mark.parametrize(("seconds", "status"), [(1, "FAILURE"), (6, "SUCCESS")])
async def test_the_failure_budget_counts_inside_its_window(engine, autojump_clock, seconds, status):
    policy = {"onError": "CONTINUE", "failureBudget": {"maxFailures": 2, "windowMs": 10_000}}
    run = await start(engine, worker(seconds=seconds, engine=policy), ["value"] * 5)
    assert await run.wait() == status


@pytest.mark.parametrize(
    ("rule", "both_fail", "expected"),
    [
        ("ALL_SUCCESS", False, "FAILURE"),
        ("ALL_DONE", False, "SUCCESS"),
        ("ALL_DONE", True, "SUCCESS"),
        ("ONE_SUCCESS", False, "SUCCESS"),
        ("ONE_SUCCESS", True, "FAILURE"),
    ],
)
async def test_the_join_rule_says_what_a_failed_parent_means(
    engine, autojump_clock, rule, both_fail, expected
):
    nodes = [
        node("in", "API_TRIGGER"),
        node("bad", "WORK"),
        node("other", "WORK", seconds=5, fails=both_fail),
        node("out", "RESULT_TERMINAL", engine={"trigger": rule}),
    ]
    run = await start(engine, workflow(nodes, "in>bad in>other bad>out other>out"), "value")
    assert await run.wait() == expected
    assert trio.current_time() == pytest.approx(0 if rule == "ALL_SUCCESS" else 5)
    assert (await statuses(run))["bad"] == "FAILURE"


async def test_a_failure_cancels_other_branches_and_marks_what_follows(engine, autojump_clock):
    nodes = [node("in", "API_TRIGGER"), node("bad", "WORK", seconds=1)]
    nodes += [node("slow", "WORK", seconds=9), node("quick", "WORK", fails=False)]
    nodes += [node(f"{id}-out", "RESULT_TERMINAL") for id in ("bad", "slow", "quick")]
    edges = " ".join(f"in>{id} {id}>{id}-out" for id in ("bad", "slow", "quick"))
    run = await start(engine, workflow(nodes, edges), "value")
    await trio.sleep(0.5)
    assert (await statuses(run)).items() >= {("slow", "RUNNING"), ("slow-out", "PENDING")}
    await run.wait()
    assert await statuses(run) == {
        "in": "SUCCESS",
        "bad": "FAILURE",
        "slow": "CANCELLED",
        "quick": "SUCCESS",
        "bad-out": "UPSTREAM_FAILED",
        "slow-out": "UPSTREAM_FAILED",
        "quick-out": "SUCCESS",
    }
    assert (await run.progress()).nodes["bad"].metadata["error"] == "ValueError: no good"


async def test_a_node_that_no_message_reaches_is_skipped(engine, autojump_clock):
    run = await start(engine, worker(), [])
    assert await run.results() == []
    assert list((await statuses(run)).values()) == ["SUCCESS", "SUCCESS", "SKIPPED", "SKIPPED"]
    with pytest.raises(yukta.Conflict, match="no result"):
        await run.result()


@pytest.mark.parametrize(
    ("overflow", "kept"), [("DROP_OLDEST", [0, 8, 9]), ("DROP_NEWEST", [0, 1, 2])]
)
async def test_an_edge_buffer_drops_and_counts(engine, autojump_clock, overflow, kept):
    policy = {"edgeBuffer": {"size": 2, "overflow": overflow}}
    run = await start(engine, worker(seconds=1, engine=policy), list(range(10)))
    assert await run.results() == kept
    assert (await run.progress()).nodes["work"].metadata == {"bufferDropped": 7}


@pytest.mark.parametrize(
    ("config", "status", "ends_at"),
    [
        ({"seconds": 11, "timeoutSeconds": 10}, "TIMED_OUT", 10),
        ({"seconds": 11, "timeoutSeconds": "${start.limit}"}, "TIMED_OUT", 4),
        ({"seconds": 9, "beats": 3, "timeoutSeconds": 10}, "SUCCESS", 54),
        ({"seconds": 9, "engine": {"deadlineMs": 12_000}}, "TIMED_OUT", 12),
        ({"seconds": 1, "beats": 9, "engine": {"elementTimeoutMs": 3000}}, "FAILURE", 3),
        ({"seconds": 2, "engine": {"elementTimeoutMs": 3000}}, "SUCCESS", 4),
    ],
)
async def test_a_nodes_clocks(engine, autojump_clock, config, status, ends_at):
    run = await start(engine, worker(**config), {"limit": 4, "other": 0})
    assert await run.wait() == ("SUCCESS" if status == "SUCCESS" else "FAILURE")
    assert ((await statuses(run))["work"], trio.current_time()) == (status, pytest.approx(ends_at))


async def test_waiting_for_input_is_not_idle(engine, autojump_clock):
    flow = chain(node("each", "EACH", gap=100), node("work", "WORK", timeoutSeconds=1))
    assert await results(engine, flow, [1, 2]) == [1, 2]


async def test_a_generators_timeout_is_for_each_item_and_ignores_back_pressure(
    engine, autojump_clock
):
    @yukta.node(timeout=2)
    async def source(last_gap):
        for number in range(1800):
            await trio.sleep(1.5 if number < 3 else last_gap if number == 1799 else 0)
            yield number

    flow = yukta.Workflow("flow")
    flow.input.then(source).then(yukta.node(concurrency=250)(ten_seconds)).output()
    assert len(await results(engine, flow, 0)) == 1800
    with pytest.raises(yukta.ExecutionFailed, match="an item took longer than 2 s"):
        await results(engine, flow, 3)


async def ten_seconds(value):
    await trio.sleep(10)
    return value


@pytest.mark.parametrize("settings", [{"yukta.session.execution-timeout-seconds": 10}])
async def test_the_run_deadline_counts_work_but_not_waits(engine, autojump_clock):
    def flow(seconds):
        first, second = (node(id, "WORK", seconds=seconds) for id in "ab")
        return chain(first, node("wait", "DELAY", delayMs=100_000), second)

    assert await results(engine, flow(4), "x") == ["x"]
    began, run = trio.current_time(), await start(engine, flow(6), "x")
    assert await run.wait() == "TIMED_OUT"
    assert trio.current_time() - began == pytest.approx(110)
    assert list((await statuses(run)).values())[-2:] == ["CANCELLED", "UPSTREAM_FAILED"]


@pytest.mark.parametrize(("timeout", "status"), [(None, "SUCCESS"), (60, "TIMED_OUT")])
async def test_in_python_nothing_times_out_unless_asked(engine, autojump_clock, timeout, status):
    async def long(_):
        await trio.sleep(100_000)

    flow = yukta.Workflow("flow", timeout=timeout)
    flow.input.then(long).output()
    assert await (await start(engine, flow)).wait() == status


async def test_each_round_of_a_loop_has_its_own_idempotency_key(engine):
    engine.register(yukta.node(type="KEY")(lambda _, ctx: ctx.idempotency_key))
    loop = node("loop", "LOOP_STREAM", targetPluginId="KEY", exitCondition="#iterationCount == 3")
    assert len(set(await results(engine, chain(loop)))) == 3
