"""The engine from programs that have no event loop."""

import asyncio
import contextvars
import inspect
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio

import yukta
from yukta import aio, blocking, events


def flow_of(*functions):
    flow = yukta.Workflow("flow")
    step = flow.input
    for function in functions:
        step = step.then(function)
    step.output()
    return flow


def asking():
    flow = yukta.Workflow("flow")
    flow.input.approval("go").output()
    return flow


def count(limit):
    yield from range(limit)


@pytest.fixture
def engine():
    with blocking.open_engine(":memory:") as engine:
        yield engine


@pytest.mark.parametrize("module", [blocking, aio])
@pytest.mark.parametrize(
    "name",
    ["Engine", "Session", "Execution", "ExecutionNode", "Approval", "Reader", "Subscription"],
)
def test_a_handle_has_every_method_of_its_original(module, name):
    for method, original in inspect.getmembers(getattr(yukta, name), inspect.isfunction):
        if method[0] != "_":
            is_async = inspect.iscoroutinefunction(getattr(getattr(module, name), method))
            assert is_async == (module is aio and inspect.iscoroutinefunction(original))


def test_handles_lead_to_handles_and_are_taken_back(engine):
    session = engine.define("shop", asking())
    with engine.events(types=[events.ApprovalOpened]) as opened:
        run = session.start("flow", {"n": 1})
        assert next(opened).execution_id == run.id
    [approval] = session.approvals(run)
    assert isinstance(approval, blocking.Approval) and approval.payload == {"n": 1}
    run.node("go").pause(by="me")
    run.node("go").resume()
    approval.answer("approve")
    assert (run.result(), engine.execution(run.id).wait()) == ({"n": 1}, "SUCCESS")
    assert engine.audit(run)[-1].actor == "me"


def test_a_stream_gives_its_items_and_then_the_failure(engine):
    def fail_at_the_end(number, ctx):
        ctx.log(number)
        return 1 // (999 - number) * 0 + number

    run, seen = engine.define("shop", flow_of(count, fail_at_the_end)).start("flow", 1000), []
    with pytest.raises(yukta.ExecutionFailed) as failure:
        for number in run.stream():
            seen.append(number)
    assert seen == list(range(999))
    assert isinstance(failure.value.__cause__, ZeroDivisionError)
    assert [line.text for line in run.logs()][:2] == [line.text for line in run.logs().so_far()][:2]


def test_many_threads_share_one_engine_and_keep_their_context(engine):
    user = contextvars.ContextVar("user")
    session = engine.define("shop", flow_of(lambda number: [number, user.get()]))

    def work(number):
        user.set(f"user{number}")
        return session.run("flow", number)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(100))) == [[n, f"user{n}"] for n in range(100)]


def test_a_threaded_node_may_use_the_engine_and_one_on_the_loop_is_told_not_to(engine):
    def nested(_):
        return len(engine.sessions())

    assert engine.define("shop", flow_of(nested)).run("flow") == 1
    with pytest.raises(yukta.ExecutionFailed, match="engine's own loop"):
        engine.define("shop", flow_of(yukta.node(pure=True)(nested))).run("flow")


def test_closing_leaves_no_thread_behind(database):
    @yukta.node(runtime="asyncio")
    async def on_asyncio(number):
        return await asyncio.to_thread(abs, number)

    before = set(threading.enumerate())
    engine = blocking.open_engine(database)
    run = engine.define("shop", flow_of(count, abs, on_asyncio)).start("flow", 3)
    assert run.results() == [0, 1, 2]
    engine.close()
    engine.close()
    assert set(threading.enumerate()) <= before
    with pytest.raises(yukta.Unavailable, match="closed"):
        run.wait()
    assert trio.run(trio.to_thread.run_sync, abs, -1) == 1


def test_closing_wakes_a_thread_that_waits_and_keeps_its_run(database):
    with ThreadPoolExecutor(1) as pool:
        with blocking.open_engine(database) as engine:
            run = engine.define("shop", asking()).start("flow", 1)
            waiting = pool.submit(run.result)
        assert isinstance(waiting.exception(), yukta.Unavailable)
    with blocking.open_engine(database) as engine:
        engine.define("shop", asking())
        engine.execution(run.id).node("go").signal("go", "approve")
        assert engine.execution(run.id).result() == 1


def test_an_error_in_opening_is_raised_as_it_is():
    before = set(threading.enumerate())
    with pytest.raises(yukta.Invalid, match="unknown setting"):
        blocking.open_engine(":memory:", settings={"yukta.nope": 1})
    assert set(threading.enumerate()) <= before


def test_ctrl_c_interrupts_a_wait_and_leaves_the_run_alone(engine):
    run = engine.define("shop", asking()).start("flow", 1)
    interrupt = threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        interrupt.start()
        run.result()
    run.node("go").signal("go", "approve")
    assert run.result() == 1


def test_leaving_by_an_exception_cancels_work_at_once():
    began, cleaned_up = threading.Event(), []

    async def endless(_):
        began.set()
        try:
            await trio.sleep_forever()
        finally:
            cleaned_up.append(True)

    with pytest.raises(KeyboardInterrupt), blocking.open_engine(":memory:") as engine:
        engine.define("shop", flow_of(endless)).start("flow")
        began.wait()
        raise KeyboardInterrupt
    assert cleaned_up


UNCLOSED = """
import os, time, yukta
flow = yukta.Workflow("flow")
flow.input.then(lambda _: time.sleep(0.2) or print("finished", flush=True)).output()
engine = yukta.blocking.open_engine(":memory:")
session = engine.define("shop", flow)
if not os.fork():
    try:
        session.start("flow")
    except RuntimeError as error:
        print(error, flush=True)
    raise SystemExit
os.wait()
session.start("flow")
"""


def test_an_open_engine_is_closed_at_exit_and_refuses_a_forked_child():
    done = subprocess.run(
        [sys.executable, "-c", UNCLOSED], capture_output=True, text=True, timeout=30
    )
    refusal, last = done.stdout.splitlines()
    assert "open the engine in the child" in refusal
    assert (last, done.returncode) == ("finished", 0)


def test_the_wrong_kind_of_engine_names_the_right_one():
    async def enter(opener):
        async with opener(":memory:"):
            pass

    with pytest.raises(RuntimeError, match=r"use `await yukta\.aio\.open_engine"):
        asyncio.run(enter(yukta.open_engine))
    with pytest.raises(RuntimeError, match=r"would block.*yukta\.aio\.open_engine"):
        asyncio.run(enter(blocking.open_engine))
    with pytest.raises(RuntimeError, match=r"use `async with yukta\.open_engine"):
        trio.run(enter, aio.open_engine)


@pytest.mark.parametrize("loop", [lambda cell: asyncio.run(cell()), trio.run])
def test_run_works_inside_a_running_loop(loop):
    async def cell():
        assert flow_of(abs).run(-2) == 2
        with pytest.raises(yukta.ExecutionFailed, match="bad operand"):
            flow_of(abs).run("text")

    loop(cell)


def test_nodes_that_wait_for_the_engine_leave_threads_for_what_they_wait_for():
    inside, most = [], []

    def parent(number):
        inside.append(number)
        most.append(len(inside))
        try:
            return session.run("child", number)
        finally:
            inside.remove(number)

    child = yukta.Workflow("child")
    child.input.then(abs).output()
    settings = {"yukta.execution.max-threads": 2}
    with blocking.open_engine(":memory:", settings=settings) as engine:
        session = engine.define("shop", flow_of(parent), child)
        runs = [session.start("flow", -number) for number in range(20)]
        assert [run.result() for run in runs] == list(range(20))
    assert max(most) < 10


def test_nodes_that_work_keep_to_the_cap_on_threads():
    inside, most, pair = [], [], threading.Barrier(2, timeout=10)

    def work(number):
        inside.append(number)
        pair.wait()
        most.append(len(inside))
        pair.wait()
        inside.remove(number)

    with blocking.open_engine(":memory:", settings={"yukta.execution.max-threads": 2}) as engine:
        session = engine.define("shop", flow_of(work))
        runs = [session.start("flow", number) for number in range(20)]
        assert {run.wait() for run in runs} == {"SUCCESS"}
    assert max(most) == 2
