from datetime import timedelta

import attrs
import pytest
import trio

import yukta
from tests.helpers import chain, node, open_approvals, problems, results, session, start, workflow
from yukta.plugin import AbortRun, Processor, RetryAfter, Traits
from yukta_plugins.loops import LoopPredicate

BOTH = pytest.mark.parametrize("type", ["LOOP_PREDICATE", "LOOP_STREAM"])
MARKS = node(
    "marks",
    "MAPPER",
    mode="PROJECTION",
    mapping={"n": "payload", "x": "metadata['loop.exhausted']"},
)


@pytest.fixture
def calls(engine):
    """Registers `STEP`, which adds one to its payload, and lists the time of each call."""
    times = []

    @attrs.frozen
    class Step(Processor):
        type_name = "STEP"

        fail_calls: tuple[int, ...] = ()
        error: str = "plain"
        skip: bool = False
        seconds: float = 0
        idle: float | None = 30

        def traits(self):
            return Traits(idle_timeout=self.idle)

        async def process(self, message, ctx):
            times.append(round(trio.current_time(), 3))
            await trio.sleep(self.seconds)
            if len(times) in self.fail_calls:
                errors = {"abort": AbortRun("broke"), "later": RetryAfter("broke", 7)}
                raise errors.get(self.error, OSError("broke"))
            metadata = {"trail": [*message.metadata.get("trail", []), message.payload]}
            stepped = message.replace(message.payload + 1, metadata=metadata, priority=len(times))
            return yukta.SKIP if self.skip else stepped

    engine.register(Step)
    return times


def loop(type="LOOP_PREDICATE", target="STEP", config=None, **keys):
    return node("loop", type, targetPluginId=target, targetConfig=config or {}, **keys)


async def test_predicate_emits_the_last_message_and_logs_each_round(engine, autojump_clock, calls):
    mapping = {"n": "payload", "trail": "metadata.trail", "priority": "priority"}
    show = node("show", "MAPPER", mode="PROJECTION", mapping=mapping)
    run = await start(engine, chain(loop(exitCondition="payload == 3"), show), 0)
    assert await run.result() == {"n": 3, "trail": [0, 1, 2], "priority": 3}
    expected = [f"[Loop] Node: loop - Iteration {n}" for n in (1, 2, 3)]
    assert [line.text for line in await run.logs()] == expected


async def test_stream_emits_each_round_before_its_pause(engine, autojump_clock, calls):
    flow = chain(loop("LOOP_STREAM", exitCondition="#iterationCount == 3", delayInterval="PT5S"))
    run = await start(engine, flow, 0)
    assert [(n, round(trio.current_time())) async for n in run.stream()] == [
        (1, 0),
        (2, 5),
        (3, 10),
    ]


@BOTH
async def test_without_a_condition_there_is_one_round(engine, autojump_clock, calls, type):
    assert await results(engine, chain(loop(type), MARKS), 0) == [{"n": 1, "x": None}]


async def test_a_loop_built_in_python_runs_a_pure_target(engine):
    doubling = LoopPredicate(
        target_plugin_id="MAPPER",
        target_config={"mode": "PROJECTION", "mapping": {"n": "payload.n * 2"}},
        exit_condition="payload.n > 100",
        max_duration=timedelta(hours=1),
    )
    flow = yukta.Workflow("double")
    flow.input.then(doubling).output()
    assert await results(engine, flow, {"n": 1}) == [{"n": 128}]


@BOTH
@pytest.mark.parametrize("limit", [{"maxIterations": 3}, {"maxDuration": "PT25S"}])
async def test_a_limit_marks_the_last_message(engine, autojump_clock, calls, type, limit):
    flow = chain(loop(type, exitCondition="false", delayInterval="PT10S", **limit), MARKS)
    *earlier, last = await results(engine, flow, 0)
    assert last == {"n": 3, "x": True}
    assert earlier == ([] if type == "LOOP_PREDICATE" else [{"n": n, "x": None} for n in (1, 2)])
    assert calls == [0, 10, 20]
    assert round(trio.current_time()) == 20


async def test_meeting_the_condition_in_the_last_round_is_not_exhaustion(
    engine, autojump_clock, calls
):
    first = loop(exitCondition="false", maxIterations=1) | {"nodeId": "first"}
    second = loop(target="FILTER", config={"condition": "true"}, maxIterations=1)
    assert await results(engine, chain(first, second, MARKS), 0) == [{"n": 1, "x": None}]


async def test_max_duration_never_interrupts_a_round(engine, autojump_clock, calls):
    flow = chain(loop(config={"seconds": 20}, exitCondition="false", maxDuration="PT1S"), MARKS)
    assert await results(engine, flow, 0) == [{"n": 1, "x": True}]


async def test_elapsed_time_counts_pauses_and_no_pause_is_idleness(engine, autojump_clock, calls):
    keys = {"delayInterval": "PT1H", "maxDuration": "P1D"}
    flow = chain(loop(exitCondition="#elapsedTimeMs >= 7200000", **keys))
    assert await results(engine, flow, 0) == [3]


@pytest.mark.parametrize("idle", [100, None])
async def test_the_idle_limit_is_no_tighter_than_the_targets(engine, autojump_clock, calls, idle):
    slow = loop(
        config={"seconds": 90, "idle": idle}, exitCondition="payload == 2", maxDuration="1h"
    )
    assert await results(engine, chain(slow), 0) == [2]


async def test_a_target_that_hangs_times_out(engine, autojump_clock, calls):
    run = await start(engine, chain(loop(config={"seconds": 90})), 0)
    with pytest.raises(yukta.ExecutionFailed, match="no sign of life for 30 s"):
        await run.result()


@BOTH
async def test_abort_fails_the_message_with_the_targets_error(engine, autojump_clock, calls, type):
    run = await start(
        engine, chain(loop(type, config={"failCalls": [2]}, exitCondition="false")), 0
    )
    with pytest.raises(yukta.ExecutionFailed, match="OSError: broke"):
        await run.result()
    assert len(calls) == 2


@pytest.mark.parametrize(("strategy", "expected"), [("retry", [1, 2, 3]), ("SKIP", [1])])
async def test_retry_goes_on_and_skip_ends_with_the_last_good_message(
    engine, autojump_clock, calls, strategy, expected
):
    keys = {"config": {"failCalls": [2]}, "exitCondition": "payload == 3"}
    for type, sent in (("LOOP_STREAM", expected), ("LOOP_PREDICATE", expected[-1:])):
        calls.clear()
        assert await results(engine, chain(loop(type, failureStrategy=strategy, **keys)), 0) == sent


@BOTH
@pytest.mark.parametrize(("strategy", "rounds"), [("RETRY", 3), ("SKIP", 1)])
async def test_a_loop_whose_rounds_all_failed_fails(
    engine, autojump_clock, calls, type, strategy, rounds
):
    failing = loop(type, config={"failCalls": [1, 2, 3]}, failureStrategy=strategy, maxIterations=3)
    with pytest.raises(yukta.ExecutionFailed, match=r"every round failed.*OSError: broke"):
        await results(engine, chain(failing), 0)
    assert len(calls) == rounds


async def test_retry_honours_the_pause_that_an_error_asks_for(engine, autojump_clock, calls):
    flow = chain(loop(config={"failCalls": [1], "error": "later"}, failureStrategy="RETRY"))
    assert await results(engine, flow, 0) == [1]
    assert calls == [0, 7]


@BOTH
@pytest.mark.parametrize(("strategy", "error"), [("ESCALATE", "plain"), ("RETRY", "abort")])
async def test_nothing_absorbs_a_run_abort(engine, autojump_clock, calls, type, strategy, error):
    policy = {"onError": "CONTINUE", "retry": {"maxAttempts": 3}}
    config = {"failCalls": [1], "error": error}
    with pytest.raises(yukta.ExecutionFailed, match=r"AbortRun.*broke"):
        await results(
            engine, chain(loop(type, "STEP", config, failureStrategy=strategy, engine=policy)), 0
        )
    assert len(calls) == 1


async def test_an_engine_retry_of_a_stream_repeats_only_the_failed_round(
    engine, autojump_clock, calls
):
    keys = {"exitCondition": "payload == 3", "engine": {"retry": {"maxAttempts": 2}}}
    flow = chain(loop("LOOP_STREAM", config={"failCalls": [3]}, **keys))
    assert await results(engine, flow, 0) == [1, 2, 3]
    assert len(calls) == 4


async def test_a_condition_that_fails_fails_the_round(engine, autojump_clock, calls):
    with pytest.raises(yukta.ExecutionFailed, match="must give a boolean"):
        await results(engine, chain(loop(exitCondition="payload")), 0)


async def test_an_empty_round_fails_only_a_predicate_loop(engine, autojump_clock, calls):
    assert await results(engine, chain(loop("LOOP_STREAM", config={"skip": True})), 0) == []
    with pytest.raises(yukta.ExecutionFailed, match="STEP emitted nothing"):
        await results(engine, chain(loop(config={"skip": True})), 0)


@BOTH
async def test_a_target_may_wait(engine, autojump_clock, type):
    delays = loop(type, "DELAY", {"delayMs": 2000}, exitCondition="#iterationCount == 3")
    got = await results(engine, chain(delays), "x")
    assert got == ["x"] * (1 if type == "LOOP_PREDICATE" else 3)
    assert round(trio.current_time()) == 6


async def test_each_round_of_an_approval_needs_its_own_answer(engine):
    config = {"signal": "review", "decisions": ["again"]}
    asking = loop(
        target="WAIT_FOR_SIGNAL",
        config=config,
        exitCondition="metadata['signal.decision'] == 'approve'",
    )
    run = await start(engine, chain(asking), "draft")
    asked = set()
    for decision in ("again", "again", "approve"):
        [approval] = await open_approvals(engine)
        asked.add(approval.id)
        await approval.answer(decision)
    assert await run.result() == "draft"
    assert len(asked) == 3


async def test_a_target_may_be_a_workflow(engine):
    mapping = {"n": "payload.results[0].n + 1"}
    child = chain(node("add", "MAPPER", mode="PROJECTION", mapping=mapping), id="child")
    parent = chain(
        loop(
            target="SUB_WORKFLOW",
            config={"workflowId": "child"},
            exitCondition="payload.results[0].n == 3",
        )
    )
    saved = await engine.load(session(parent, child))
    assert (await saved.run("flow", {"results": [{"n": 0}]}))["results"] == [{"n": 3}]


@pytest.mark.parametrize(
    ("type", "expected"), [("LOOP_PREDICATE", [4]), ("LOOP_STREAM", [1, 2, 3, 4])]
)
async def test_loops_nest(engine, autojump_clock, calls, type, expected):
    inner = loop(exitCondition="#iterationCount == 2", delayInterval="PT1S")["config"]
    outer = loop(type, "LOOP_STREAM", inner, exitCondition="payload == 4", delayInterval="PT10S")
    assert await results(engine, chain(outer), 0) == expected
    assert calls == [0, 1, 11, 12]


@BOTH
async def test_a_routing_targets_output_keeps_its_ports(engine, type):
    routing = loop(type, "RECIPIENT_LIST", {"mode": "STATIC", "recipients": ["a", "b"]})
    ends = [node(port, "RESULT_TERMINAL") for port in "ab"]
    flow = workflow([node("in", "API_TRIGGER"), routing, *ends], "in>loop loop:a>a loop:b>b")
    run = await start(engine, flow, "x")
    assert [await run.results(port) for port in "ab"] == [["x"], ["x"]]


async def test_an_earlier_rounds_failure_fields_do_not_stick(engine):
    @attrs.frozen
    class FailsOnce(Processor):
        type_name = "FAILS_ONCE"

        async def process(self, message, ctx):
            return message.replace(1, failureReason="not yet") if message.payload == 0 else 2

    engine.register(FailsOnce)
    flow = chain(loop(target="FAILS_ONCE", exitCondition="failureReason == null"), MARKS)
    assert await results(engine, flow, 0) == [{"n": 2, "x": None}]


async def test_a_long_stream_over_session_data_does_not_block_its_reader(engine):
    config = {"op": "incr", "key": "n"}
    counting = loop("LOOP_STREAM", "KV_STORE", config, exitCondition="false", maxIterations=1200)
    flow = chain(counting, node("last", "KV_STORE", op="put", key="last"))
    with trio.fail_after(20):
        assert (await results(engine, flow))[-1] == {"key": "last", "value": 2**1199}


@pytest.mark.parametrize(
    ("keys", "field"),
    [
        ({"target": "loop"}, "targetPluginId"),
        ({"target": "API_TRIGGER"}, "targetPluginId"),
        ({"target": "AGGREGATE"}, "targetPluginId"),
        ({"target": "FILE_READ", "config": {"baseDir": "."}}, "targetPluginId"),
        ({"target": "DELAY"}, "targetConfig.delayMs"),
        ({"target": "PROCESS_EXECUTOR", "config": {"command": ["ls"]}}, "targetConfig.command[0]"),
        ({"exitCondition": "1 +"}, "exitCondition"),
        ({"maxIterations": 0}, "maxIterations"),
        ({"maxDuration": "PT0S"}, "maxDuration"),
        ({"delayInterval": "soon"}, "delayInterval"),
        ({"failureStrategy": "IGNORE"}, "failureStrategy"),
    ],
)
async def test_bad_config_is_refused(engine, autojump_clock, calls, keys, field):
    [problem] = await problems(engine, chain(loop(**keys)))
    assert f"field '{field}'" in problem
