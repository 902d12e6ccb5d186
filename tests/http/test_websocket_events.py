"""What the WebSocket tells of real runs: each type of event, its numbers, and the state."""

import time
from datetime import datetime

import pytest
import trio

import yukta
from tests.helpers import chain, node, open_approvals, session, start, workflow
from tests.http.websockets import connect

WAIT = node("ask", "WAIT_FOR_SIGNAL", signal="go")


@pytest.fixture
def store(each_store):
    return each_store


async def watched(engine, api, flow, payload=None):
    """All the frames of one run, checked for what every event has."""
    began = int(time.time() * 1000)
    async with connect(api) as socket:
        await socket.subscribe(["flow"])
        run = await start(engine, flow, payload)
        frames = await socket.until("flow_deactivated")
        assert await socket.so_far() == []
        [state] = await socket.subscribe(["flow", run.id], include_state=True)
    assert [*numbers(frames), state["sequence"]] == list(range(len(frames) + 1))
    assert frames[0]["type"] == "flow_started"
    for frame in frames:
        assert frame.keys() == {"type", "sub_id", "id", "data", "timestamp", "sequence"}
        assert (frame["id"], frame["data"].pop("flow_id")) == (["flow", run.id], run.id)
        assert began - 1000 <= frame["timestamp"] <= time.time() * 1000 + 1000
        assert ("step_id" in frame["data"]) != frame["type"].startswith("flow_")
        if frame["type"].startswith(("work_", "comp_", "retry_")):
            assert frame["data"]["token"]
    return frames


def numbers(frames):
    return [frame["sequence"] for frame in frames]


def types(frames, step=None):
    return [frame["type"] for frame in frames if frame["data"].get("step_id") == step]


def data(frames, type, step=None):
    return [f["data"] for f in frames if f["type"] == type and f["data"].get("step_id") == step]


def is_time(text):
    return datetime.fromisoformat(text).tzinfo is not None


def using(function):
    flow = yukta.Workflow("flow")
    flow.input.then(function, id="work").output(id="out")
    return flow


def failing(times):
    failures = [ConnectionError("busy")] * times

    async def call(payload):
        if failures:
            raise failures.pop()
        return payload

    return call


@pytest.mark.parametrize("pure", [False, True])
async def test_a_run_that_succeeds(engine, api, pure):
    double = yukta.node(pure=pure)(lambda order: {"total": order["price"] * 2})
    frames = await watched(engine, api, using(double), {"price": 21})
    assert types(frames) == ["flow_started", "flow_completed", "flow_deactivated"]
    story = ["step_started", "work_started", "work_succeeded", "attribute_set", "step_completed"]
    assert types(frames, "work") == types(frames, "out") == story
    [started], [completed], [over] = (data(frames, type) for type in types(frames))
    assert started["init"] == {"price": [21]}
    assert started["metadata"] == {"session_id": "test", "workflow_id": "flow"}
    assert [each["id"] for each in started["plan"]["nodes"]][1:] == ["work", "out"]
    assert completed["result"] == {"out": {"total": 42}}
    assert (over["status"], over["yukta_status"]) == ("completed", "SUCCESS")
    [step], [work], [worked], [recorded], [done] = (data(frames, type, "work") for type in story)
    assert step["inputs"] == work["inputs"] == {"price": 21}
    assert step["work_items"] == {work["token"]: {"price": 21}}
    assert worked["token"] == work["token"]
    assert worked["outputs"] == recorded["value"] == done["outputs"] == {"total": 42}
    assert recorded["key"] == "work" and type(done["duration"]) is int


async def test_each_message_at_each_node_has_a_token_of_its_own(engine, api):
    flow = chain(node("split", "SPLITTER", itemsPath="payload.items"))
    frames = await watched(engine, api, flow, {"items": [1, 2, 2]})
    assert [each["value"] for each in data(frames, "attribute_set", "split")] == [1, 2, 2]
    begun, ended = (
        sorted(frame["data"]["token"] for frame in frames if frame["type"] == type)
        for type in ("work_started", "work_succeeded")
    )
    assert begun == ended == sorted(set(begun))
    assert len(data(frames, "work_started", "out")) == 3
    assert data(frames, "flow_completed")[0]["result"] == {"out": 2}


async def test_a_run_that_is_retried_and_fails(engine, api):
    frames = await watched(engine, api, using(yukta.node(attempts=3, backoff=0.001)(failing(3))))
    retry = ["work_started", "work_not_completed", "retry_scheduled"]
    last = ["work_started", "work_failed", "step_failed"]
    assert types(frames, "work") == ["step_started", *retry, *retry, *last]
    assert types(frames) == ["flow_started", "flow_failed", "flow_deactivated"]
    assert len({each["token"] for each in data(frames, "work_started", "work")}) == 1
    retries = data(frames, "retry_scheduled", "work")
    assert [each["retry_count"] for each in retries] == [1, 2]
    assert all(is_time(each["next_retry_at"]) for each in retries)
    for type in (*retry[1:], *last[1:]):
        assert "busy" in data(frames, type, "work")[0]["error"]
    [failed], [after] = data(frames, "flow_failed"), data(frames, "step_failed", "out")
    assert "busy" in failed["error"] and failed["yukta_status"] == "FAILURE"
    assert after["error"] and after["yukta_status"] == "UPSTREAM_FAILED"
    assert data(frames, "flow_deactivated")[0]["status"] == "failed"


@pytest.mark.parametrize("name", ["retry_scheduled", "work_retry_scheduled"])
async def test_a_retry_has_two_names_in_a_filter(engine, api, name):
    async with connect(api) as socket:
        await socket.subscribe(event_types=[name])
        await (await start(engine, using(yukta.node(attempts=2, backoff=0)(failing(1))))).wait()
        assert types(await socket.so_far(), "work") == ["retry_scheduled"]


async def test_a_node_goes_on_after_a_failed_message_if_its_policy_says_so(engine, api):
    engine.register(yukta.node(type="FLAKY")(failing(1)))
    frames = await watched(
        engine, api, chain(node("work", "FLAKY", engine={"onError": "CONTINUE"}))
    )
    assert types(frames, "work")[1:] == ["work_started", "work_failed", "step_completed"]
    assert "flow_completed" in types(frames)


async def test_the_nodes_of_a_stopped_run_are_skipped(engine, api):
    async def stop():
        [approval] = await open_approvals(engine)
        await (await engine.execution(approval.execution_id)).stop("CANCEL")

    await engine.load(session(chain(WAIT)))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(stop)
        frames = await watched(engine, api, chain(WAIT))
    for step in ("ask", "out"):
        [skipped] = data(frames, "step_skipped", step)
        assert skipped["reason"] and skipped["yukta_status"] in ("STOPPED", "CANCELLED")
    [failed] = data(frames, "flow_failed")
    assert failed["error"] and failed["yukta_status"] == "STOPPED"


@pytest.mark.parametrize(("failures", "end"), [(1, "comp_succeeded"), (2, "comp_failed")])
async def test_work_is_undone_before_the_run_is_deactivated(engine, api, failures, end):
    flow = yukta.Workflow("flow")
    reserve = yukta.node(undo=failing(failures), attempts=2, backoff=0.001)(failing(0))
    flow.input.then(reserve, id="work").then(failing(1), id="ship").output()
    frames = await watched(engine, api, flow, 1)
    undoing = [frame for frame in frames if frame["type"].startswith("comp_")]
    assert types(undoing, "work") == ["comp_started", "comp_retry_scheduled", "comp_started", end]
    [work] = data(frames, "work_succeeded", "work")
    assert {frame["data"]["token"] for frame in undoing} == {work["token"]}
    retry = undoing[1]["data"]
    assert (
        retry["retry_count"] == 1 and is_time(retry["next_retry_at"]) and "busy" in retry["error"]
    )
    assert ("busy" in undoing[-1]["data"].get("error", "")) == (end == "comp_failed")


async def test_the_catalogue_tells_of_its_changes(engine, api):
    async with connect(api) as socket:
        [before] = await socket.subscribe(["catalog"], include_state=True)
        for _ in range(2):
            engine.register(yukta.node(type="FLAKY")(failing(0)))
        details = await api.data("GET", "/api/plugins/FLAKY")
        engine.unregister("FLAKY")
        frames = await socket.so_far()
        [after] = await socket.subscribe(["catalog"], include_state=True)
    assert [(frame["type"], frame["id"], frame["data"]) for frame in frames] == [
        ("step_registered", ["catalog"], {"step": details | {"id": "FLAKY"}}),
        ("step_updated", ["catalog"], {"step": details | {"id": "FLAKY"}}),
        ("step_unregistered", ["catalog"], {"step_id": "FLAKY"}),
    ]
    assert [*numbers(frames), after["sequence"]] == [before["sequence"] + n for n in range(4)]


async def test_the_state_of_a_run(engine, api):
    nodes = [node("in", "API_TRIGGER"), WAIT, *(node(id, "RESULT_TERMINAL") for id in "ab")]
    tagged = session(workflow(nodes, "in>a in>ask ask>b")) | {"tags": {"team": "billing"}}
    run = await (await engine.load(tagged)).start("flow", {"n": 1})
    [approval] = await open_approvals(engine)
    async with connect(api) as socket:
        [waiting] = await socket.subscribe(["flow", run.id], include_state=True)
        await approval.answer("reject")
        frames = await socket.until("flow_deactivated")
        [ended] = await socket.subscribe(["flow", run.id], include_state=True)
    assert [*numbers(frames), ended["sequence"]] == list(
        range(waiting["sequence"], ended["sequence"] + 1)
    )
    waiting, ended = waiting["data"], ended["data"]
    assert (waiting["status"], waiting["yukta_status"]) == ("active", "RUNNING")
    assert waiting["labels"] == {"team": "billing"}
    [result] = waiting["attributes"]["a"]
    assert (result["value"], result["step"]) == ({"n": 1}, "a") and is_time(result["set_at"])
    steps = {id: step["status"] for id, step in waiting["executions"].items()}
    assert steps == {"in": "completed", "a": "completed", "ask": "active", "b": "pending"}
    assert (ended["status"], ended["executions"]["ask"]["status"]) == ("failed", "failed")
    assert ended["error"] and ended["executions"]["ask"]["error"]
    for name in ("created_at", "completed_at", "deactivated_at", "last_updated"):
        assert is_time(ended[name])


@pytest.mark.parametrize("settings", [{"yukta.execution.max-concurrent": 1}])
@pytest.mark.parametrize("witnessed", [False, True])
async def test_a_queued_run_starts_when_it_gets_its_slot(engine, api, witnessed):
    async with connect(api) as witness, connect(api) as socket:
        if witnessed:
            await witness.subscribe()
        first = await start(engine, chain(WAIT))
        second = await start(engine, chain(id="next"))
        [state] = await socket.subscribe(["flow", second.id], include_state=True)
        await first.stop("CANCEL")
        frames = await socket.until("flow_deactivated")
    assert (state["data"]["yukta_status"], state["sequence"]) == ("QUEUED", 0)
    assert (frames[0]["type"], numbers(frames)) == ("flow_started", list(range(len(frames))))
    assert types(frames, "in")[0] == "step_started"


async def test_a_secret_shows_in_no_frame(engine, api, monkeypatch):
    async def leak(_, ctx):
        if ctx.attempt == 1:
            raise ConnectionError(ctx.secret("pass"))
        return ctx.secret("pass")

    monkeypatch.setenv("YUKTA_SECRET_PASS", "hunter2")
    told = str(await watched(engine, api, using(yukta.node(attempts=2, backoff=0)(leak))))
    assert "decrypted:pass" in told and "hunter2" not in told


async def test_every_connection_gets_the_same_numbers_and_a_filter_leaves_gaps(engine, api):
    async with connect(api) as some, connect(api) as one, connect(api) as two:
        await some.subscribe(event_types=["step_completed"])
        await one.subscribe()
        await two.subscribe(["flow"])
        runs = [await start(engine, using(failing(0)), number) for number in range(3)]
        for run in runs:
            await run.wait()
        frames = await one.so_far()
        assert await two.so_far() == frames
        assert await some.so_far() == [each for each in frames if each["type"] == "step_completed"]
    for run in runs:
        own = [frame for frame in frames if frame["id"] == ["flow", run.id]]
        assert own and numbers(own) == list(range(len(own)))


def busy(go_on):
    """A flow that passes numbers on for as long as *go_on* says."""

    async def count(_):
        number = 0
        while go_on():
            yield (number := number + 1)
            await trio.sleep(0.003)

    flow = yukta.Workflow("flow")
    flow.input.then(count).then(failing(0), id="work").output(id="out")
    return flow


@pytest.mark.parametrize("witnessed", [False, True])
async def test_a_busy_run_goes_on_from_its_state_with_no_gap_and_no_repeat(engine, api, witnessed):
    ids, working = "abc", True
    async with connect(api) as witness, connect(api) as socket:
        if witnessed:
            await witness.subscribe()
        run = await start(engine, busy(lambda: working))
        await anext(run.stream())
        for id in ids:
            await socket.send(
                "subscribe", sub_id=id, aggregate_ids=[["flow", run.id]], include_state=True
            )
            await trio.sleep(0.005)
        frames = await socket.so_far()
        working = False
        total = len(await run.results())
        frames += await socket.so_far()
        whole = await witness.so_far()
    for id in ids:
        acknowledgement, *events = (frame for frame in frames if frame["sub_id"] == id)
        [state] = acknowledgement["items"]
        first = state["sequence"]
        assert numbers(events) == list(range(first, first + len(events)))
        assert events[-1]["type"] == "flow_deactivated"
        [latest] = state["data"]["attributes"]["out"]
        later = [each["value"] for each in data(events, "attribute_set", "out")]
        assert [latest["value"], *later] == list(range(latest["value"], total + 1))
        if witnessed:
            assert [each | {"sub_id": "a"} for each in events] == whole[first:]
