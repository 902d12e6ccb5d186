"""The kit with which users test their workflows."""

import asyncio
import sys
import time
from datetime import timedelta
from unittest import mock

import attrs
import pytest
import trio

import yukta
from tests.helpers import chain, node, session, workflow
from yukta.plugin import Processor
from yukta.testing import open_trio_harness, run_node
from yukta_plugins.waiting import Delay


def checkout(charge, ship=lambda order: order):
    flow = yukta.Workflow("checkout")
    paid = flow.input.then(charge, id="charge").approval("manager", timeout=timedelta(days=2))
    paid.then(ship, id="ship").output()
    paid.port("expired").output("expired")
    return flow


def test_a_crash_repeats_no_finished_work(yukta_harness):
    charge = mock.Mock(return_value="paid")
    run = yukta_harness.start(checkout(charge), "order-7")
    yukta_harness.settle()
    yukta_harness.crash_and_restart()
    [approval] = yukta_harness.approvals()
    approval.answer("approve")
    assert run.result() == "paid"
    charge.assert_called_once_with("order-7")


def test_a_crash_repeats_the_attempt_in_flight_with_its_key(yukta_harness):
    keys = []

    async def charge(order, ctx):
        keys.append(ctx.idempotency_key)
        await trio.sleep(60)

    run = yukta_harness.start(checkout(charge))
    yukta_harness.settle()
    yukta_harness.crash_and_restart()
    yukta_harness.skip(61)
    assert len(keys) == 2 and len(set(keys)) == 1
    assert run.progress().nodes["manager"].status == "RUNNING"


def test_time_is_skipped_up_to_a_deadline_and_while_the_engine_is_down(yukta_harness):
    run = yukta_harness.start(checkout(str), 7)
    yukta_harness.skip(timedelta(hours=47))
    assert run.progress().status == "RUNNING"
    yukta_harness.crash_and_restart(down_for=timedelta(hours=2))
    assert run.result("expired") == "7"


def test_a_schedule_ticks_for_each_skipped_hour(yukta_harness):
    flow, tick = yukta.Workflow("hourly"), mock.Mock(return_value=None)
    flow.input.then(tick).output()
    yukta_harness.define(flow).schedule(flow, every=3600)
    yukta_harness.skip(timedelta(hours=24, minutes=1))
    assert tick.call_count == 24


@yukta.node(timeout=5)
def in_a_thread(value):
    time.sleep(0.05)
    return value


@yukta.node(timeout=5, runtime="asyncio")
async def on_asyncio(value):
    return await asyncio.sleep(0.05, value)


@yukta.node(timeout=5)
async def in_a_process(value):
    await trio.run_process([sys.executable, "-c", ""], capture_stdout=True)
    return value


@pytest.mark.parametrize("work", [in_a_thread, on_asyncio, in_a_process])
def test_no_time_is_skipped_while_work_goes_on_out_of_sight(yukta_harness, work):
    flow = yukta.Workflow("flow")
    flow.input.then(Delay(delay_ms=3_000_000)).then(work).output()
    assert yukta_harness.run(flow, 1) == 1


def test_a_held_back_generator_counts_as_settled(yukta_harness):
    def endless(_):
        yield from range(10**9)

    flow = yukta.Workflow("flow")
    flow.input.then(endless).then(Delay(delay_ms=1_000_000)).output()
    run = yukta_harness.start(flow)
    yukta_harness.settle()
    assert run.progress().nodes["delay"].received < 5000


def test_finishing_says_when_only_a_person_can_go_on(yukta_harness):
    flow = yukta.Workflow("flow")
    flow.input.approval("manager").output()
    with pytest.raises(yukta.Conflict, match="approval 'manager'"):
        yukta_harness.run(flow)


def test_a_fake_keeps_the_retries_and_not_the_undo(yukta_harness):
    refund = mock.Mock()
    charge = yukta.node(attempts=3, backoff=3600, undo=refund)(mock.Mock())
    flow = yukta.Workflow("flow")
    flow.input.then(charge, id="charge").then(abs).output()
    yukta_harness.fake("charge", mock.Mock(side_effect=[OSError, OSError, -5, "text"]))
    assert yukta_harness.run(flow) == 5
    assert yukta_harness.finish(yukta_harness.start(flow)) == "FAILURE"
    assert not (refund.called or charge.func.called)


def test_nodes_of_a_json_workflow_can_be_faked(yukta_harness):
    build, notify = (
        node("build", "PROCESS_EXECUTOR", command=["make"]),
        node("tell", "CONSOLE_TERMINAL"),
    )
    yukta_harness.fake("build", lambda _: "built")
    yukta_harness.load(session(workflow([node("in", "API_TRIGGER"), build, notify])))
    yukta_harness.fake("tell", str.upper)
    assert yukta_harness.run("flow") == "BUILT"


def test_a_fake_for_no_node_is_refused(yukta_harness):
    yukta_harness.load(session(chain()))
    yukta_harness.fake("oot", abs)
    with pytest.raises(yukta.Invalid, match="did you mean 'out'"):
        yukta_harness.start("flow")


async def test_the_harness_also_runs_on_a_trio_tests_own_loop(mock_clock):
    async with open_trio_harness() as harness:
        run = await harness.start(checkout(str), 7)
        await harness.crash_and_restart()
        assert await harness.finish(run) == "SUCCESS"


async def test_a_real_clock_is_refused():
    with pytest.raises(RuntimeError, match="mock_clock"):
        async with open_trio_harness():
            pass


@attrs.frozen
class Repeat(Processor):
    type_name = "REPEAT"
    times: int

    def process(self, message, ctx):
        ctx.log("repeating")
        yield from [message.payload] * self.times


def test_one_node_runs_alone_in_each_of_its_forms():
    @yukta.node(type="ADD")
    def add(number: int, *, amount: int) -> int:
        return number + amount

    def parity(number):
        return yukta.Route("odd", number) if number % 2 else number

    assert run_node(abs, -1, 2).outputs == [1, 2]
    assert run_node(parity, 1, 2, ports=["odd"]).ports == {"odd": [1], "default": [2]}
    assert run_node(add, 1, config={"amount": 2}).outputs == [3]
    assert run_node(Repeat, "a", config={"times": 2}).outputs == ["a", "a"]
    assert [line.text for line in run_node(Repeat(1), "a").logs] == ["repeating"]
    assert run_node("DELAY", 1, config={"delayMs": 3_000_000}).outputs == [1]
    assert run_node("CONSTANT_SOURCE", config={"variables": {"a": 1}}).outputs == [{"a": 1}]
    assert run_node("CONSOLE_TERMINAL", 1).outputs == [1]


def test_one_nodes_failure_and_bad_config_are_raised():
    with pytest.raises(yukta.ExecutionFailed, match="bad operand"):
        run_node(abs, "text")
    with pytest.raises(yukta.Invalid, match="did you mean 'times'"):
        run_node(Repeat, 1, config={"time": 2})


@pytest.mark.parametrize("yukta_runtime", ["asyncio"])
def test_workflows_for_asyncio_programs_can_be_tested(yukta_harness):
    async def nap(value):
        return await asyncio.sleep(0.001, value)

    flow = yukta.Workflow("flow")
    flow.input.then(nap).output()
    assert [yukta_harness.run(flow, 1)] == run_node(nap, 1, runtime="asyncio").outputs == [1]


def flow_of(function, id="flow"):
    flow = yukta.Workflow(id)
    flow.input.then(function, id="work").output()
    return flow


def test_fakes_hold_however_a_run_is_started(yukta_harness):
    flow = flow_of(real := mock.Mock())
    early = yukta_harness.engine.define("early", flow)
    yukta_harness.fake("work", lambda _: "fake")
    late = yukta_harness.engine.define("late", flow)
    loaded = yukta_harness.engine.load(session(chain(node("work", "DELAY", delayMs=1))))
    assert early.run(flow) == late.run(flow) == loaded.run("flow") == "fake"
    with pytest.raises(yukta.Invalid, match="another graph"):
        late.run(flow_of(abs))
    yukta_harness.fake("wrok", abs)
    for start in (
        lambda: late.run(flow),
        lambda: loaded.run("flow"),
        lambda: yukta_harness.skip(1),
    ):
        with pytest.raises(yukta.Invalid, match="did you mean 'work'"):
            start()
    assert not real.called


@attrs.frozen
class Order:
    count: int


def test_a_fake_has_the_input_type_and_runtime_of_its_original(yukta_harness):
    @yukta.node(runtime="asyncio")
    async def charge(order: Order): ...

    async def on_asyncio(order, ctx):
        return await asyncio.sleep(0.001, order.count * ctx.attempt)

    @yukta.node(runtime="trio")
    async def with_its_own(order: dict):
        await trio.sleep(1)
        return order["count"]

    def generate(order):
        yield order.count

    for fake in (lambda order: order.count, on_asyncio, with_its_own, generate):
        yukta_harness.fake("work", fake)
        assert yukta_harness.run(flow_of(charge), {"count": 3}) == 3


def rows(_):
    yield 0


async def rows_later(_):
    yield 0


@pytest.mark.parametrize("original", [rows, rows_later])
@pytest.mark.parametrize("kind", [mock.Mock, mock.AsyncMock])
def test_the_fake_of_a_generator_streams_what_it_returns(yukta_harness, original, kind):
    yukta_harness.fake("work", kind(side_effect=[iter([1, 2]), [3, 4]]))
    assert yukta_harness.start(flow_of(original)).results() == [1, 2]
    assert yukta_harness.start("flow").results() == [3, 4]


def test_handles_and_registered_types_outlast_a_crash(yukta_harness):
    engine = yukta_harness.engine
    engine.register(Repeat)
    flow = yukta.Workflow("flow")
    flow.input.approval("manager").then(Repeat(2)).output()
    shop = engine.define("shop", flow)
    run = shop.start(flow, 1)
    approval = run.next_approval()
    yukta_harness.crash_and_restart()
    yukta_harness.crash_and_restart()
    approval.answer("approve")
    assert run.results() == [1, 1]
    assert len(shop.history()) == len(engine.executions()) == 1


def test_finishing_one_run_minds_no_other(yukta_harness):
    def asking(id, timeout):
        flow = yukta.Workflow(id)
        flow.input.approval(id, timeout).output()
        return flow

    timed = yukta_harness.start(asking("timed", 86400))
    with pytest.raises(yukta.Conflict, match="approval 'endless'"):
        yukta_harness.run(asking("endless", None))
    delayed = yukta.Workflow("delayed")
    delayed.input.then(Delay(delay_ms=1000)).output()
    assert yukta_harness.run(delayed, 1) == 1
    assert timed.progress().status == "RUNNING"


def test_its_engine_can_load_a_session_and_keep_the_other_workflows(yukta_harness):
    yukta_harness.load(session(chain(id="first")))
    loaded = yukta_harness.engine.load(session(chain(id="second")), keep_others=True)
    assert list(loaded.definition.workflows) == ["first", "second"]
