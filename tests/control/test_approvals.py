import itertools

import pytest
import trio

import yukta
from tests.helpers import chain, node, open_approvals, start


@yukta.node(pure=True)
def each(items):
    yield from items


def with_metadata(payload, ctx):
    return [payload, ctx.metadata]


def asking(**config):
    return chain(node("ask", "WAIT_FOR_SIGNAL", signal="ok", **config))


async def test_python_approvals_open_together_and_leave_in_the_order_of_answers(engine):
    flow = yukta.Workflow("flow")
    flow.input.then(each).approval("manager").output()
    run = await start(engine, flow, ["a", "b", "c"])
    approvals = await open_approvals(engine, 3)
    assert [(a.payload, a.name, a.execution_id) for a in approvals] == [
        (payload, "manager", run.id) for payload in "abc"
    ]
    for index in (2, 0, 1):
        await approvals[index].answer("approve")
    assert await run.results() == ["c", "a", "b"]


async def test_an_answer_becomes_metadata_and_only_one_wins(engine):
    flow = yukta.Workflow("flow")
    flow.input.approval("ok", decisions=["Defer"]).then(with_metadata).output()
    run = await start(engine, flow, 7)
    [listed] = await open_approvals(engine)
    approval = await (await engine.session("test")).approval(listed.id)
    for word in ("aprove", "no", ""):
        with pytest.raises(yukta.Invalid):
            await approval.answer(word)
    await approval.answer("defer", {"days": 2}, by="ops")
    with pytest.raises(yukta.Conflict):
        await listed.answer("reject")
    signal = {"name": "ok", "decision": "Defer", "data": {"days": 2}, "by": "ops"}
    assert await run.result() == [7, {f"signal.{key}": value for key, value in signal.items()}]


async def test_rejected_and_expired_are_ports(engine, autojump_clock):
    flow = yukta.Workflow("flow")
    asked = flow.input.then(each).approval("ok", timeout=60)
    for port in ("default", "rejected", "expired"):
        asked.port(port).output(port)
    run = await start(engine, flow, [1, 2, 3])
    first, second, _ = await open_approvals(engine, 3)
    await first.answer("REJECT")
    await second.answer("approve")
    assert [await run.result(port) for port in ("default", "rejected", "expired")] == [2, 1, 3]


@pytest.mark.parametrize(
    ("config", "decision", "outcome"),
    [
        ({}, "reject", "was rejected"),
        ({}, None, "no answer to 'ok' in 3600 s"),
        ({"onReject": "CONTINUE"}, "reject", []),
        ({"onTimeout": "CONTINUE"}, None, [{}]),
        ({"engine": {"onError": "CONTINUE", "retry": {}}}, "reject", []),
    ],
)
async def test_rejection_and_silence(engine, autojump_clock, config, decision, outcome):
    run = await start(engine, asking(**config))
    if decision:
        await (await open_approvals(engine))[0].answer(decision)
    if isinstance(outcome, str):
        with pytest.raises(yukta.ExecutionFailed, match=outcome):
            await run.results()
    else:
        assert await run.results() == outcome


async def test_any_word_passes_with_a_warning_if_a_later_node_reads_the_decision(engine, caplog):
    reads = node("read", "FILTER", condition="metadata['signal.decision'] == 'maybe'")
    run = await start(engine, chain(node("ask", "WAIT_FOR_SIGNAL", signal="ok"), reads))
    assert "field 'decisions'" in caplog.text
    await (await open_approvals(engine))[0].answer("maybe")
    assert await run.results() == [{}]


async def test_an_early_signal_answers_only_the_first_wait(engine, autojump_clock):
    ask = node("ask", "WAIT_FOR_SIGNAL", signal="ok")
    split = node("split", "SPLITTER", itemsPath="payload")
    run = await start(engine, chain(split, node("wait", "DELAY", delayMs=20_000), ask), [1, 2])
    await run.node("ask").signal("ok", "approve")
    for pause in (0, 10, 15):  # a double submit, a second early answer, and one between waits
        await trio.sleep(pause)
        with pytest.raises(yukta.Conflict):
            await run.node("ask").signal("ok", "approve")
    await trio.sleep(20)
    assert await run.results(partial=True) == [1]
    await run.node("ask").signal("ok", "approve")
    assert await run.results() == [1, 2]


async def test_an_early_signal_lapses_after_ten_minutes(engine, autojump_clock):
    ask = node("ask", "WAIT_FOR_SIGNAL", signal="ok")
    run = await start(engine, chain(node("wait", "DELAY", delayMs=601_000), ask))
    await run.node("ask").signal("ok", "approve")
    await trio.sleep(602)
    assert len(await open_approvals(engine)) == 1


async def test_a_signal_must_be_unambiguous_and_known(engine):
    flow = yukta.Workflow("flow")
    flow.input.then(each).approval("ok").output()
    run = await start(engine, flow, [1, 2])
    await open_approvals(engine, 2)
    with pytest.raises(yukta.Conflict, match="2 open approvals"):
        await run.node("ok").signal("ok", "approve")
    with pytest.raises(yukta.Conflict, match="no signal named 'other'"):
        await run.node("ok").signal("other", "approve")
    with pytest.raises(yukta.NotFound, match="did you mean 'each'"):
        run.node("eahc")


async def test_parked_runs_hold_no_task(engine):
    def count_tasks(task):
        return 1 + sum(count_tasks(t) for n in task.child_nurseries for t in n.child_tasks)

    await start(engine, asking())
    before, session = count_tasks(trio.lowlevel.current_root_task()), await engine.session("test")
    runs = [await session.start("flow") for _ in range(500)]
    await open_approvals(engine, 501)
    assert count_tasks(trio.lowlevel.current_root_task()) <= before
    assert len(await session.approvals(runs[7])) == 1
    assert await (await engine.define("other")).approvals() == []


async def test_a_caller_can_wait_for_a_runs_next_approval(engine):
    flow = yukta.Workflow("flow")
    flow.input.then(abs).approval("first").then(str).approval("second").output()
    run = await start(engine, flow, -1)
    assert await engine.execution(run.id) == run
    for name in ("first", "second"):
        approval = await run.next_approval()
        assert approval.name == name
        await approval.answer("approve")
    with pytest.raises(yukta.Conflict, match="has ended SUCCESS"):
        await run.next_approval()


@pytest.mark.parametrize("step", [0, 4e-7, 1e-3])
async def test_pages_of_approvals_add_up_to_the_list_however_close_their_times(step):
    times = itertools.count(1.9e9, step)
    async with yukta.open_engine(":memory:", clock=lambda: next(times)) as engine:
        flow = yukta.Workflow("flow")
        flow.input.then(each).approval("manager").output()
        await start(engine, flow, list(range(40)))
        everyone, paged, after = await open_approvals(engine, 40), [], None
        while page := await engine.approvals(after=after, limit=3):
            paged, after = [*paged, page], (page[-1].since, page[-1].id)
        assert paged == [everyone[first : first + 3] for first in range(0, 40, 3)]
        assert await engine.count_approvals() == 40
        assert await engine.count_approvals(sessions=["other"]) == 0
        assert await engine.approval(everyone[7].id) == everyone[7]
        with pytest.raises(yukta.NotFound):
            await engine.approval(everyone[7].id, sessions=["other"])
