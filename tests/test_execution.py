"""Reading runs: results, logs, history and retention."""

import uuid

import pytest

import yukta
from tests.helpers import chain, node, start, workflow


def talking(count, ctx):
    for number in range(count):
        ctx.log(f"line {number}")
        yield number
    if count == 3:
        raise ValueError("three")


def flow():
    built = yukta.Workflow("flow")
    built.input.then(talking).output()
    return built


async def test_a_stream_gives_what_arrived_and_then_the_failure(engine):
    run, seen = await start(engine, flow(), 3), []
    with pytest.raises(yukta.ExecutionFailed, match="three"):
        async for result in run.stream():
            seen.append(result)
    assert seen == [0, 1, 2]


async def test_result_wants_exactly_one_from_a_terminal(engine):
    run = await start(engine, flow(), 2)
    with pytest.raises(yukta.Conflict, match="2 results"):
        await run.result()
    with pytest.raises(yukta.Invalid, match="results come from output"):
        await run.results("talking")


async def test_logs_can_be_followed_or_read(engine):
    run = await start(engine, flow(), 2)
    followed = [line async for line in run.logs()]
    assert followed == await run.logs()
    assert str(followed[1]).endswith("Z] [INFO] [talking/PYTHON] STDOUT: line 1")


async def test_only_the_console_terminal_logs_payloads(engine):
    assert await (await start(engine, chain(), {"id": 1})).logs() == []
    console = workflow([node("in", "API_TRIGGER"), node("out", "CONSOLE_TERMINAL")])
    [line] = await (await start(engine, console, {"id": 1})).logs()
    assert line.text == "Consuming message: {id=1}"


@pytest.mark.parametrize("settings", [{"yukta.logs.max-lines": 10}])
async def test_dropped_log_lines_leave_a_line_that_counts_them(engine):
    run = await start(engine, flow(), 100)
    await run.wait()
    notice, *kept = await run.logs()
    assert notice.text.startswith(f"{100 - len(kept)} earlier lines were dropped")
    assert 10 <= len(kept) < 15
    assert kept[-1].text == "line 99"


@pytest.mark.parametrize("settings", [{"yukta.results.retained-events": 5}])
async def test_results_raises_once_a_cap_has_cut_some(engine):
    assert len(await (await start(engine, flow(), 5)).results()) == 5
    with pytest.raises(yukta.Conflict, match="retained-events"):
        await (await start(engine, flow(), 6)).results()


@pytest.mark.parametrize("settings", [{"yukta.execution-log.retained-runs": 3}])
async def test_old_runs_are_forgotten_but_a_held_execution_stays_readable(engine):
    runs = [await start(engine, chain(), number) for number in range(5)]
    ids = [run.id for run in runs]
    assert ids == sorted(ids)
    assert uuid.UUID(ids[0]).version == 7
    session = await engine.session("test")
    assert [run.execution_id for run in await session.history(limit=2)] == [ids[4], ids[3]]
    assert [run.execution_id for run in await session.history(before=ids[3])] == [ids[2]]
    with pytest.raises(yukta.NotFound):
        await engine.execution(ids[0])
    assert await runs[0].result() == 0
