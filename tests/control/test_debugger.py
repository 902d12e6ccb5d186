import pytest
import trio

import yukta
from tests.helpers import chain, node, open_approvals, session, start, statuses
from tests.journal.cuts import QUICK

pure = yukta.node(pure=True)


@pure
def items(count):
    for number in range(count):
        yield {"n": number}


async def awaited(item):
    return item["n"]


KINDS = {"pure": pure(lambda item: item["n"]), "async": awaited}
each_kind = pytest.mark.parametrize("work", KINDS.values(), ids=KINDS)


def pipeline(work):
    flow = yukta.Workflow("flow")
    flow.input.then(items).then(pure(lambda item: item), id="before").then(work, id="work").output()
    return flow


async def paused(engine, flow, payload):
    return await (await engine.define("test", flow)).start("flow", payload, paused=True)


async def settled(run):
    await trio.sleep(1)
    return await run.results(partial=True)


async def held(run, node_id):
    message = (await run.progress()).nodes[node_id].held
    return message and message.payload


@each_kind
async def test_one_step_passes_exactly_one_message(engine, autojump_clock, work):
    run = await paused(engine, pipeline(work), 10)
    await run.node("work").step()  # outside step mode it does nothing
    await run.node("work").step_mode(True)
    assert (await settled(run), await held(run, "input")) == ([], 10)
    await run.resume()
    assert (await settled(run), await held(run, "work")) == ([], {"n": 0})
    await run.node("work").step()
    assert (await settled(run), await held(run, "work")) == ([0], {"n": 1})
    await run.node("work").step()
    await run.node("work").step()
    assert await settled(run) == [0, 1, 2]
    assert (await run.progress()).control_state == "NODE_STEPPED"
    await run.node("work").step_mode(False)
    assert await run.results() == list(range(10))


@each_kind
async def test_a_breakpoint_stops_before_its_message_in_a_long_stream(engine, autojump_clock, work):
    run = await paused(engine, pipeline(work), 4000)
    await run.node("work").breakpoint("payload.n", 1303)
    await run.resume()
    assert await settled(run) == list(range(1303))
    progress = (await run.progress()).nodes["work"]
    assert (progress.paused, progress.held.payload) == (True, {"n": 1303})
    assert progress.waiting < 1600
    await run.node("work").resume()
    assert await run.results() == list(range(4000))


async def test_a_breakpoint_stays_armed_until_it_is_cleared(engine, autojump_clock):
    run = await paused(engine, pipeline(pure(lambda item: item["n"] % 2 == 1)), 6)
    terminal = run.node("output")
    await terminal.breakpoint("payload", True)
    with pytest.raises(yukta.Invalid, match=r"payload\.a\.b"):
        await terminal.breakpoint("body.n", 1)
    await run.resume()
    assert len(await settled(run)) == 1
    await terminal.resume()
    await terminal.clear_breakpoint()
    assert len(await settled(run)) == 3
    await terminal.resume()
    assert len(await run.results()) == 6


async def test_a_gate_does_not_change_what_passes_between_pure_functions(engine, autojump_clock):
    made, flow = object(), yukta.Workflow("flow")
    flow.input.then(pure(lambda _: made)).then(pure(lambda it: it is made), id="work").output()
    run = await paused(engine, flow, 1)
    await run.node("work").pause()
    await run.resume()
    assert await settled(run) == []
    await run.node("work").resume()
    assert await run.results() == [True]


async def test_a_collector_has_a_gate_too(engine, autojump_clock):
    flow = yukta.Workflow("flow")
    flow.input.then(items).batch(2).then(pure(len)).output()
    run = await paused(engine, flow, 5)
    await run.node("batch").step_mode(True)
    await run.resume()
    for expected in ([], [2], [2], [2, 2], [2, 2, 1]):
        await run.node("batch").step()
        assert await settled(run) == expected


@each_kind
async def test_skip_passes_input_through_untouched(engine, autojump_clock, work):
    run = await paused(engine, pipeline(work), 3000)
    await run.node("work").skip()
    await run.node("work").breakpoint("payload.n", "2998")
    with pytest.raises(yukta.Invalid, match="only a processor"):
        await run.node("output").skip()
    await run.resume()
    await settled(run)
    await run.node("work").skip(False)
    await run.node("work").resume()
    assert await run.results() == [*({"n": n} for n in range(2998)), 2998, 2999]


async def slow(item):
    await trio.sleep(10)
    return item["n"]


@pytest.mark.parametrize(("immediate", "expected"), [(False, [0, 1]), (True, [0])])
async def test_stopping_a_node_gives_its_children_a_normal_end(
    engine, autojump_clock, immediate, expected
):
    flow = yukta.Workflow("flow")
    flow.input.then(items).then(slow).collect().output()
    run = await start(engine, flow, 5)
    await trio.sleep(15)
    await run.node("slow").stop(immediate=immediate, reason="enough")
    assert await run.result() == expected
    assert (await statuses(run))["slow"] == "STOPPED"


@pytest.mark.parametrize(
    "limit",
    [
        {"timeoutSeconds": 8},
        {"engine": {"elementTimeoutMs": 8000}},
        {"engine": {"deadlineMs": 8000}},
        {},
    ],
)
@pytest.mark.parametrize("settings", [{"yukta.session.execution-timeout-seconds": 9}])
async def test_pause_holds_every_clock(engine, autojump_clock, limit):
    async def forever(_):
        await trio.sleep_forever()

    engine.register(yukta.node(type="FOREVER")(forever))
    run = await start(engine, chain(node("work", "FOREVER", **limit)))
    await trio.sleep(5)
    await run.pause()
    await trio.sleep(100)
    assert (await run.progress()).status == "RUNNING"
    await run.resume()
    await run.wait()
    assert trio.current_time() == pytest.approx(108 if limit else 109)


async def test_a_paused_run_finishes_its_work_and_drain_lifts_the_pause(engine, autojump_clock):
    flow = yukta.Workflow("flow")
    flow.input.then(items).then(slow).output()
    run = await start(engine, flow, 3)
    await trio.sleep(1)
    await run.pause()
    await trio.sleep(100)
    assert (await run.results(partial=True), await held(run, "output")) == ([], 0)
    await run.stop()
    with pytest.raises(yukta.Conflict, match="stopping"):
        await run.pause()
    assert (await run.wait(), await run.results(partial=True)) == ("STOPPED", [0, 1, 2])
    with pytest.raises(yukta.Conflict, match="has ended"):
        await run.resume()


@each_kind
async def test_gates_survive_a_restart(database, autojump_clock, work):
    async with yukta.open_engine(database, settings=QUICK) as engine:
        run = await paused(engine, pipeline(work), 6)
        await run.node("work").breakpoint("payload.n", 2, by="ops")
    for command, expected in [("run", [0, 1]), ("step", [0, 1, 2]), ("node", list(range(6)))]:
        async with yukta.open_engine(database, settings=QUICK) as engine:
            await engine.define("test", pipeline(work))
            run = await engine.execution(run.id)
            assert len(await settled(run)) < len(expected)
            if command == "step":
                assert await held(run, "work") == {"n": 2}
                await run.node("work").step_mode(True)
                await run.node("work").step()
            else:
                await (run if command == "run" else run.node("work")).resume()
            assert await settled(run) == expected
            oldest = (await engine.audit(run))[-1]
    assert (oldest.command, oldest.node_id, oldest.actor) == ("SetBreakpointCommand", "work", "ops")


@pytest.mark.parametrize(("still_stepping", "expected"), [(True, [0]), (False, [])])
async def test_a_step_survives_a_restart(database, autojump_clock, still_stepping, expected):
    async def endless(item):
        await trio.sleep_forever()

    async with yukta.open_engine(database, settings=QUICK) as engine:
        run = await paused(engine, pipeline(endless), 3)
        await run.node("work").pause()
        await run.resume()
        await run.node("work").step_mode(True)
        await run.node("work").step()
        assert await settled(run) == []
        if not still_stepping:
            await run.node("work").step_mode(False)
            await run.node("work").pause()
    async with yukta.open_engine(database, settings=QUICK) as engine:
        await engine.define("test", pipeline(awaited))
        assert await settled(await engine.execution(run.id)) == expected


async def test_an_answer_to_a_paused_node_waits_for_the_resume(engine, autojump_clock):
    run = await start(engine, chain(node("ask", "WAIT_FOR_SIGNAL", signal="ok")))
    [approval] = await open_approvals(engine)
    await run.node("ask").pause()
    await approval.answer("approve")
    assert await settled(run) == []
    await run.node("ask").resume()
    assert await run.results() == [{}]


async def test_step_mode_alone_lets_no_halted_retry_go(engine, autojump_clock):
    calls = []

    @yukta.node(attempts=3, backoff=0.1, timeout=0.1)
    async def pay(_):
        calls.append(trio.current_time())
        await trio.sleep(0.01 if len(calls) == 1 else 60)
        raise RuntimeError("declined")

    flow = yukta.Workflow("flow")
    flow.input.then(pay).output()
    run = await start(engine, flow)
    while not calls:
        await trio.sleep(0.001)
    await run.pause()
    await run.node("pay").step_mode()
    await trio.sleep(10)
    assert len(calls) == 1
    await run.node("pay").step()  # from here on its timeouts and retries apply
    assert (await run.wait(), len(calls)) == ("FAILURE", 3)
    assert trio.current_time() < 20


async def test_step_mode_alone_lets_no_halted_generator_go(engine, autojump_clock):
    async def slowly(count):
        for number in range(count):
            await trio.sleep(0.1)
            yield number

    flow = yukta.Workflow("flow")
    flow.input.then(slowly).output()
    run = await start(engine, flow, 50)
    await trio.sleep(0.55)
    await run.node("slowly").pause()
    so_far = await settled(run)
    await run.node("slowly").step_mode()
    assert await settled(run) == so_far
    await run.node("slowly").step()
    assert await run.results() == list(range(50))


async def test_a_reader_cannot_change_a_message_through_its_event(engine):
    run = await paused(engine, pipeline(awaited), 2)
    await run.node("work").breakpoint("payload.n", 1)
    with engine.events(types=[yukta.events.BreakpointHit]) as hits:
        await run.resume()
        (await anext(hits)).payload["n"] = "***"
    await run.node("work").resume()
    assert await run.results() == [0, 1]


async def test_a_breakpoint_looks_into_lists(engine, autojump_clock):
    flow = yukta.Workflow("flow")
    flow.input.output()
    run = await paused(engine, flow, payload := {"items": [{"id": 1}, {"id": 2}]})
    await run.node("output").breakpoint("payload.items.1.id", 2)
    await run.resume()
    assert (await settled(run), await held(run, "output")) == ([], payload)


async def test_a_skipped_batch_is_flushed_first(engine, autojump_clock):
    flow = yukta.Workflow("flow")
    flow.input.then(items).then(KINDS["pure"]).batch(10, id="batch").output()
    run = await paused(engine, flow, 4)
    await run.node("batch").breakpoint("payload", 2)
    await run.resume()
    await settled(run)
    await run.node("batch").skip()
    await run.node("batch").resume()
    assert await run.results() == [[0, 1], 2, 3]


async def test_a_skip_that_would_double_or_lose_messages_is_refused(engine):
    @yukta.node(ports=["left"])
    async def route(item):
        return yukta.Route("left", item)

    flow = yukta.Workflow("flow")
    left = flow.input.then(route).port("left")
    yukta.join(left.then(awaited, id="a"), left.then(awaited, id="b")).output()
    run = await paused(engine, flow, {"n": 1})
    for id, on, text in [("route", True, "no edge"), ("join", True, "a join"), ("a", "no", "True")]:
        with pytest.raises(yukta.Invalid, match=text):
            await run.node(id).skip(on)
    await run.resume()
    assert await run.result() == [1, 1]


async def with_paused_child(engine):
    parent = chain(node("call", "SUB_WORKFLOW", workflowId="child", timeoutSeconds=10))
    child = chain(node("ask", "WAIT_FOR_SIGNAL", signal="ok"), id="child")
    run = await (await engine.load(session(parent, child))).start("flow")
    [approval] = await open_approvals(engine)
    child_run = await engine.execution(approval.execution_id)
    await child_run.pause()
    await trio.sleep(100)
    return run, child_run, approval


async def test_a_pause_holds_the_timeout_on_a_child(engine, autojump_clock):
    run, child, _ = await with_paused_child(engine)
    await run.pause()
    await child.resume()
    await trio.sleep(100)
    await run.resume()
    assert await run.wait() == "FAILURE"
    assert trio.current_time() == pytest.approx(210, abs=1)


async def test_a_drain_lifts_the_pause_of_a_child(engine, autojump_clock):
    run, child, approval = await with_paused_child(engine)
    await approval.answer("approve")
    await run.stop()
    assert (await run.wait(), await child.wait()) == ("STOPPED", "SUCCESS")
