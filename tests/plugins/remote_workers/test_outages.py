"""Workers and NATS servers that are killed, stopped and started again."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
import trio

import yukta
from tests.helpers import start, until
from tests.http.servers import serving
from tests.http.websockets import connect
from tests.nats_server import PATIENCE
from tests.plugins.remote_workers import placed
from tests.plugins.remote_workers.helpers import lines, notes
from yukta.events import WorkerHealthChanged


@pytest.fixture
def nats(own_nats):
    return own_nats


def folders(parent, count):
    made = [parent / str(number) for number in range(count)]
    for folder in made:
        folder.mkdir()
    return made


async def test_a_killed_workers_attempts_go_on_elsewhere(engine, nats, tmp_path):
    doomed = nats.worker("doomed", placed.__file__, lease="1s", capacity=6)
    health, (single, repeating, resuming) = [], folders(tmp_path, 3)
    engine.observe(health.append, types=[WorkerHealthChanged])
    run = await start(engine, placed.gated_flow, str(single))
    streams = [
        await start(engine, placed.interrupted_flow, {"folder": str(folder), "cursor": cursor})
        for folder, cursor in ((repeating, False), (resuming, True))
    ]
    for stream in streams:
        async for number in stream.stream():
            if number == 4:
                break
    await until(lambda: notes(single))
    load = await start(engine, placed.squares, list(range(100)))
    await anext(load.stream())
    doomed.kill()
    heir = nats.worker("heir", placed.__file__).process.pid
    for folder in (single, repeating, resuming):
        (folder / "go").touch()

    assert await run.result() == heir
    first, *_, second = (line.split() for line in notes(single) if line.startswith("began"))
    assert first[2:] == second[2:] and first[2] == "1"  # the same attempt, and the same key
    assert [await stream.results() for stream in streams] == [list(range(10))] * 2
    assert [notes(repeating)[-1], notes(resuming)[-1]] == [f"began {heir} 0", f"began {heir} 5"]
    assert await load.results() == [number * number for number in range(100)]
    await until(lambda: [each.id for each in engine.workers()] == ["heir"])
    assert [each.error for each in health if each.worker_id == "doomed"][-1] == "lease lost"


async def test_a_message_that_kills_its_workers_fails_at_last(engine, nats):
    for number in range(3):
        nats.worker(f"w{number}", placed.__file__, lease="300ms")
    with pytest.raises(yukta.ExecutionFailed, match="3 workers were lost on this message"):
        await (await start(engine, placed.deadly_flow)).result()


async def test_a_drain_finishes_what_it_can_and_hands_back_the_rest(engine, nats, tmp_path):
    [ending, lasting] = folders(tmp_path, 2)
    async with serving(engine) as api, connect(api) as socket:
        patient = nats.worker("patient", placed.__file__, drain_timeout="10m")
        first = await start(engine, placed.gated_flow, str(ending))
        await until(lambda: notes(ending))
        patient.process.send_signal(signal.SIGTERM)
        await until(lambda: [each.draining for each in engine.workers()] == [True])
        [state] = await socket.subscribe(["cluster"], include_state=True)
        second = await start(engine, placed.gated_flow, str(lasting))
        hasty = nats.worker("hasty", placed.__file__, drain_timeout="0s", lease="10m")
        await until(lambda: notes(lasting))
        (ending / "go").touch()
        assert await first.result() == patient.process.pid
    unhealthy = {"status": "unhealthy", "error": "draining"}
    assert state["data"]["nodes"]["patient"]["health"] == {"PYTHON": unhealthy}
    assert state["sequence"] == 2

    hasty.process.send_signal(signal.SIGTERM)
    await until(lambda: patient.process.poll() == hasty.process.poll() == 0)
    await until(lambda: not engine.workers())
    (lasting / "go").touch()
    last = nats.worker("last", placed.__file__)
    assert await second.result() == last.process.pid


async def test_a_restart_of_nats_loses_nothing_and_repeats_nothing(engine, nats, tmp_path):
    async with serving(engine) as api, connect(api) as socket:
        await socket.subscribe(["cluster"])
        worker = nats.worker("w", placed.__file__, capacity=2, lease="2s")
        [frame] = await socket.until("step_health_changed")
    assert frame["data"] == {"node_id": "w", "step_id": "PYTHON", "status": "healthy"}
    running = await start(engine, placed.gated_flow, str(tmp_path))
    await until(lambda: notes(tmp_path))
    load = await start(engine, placed.squares, list(range(100)))
    await anext(load.stream())
    nats.kill()
    (tmp_path / "go").touch()
    during = await start(engine, placed.plain_flow, 4)
    await until(lambda: "ended" in notes(tmp_path))
    nats.start()

    assert await running.result() == worker.process.pid and len(notes(tmp_path)) == 2
    assert await during.result() == [8, worker.process.pid]
    assert await load.results() == [number * number for number in range(100)]


async def test_a_message_that_kills_its_workers_spares_its_neighbour(engine, nats, tmp_path):
    deadly, healthy = [
        await start(engine, placed.poisonous_flow, {"folder": str(tmp_path), "deadly": each})
        for each in (True, False)
    ]
    for number in range(3):
        worker = nats.worker(f"w{number}", placed.__file__, lease="300ms")
        await until(worker.process.poll)
    nats.worker("last", placed.__file__)
    assert await deadly.wait() == "FAILURE"
    assert await healthy.result() == "spared"


async def test_a_drain_reports_a_thread_that_ends_and_one_that_does_not(engine, nats, tmp_path):
    ending, lasting = folders(tmp_path, 2)
    worker = nats.worker("w", placed.__file__, drain_timeout="0s")
    kept = await start(engine, placed.heedless_flow, str(ending))
    watching = await start(engine, placed.witness_flow, str(ending))
    failed = await start(engine, placed.spoiled, str(lasting))
    await until(lambda: len(notes(ending)) == 2 and notes(lasting))
    worker.process.send_signal(signal.SIGTERM)
    assert await kept.result() == worker.process.pid
    assert await failed.wait() == "FAILURE"
    assert any("cancelled attempt is unknown" in line for line in await lines(failed))
    await until(lambda: worker.process.poll() == 0)
    await watching.stop("CANCEL")


async def test_a_hanging_nats_ends_no_lease_and_no_clock(engine, nats, tmp_path):
    nats.worker("w", placed.__file__, lease="1s")
    health = []
    engine.observe(health.append, types=[WorkerHealthChanged])
    run = await start(engine, placed.timed_flow, str(tmp_path))
    await until(lambda: notes(tmp_path))
    nats.process.send_signal(signal.SIGSTOP)
    await trio.sleep(2.1)  # the node's timeout, and two leases
    (tmp_path / "go").touch()
    nats.process.send_signal(signal.SIGCONT)
    assert await run.result() == "in time" and notes(tmp_path) == ["began"]
    assert not any(each.error for each in health)


async def test_an_outage_holds_up_an_undo_for_a_lease_only(engine, nats, tmp_path):
    nats.worker("w", placed.__file__, lease="900ms")
    run = await start(engine, placed.heedless_flow, str(tmp_path))
    await until(lambda: notes(tmp_path))
    nats.kill()
    await run.stop("CANCEL")
    await run.wait()
    assert any("cancelled attempt is unknown" in line for line in await lines(run))


async def test_a_frozen_engine_loses_its_slots_to_others(engine, nats, tmp_path):
    nats.worker("w", placed.__file__, lease="600ms", capacity=1)
    program = f"""
import trio, yukta
from tests.helpers import start
from tests.plugins.remote_workers import placed

async def main():
    async with yukta.open_engine(":memory:", settings={nats.settings!r}) as engine:
        runs = [await start(engine, placed.gated_flow, {str(tmp_path)!r}) for _ in range(400)]
        for run in runs:
            await run.result()

trio.run(main)
"""
    other = subprocess.Popen([sys.executable, "-c", program], cwd=Path(__file__).parents[3])
    try:
        await until(lambda: notes(tmp_path))
        other.send_signal(signal.SIGSTOP)
        await until(lambda: "cancelled" in notes(tmp_path))
        with trio.fail_after(PATIENCE):
            assert (await (await start(engine, placed.plain_flow, 4)).result())[0] == 8
        (tmp_path / "go").touch()
        other.send_signal(signal.SIGCONT)
        await until(lambda: other.poll() is not None)
        assert other.returncode == 0
    finally:
        other.kill()
        other.wait()


async def test_a_worker_says_that_a_node_interrupted_it(engine, nats):
    worker = nats.worker("w", placed.__file__)
    await start(engine, placed.interrupting_flow)
    await until(lambda: worker.process.poll() is not None)
    assert "KeyboardInterrupt was raised in an attempt" in worker.log
