"""A placed node behaves as it would in the engine's own process."""

import asyncio
import os

import nats as client_library
import pytest
import trio

import yukta
from tests.helpers import chain, node, results, start, until
from tests.http.servers import serving
from tests.http.websockets import connect
from tests.plugins.remote_workers import placed
from tests.plugins.remote_workers.helpers import lines, notes

PLACED = {"placement": {}}


async def failure(run):
    with pytest.raises(yukta.ExecutionFailed) as failed:
        await run.results()
    return failed.value


@pytest.mark.parametrize("flow", [placed.plain_flow, placed.on_trio_flow, placed.on_asyncio_flow])
async def test_each_kind_of_function_runs_on_the_worker(engine, nats, flow):
    assert await results(engine, flow, 21) == [[42, nats.steady.process.pid]]


async def test_an_asyncio_program_places_its_nodes(nats):
    async def program():
        async with yukta.aio.open_engine(":memory:", settings=nats.settings) as engine:
            session = await engine.define("shop", placed.plain_flow)
            return await session.run(placed.plain_flow, 1)

    assert await trio.to_thread.run_sync(asyncio.run, program()) == [2, nats.steady.process.pid]


async def test_a_pools_name_stays_text(engine):
    assert await results(engine, placed.oddly_placed_flow, "é") == ["é"]


async def test_node_types_give_what_they_give_locally(engine):
    def flow(**engine):
        mapping = {"n": "payload", "at": "sequenceNumber", "from": "sourceNodeId"}
        again = {"mode": "PROJECTION", "mapping": {"n": "payload.n + 1", "at": "payload.at"}}
        loop = {"targetConfig": again, "exitCondition": "payload.n > 3", "delayInterval": "1ms"}
        return chain(
            node("split", "SPLITTER", itemsPath="payload.items", engine=engine),
            node("map", "MAPPER", mode="PROJECTION", mapping=mapping, engine=engine),
            node("wait", "DELAY", delayMs=1, engine=engine),
            node("loop", "LOOP_PREDICATE", targetPluginId="MAPPER", **loop, engine=engine),
        )

    expected = [{"n": 4, "at": 1}, {"n": 8, "at": 2}]
    assert await results(engine, flow(), {"items": [1, 7]}) == expected
    assert await results(engine, flow(**PLACED), {"items": [1, 7]}) == expected


async def test_the_allow_list_holds_for_a_type_inside_another(engine):
    inner = {"targetPluginId": "FILTER", "targetConfig": {"condition": "true"}}
    run = await start(engine, chain(node("loop", "LOOP_PREDICATE", **inner, engine=PLACED)), {})
    assert "FILTER is not in its yukta.workers.plugin-types" in (await failure(run)).error


async def test_a_type_that_no_worker_allows_waits_and_says_so(engine):
    run = await start(engine, chain(node("f", "FILTER", condition="true", engine=PLACED)), {})
    async for line in run.logs():
        assert line.text == "Waiting for a worker of 'default' that runs FILTER"
        break
    await run.stop("CANCEL")
    assert await run.wait() == "STOPPED"


async def test_the_context_is_that_of_the_run(engine):
    local = yukta.Workflow("knowing")
    local.input.then(placed.each).then(placed.facts).port("odd").output()
    seen = []
    for flow in (local, placed.knowing):
        run = await start(engine, flow, [1, 2, 3])
        rows = await run.results()
        assert [row[7] for row in rows] == [run.id] * 2
        assert len({id for row in rows for id in row[8:]}) == 4
        seen.append([row[:7] for row in rows])
    assert seen[0] == seen[1] and [row[:2] for row in seen[1]] == [[1, 1], [6, 3]]


@pytest.mark.parametrize(
    ("kind", "tries", "error", "cls"),
    [
        ("flaky", 3, "Flaky: no luck", ConnectionError),
        ("cause", 3, "RuntimeError: wrapped", RuntimeError),
        ("key", 1, "KeyError: 'no luck'", KeyError),
        ("bad", 1, "BadInput: no luck", yukta.BadInput),
    ],
)
async def test_errors_keep_their_types_and_logs_come_back(engine, kind, tries, error, cls):
    run = await start(engine, placed.failing_flow, kind)
    failed = await failure(run)
    assert failed.error == error and isinstance(failed.cause, cls)
    assert 'placed.py", line' in failed.traceback
    own = [line.split() for line in await lines(run) if line[0].isdigit()]
    assert own == [[str(number + 1), own[0][1]] for number in range(tries)]


async def test_a_payload_of_the_wrong_type_is_not_retried(engine):
    run = await start(engine, placed.refusing_flow, "seven")
    assert (await failure(run)).error.startswith("BadInput: the payload is no int")
    assert not any("Attempt 1 failed" in line for line in await lines(run))


async def test_a_node_can_put_off_its_retry(engine):
    run = await start(engine, placed.put_off_flow)
    async for line in run.logs():
        if line.text.startswith("Attempt"):
            break
    assert line.text.endswith("next in 3.6e+03 s: RetryAfter: later")
    await run.stop("CANCEL")


async def test_a_function_gets_a_failure_and_no_session_data(engine):
    [error] = await results(engine, placed.remembering)
    assert error.startswith("BadInput: session data stays with the engine")


async def test_a_large_start_payload_stays_behind(engine):
    assert await results(engine, placed.peeking, [False, "x" * 70_000]) == [0]
    failed = await failure(await start(engine, placed.peeking, [True, "x" * 70_000]))
    assert "more than 64 KiB is not sent" in failed.error


async def test_a_secret_is_the_workers_and_never_crosses(engine, nats):
    heard = []

    async def tap():
        async def hear(message):
            heard.append(message.data)

        token = nats.settings["yukta.workers.token"]
        client = await client_library.connect(f"nats://{nats.address}", token=token)
        await client.subscribe(">", cb=hear)
        await client.flush()
        return client

    client = await engine.in_asyncio(tap)
    label = "decrypted:mail.token"
    assert await results(engine, placed.leaky_flow, False) == [{"secret": label, "length": 13}]
    run = await start(engine, placed.leaky_flow, True)
    assert (await failure(run)).error == f"ValueError: {label}" and label in await lines(run)
    await engine.in_asyncio(client.drain)
    assert f"ValueError: {label}".encode() in b"".join(heard)
    assert b"horse" not in b"".join(heard)


@pytest.mark.parametrize("payload", ["x" * 70_000, 70_000], ids=["input", "output"])
async def test_a_message_over_the_limit_fails_its_attempt_only(engine, payload):
    failed = await failure(await start(engine, placed.sized_flow, payload))
    assert "max_payload of 65536 bytes" in failed.error
    runs = [await start(engine, placed.sized_flow, each) for each in ["x" * 60_000, 60_000] * 3]
    assert [await run.result() for run in runs] == [60_000, "x" * 60_000] * 3


async def test_attempts_wait_for_a_slot_and_no_clock_counts_that(nats, tmp_path):
    async with (
        yukta.open_engine(":memory:", settings=nats.settings) as engine,
        serving(engine) as api,
        connect(api) as socket,
    ):
        busy = [await start(engine, placed.gated_flow, str(tmp_path)) for _ in range(2)]
        await until(lambda: [each.used_slots for each in engine.workers()] == [2])
        await socket.subscribe(["flow"], event_types=["dispatch_deferred"])
        waiting = await start(engine, placed.prompt_flow, "in time")
        [frame] = await socket.until("dispatch_deferred")
        assert frame["data"] == {"flow_id": waiting.id, "step_id": "prompt"}
        [row] = await api.data("GET", "/api/workers")
        assert row.pop("registeredAt") < row.pop("leaseUntil")
        assert row == {
            "workerId": "steady",
            "pools": ["default", "a.b *> \r\nPUB"],
            "pluginTypes": ["DELAY", "LOOP_PREDICATE", "MAPPER", "PYTHON", "SPLITTER"],
            "capacity": 2,
            "usedSlots": 2,
            "draining": False,
        }
        await trio.sleep(1)  # the node's timeout
        (tmp_path / "go").touch()
        assert await waiting.result() == "in time"
        assert [await run.wait() for run in busy] == ["SUCCESS"] * 2


async def test_a_timeout_counts_once_a_worker_has_begun(engine):
    failed = await failure(await start(engine, placed.overdue_flow))
    assert failed.error == "TimeoutError: the attempt took longer than 0.05 s"


async def test_a_stop_cancels_what_runs_and_what_waits_never_begins(engine, tmp_path):
    runs = [await start(engine, placed.gated_flow, str(tmp_path)) for _ in range(2)]
    await until(lambda: len(notes(tmp_path)) == 2)
    runs.insert(0, await start(engine, placed.gated_flow, str(tmp_path)))
    for run in runs:
        await run.stop("CANCEL")
    await until(lambda: notes(tmp_path).count("cancelled") == 2)
    (tmp_path / "go").touch()
    await results(engine, placed.gated_flow, str(tmp_path))  # which is queued behind the third
    kinds = sorted(line.split()[0] for line in notes(tmp_path))
    assert kinds == ["began"] * 3 + ["cancelled"] * 2 + ["ended"]


async def test_a_generator_streams_in_order(engine):
    assert await results(engine, placed.counting_flow, 1000) == list(range(1000))


async def test_a_generator_may_yield_inside_its_own_cancel_scope(engine):
    *numbers, last = await results(engine, placed.impatient_flow)
    assert last == "cut short" and numbers == list(range(len(numbers))) and len(numbers) < 1000


async def test_a_generator_is_held_back_and_closed(engine, tmp_path):
    async def stuck(number):
        await trio.sleep_forever()

    flow = yukta.Workflow("endless")
    flow.input.then(placed.endless).then(stuck).output()
    run = await start(engine, flow, str(tmp_path))
    made = len(await until(lambda: notes(tmp_path)))
    while made < 2000:
        await trio.sleep(0.2)
        if made == (made := len(notes(tmp_path))):
            break
    assert made < 2000
    await run.stop("CANCEL")
    await until(lambda: notes(tmp_path)[-1] == "closed")


async def test_an_undo_runs_in_the_pool_too(engine, nats, tmp_path):
    await (await start(engine, placed.undoing, str(tmp_path))).wait()
    pid = nats.steady.process.pid
    assert await until(lambda: notes(tmp_path)) == [f"undone {pid} {pid}"] and pid != os.getpid()


async def test_a_success_after_a_cancellation_is_undone(engine, nats, tmp_path):
    run = await start(engine, placed.overrunning, str(tmp_path))
    assert await run.wait() == "FAILURE"
    await until(lambda: notes(tmp_path) == ["began", f"undone late {nats.steady.process.pid}"])
    assert "too late to stop" in await lines(run)


async def test_a_run_outlasts_its_engine(nats, database, tmp_path):
    settings = nats.settings | {"yukta.execution.shutdown-timeout": "0s"}
    async with yukta.open_engine(database, settings=settings) as engine:
        run = await start(engine, placed.gated_flow, str(tmp_path))
        await until(lambda: notes(tmp_path))
    await until(lambda: "cancelled" in notes(tmp_path))
    (tmp_path / "go").touch()
    async with yukta.open_engine(database, settings=settings) as engine:
        await engine.define("test", placed.gated_flow)
        assert await (await engine.execution(run.id)).result() == nats.steady.process.pid
    first, _, second, _ = notes(tmp_path)
    assert first == second


async def test_any_kind_of_number_can_be_measured(engine):
    seen = []
    engine.observe(seen.append, types=[yukta.events.Measurement])
    assert await results(engine, placed.measuring_flow) == [1]
    await until(lambda: {("hit", 1), ("price", 1.5)} <= {(each.name, each.value) for each in seen})
