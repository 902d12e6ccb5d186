"""A run's streams: what they hold, and that a cut one resumes with no gap and no repeat."""

import itertools
import socket

import pytest
import trio

import yukta
import yukta_http
from tests.forking import Forked
from tests.helpers import chain, node, workflow
from tests.http.servers import Api, ServeProcess

WAIT = node("wait", "WAIT_FOR_SIGNAL", signal="go")
FORKED = workflow(
    [
        node("in", "API_TRIGGER"),
        node("split", "SPLITTER", itemsPath="payload.items"),
        node("early", "CONSOLE_TERMINAL"),
        WAIT,
        node("again", "SPLITTER", itemsPath="payload.items"),
        node("late", "CONSOLE_TERMINAL"),
    ],
    "in>split split>early in>wait wait>again again>late",
)
ITEMS = {"items": [1, 2, 3]}


@pytest.fixture
def store(each_store):
    return each_store


def paths(id):
    run = f"/api/sessions/test/executions/{id}"
    return [
        f"/api/executions/{id}/status/stream",
        f"{run}/logs",
        f"{run}/logs/entries",
        f"{run}/results",
    ]


async def approve(api, id):
    await api.until("/api/approvals", len)
    await api.data("POST", f"/api/executions/{id}/nodes/wait/signal?name=go&decision=approve")


def story(snapshots):
    """What changed from each snapshot to the next."""
    states = [
        {"run": (each["status"], each["controlState"])}
        | {t["nodeId"]: t["status"] for t in each["tasks"]}
        for _, each in snapshots
    ]
    return [
        [(key, value) for key, value in after.items() if before[key] != value]
        for before, after in itertools.pairwise(states)
    ]


async def test_the_status_stream_has_a_snapshot_for_each_change(api):
    await api.save(chain(WAIT))
    id = await api.start()
    await api.until("/api/approvals", len)
    for command in ("pause", "resume"):
        await api.data("POST", f"/api/executions/{id}/{command}")
    await approve(api, id)
    snapshots = await api.all_events(paths(id)[0])
    assert [number for number, _ in snapshots] == list(range(10))
    changes = [change for [change] in story(snapshots)]
    assert set(changes[:3]) == {("in", "RUNNING"), ("in", "SUCCESS"), ("wait", "RUNNING")}
    assert changes[3:5] == [("run", ("RUNNING", "PAUSED")), ("run", ("RUNNING", "RESUMED"))]
    assert changes[-1] == ("run", ("SUCCESS", "RESUMED"))
    assert snapshots[-1][1] == await api.data("GET", f"/api/executions/{id}")


@pytest.mark.parametrize("settings", [{"yukta.execution.max-concurrent": 1}])
async def test_a_queued_run_shows_its_wait(api):
    await api.save(chain(WAIT))
    first, admitted, stopped = [await api.start() for _ in range(3)]
    await api.data("POST", f"/api/executions/{stopped}/stop")
    await approve(api, first)
    await api.finished(first)
    await approve(api, admitted)
    for id, expected in ((admitted, "QUEUED RUNNING SUCCESS"), (stopped, "QUEUED STOPPED")):
        statuses = [each["status"] for _, each in await api.all_events(paths(id)[0])]
        assert list(dict.fromkeys(statuses)) == expected.split()


async def test_without_history_the_status_stream_begins_with_the_present(api):
    await api.save(chain())
    id = await api.start()
    [last] = await api.all_events(f"{paths(id)[0]}?includeHistory=false")
    assert last == (await api.all_events(paths(id)[0]))[-1]


async def test_a_terminal_ends_among_the_results_when_it_does(api):
    await api.save(FORKED)
    id = await api.start(ITEMS)
    async with api.events(paths(id)[3]) as stream:
        events = [await anext(stream) for _ in range(4)]
        await approve(api, id)
        events += [event async for event in stream]
    assert [(n, e["sequence"]) for n, e in events] == [(n, n) for n in range(9)]
    assert [(e["nodeId"], e["payload"] or e["status"]) for _, e in events] == [
        *((name, each) for name in ("early", "late") for each in (1, 2, 3, "SUCCESS")),
        (None, "SUCCESS"),
    ]
    assert await api.all_events(f"{paths(id)[3]}?nodeId=early") == [*events[:4], events[-1]]


async def test_results_in_json_go_on_from_their_cursor(api):
    await api.save(FORKED)
    id = await api.start(ITEMS)
    await api.until(f"/api/executions/{id}", lambda run: run["tasks"][2]["endTime"])
    first = (await api.get(paths(id)[3])).json()
    assert (first["complete"], first["status"], first["nextCursor"]) == (False, None, 4)
    await approve(api, id)
    await api.finished(id)
    rest = (await api.get(paths(id)[3], params={"afterCursor": 4})).json()
    assert (rest["complete"], rest["status"], rest["truncated"]) == (True, "SUCCESS", False)
    assert first["events"] + rest["events"] == [e for _, e in await api.all_events(paths(id)[3])]


@pytest.mark.parametrize(
    "settings", [{"yukta.results.retained-events": 2, "yukta.logs.max-lines": 5}]
)
async def test_what_a_cap_removed_is_marked_and_keeps_its_numbers(api):
    await api.save(workflow(FORKED["nodes"][:3]))
    id = await api.start({"items": list(range(50))})
    await api.finished(id)
    page = (await api.get(paths(id)[3])).json()
    assert page["truncated"]
    assert [(e["sequence"], e["payload"]) for e in page["events"][:2]] == [(48, 48), (49, 49)]
    (number, notice), *lines = await api.all_events(paths(id)[1])
    assert f"{number + 1} earlier lines were dropped" in notice
    assert [n for n, _ in lines] == list(range(number + 1, 50))


async def test_a_line_break_in_a_log_line_forges_no_event(api):
    await api.save(workflow([node("in", "API_TRIGGER"), node("out", "CONSOLE_TERMINAL")]))
    id = await api.start("a\n\nid: 7\rdata: b")
    [(number, text)] = await api.all_events(paths(id)[1])
    assert number == 0
    assert text.endswith(
        "[INFO] [out/CONSOLE_TERMINAL] STDOUT: Consuming message: a\n\nid: 7\ndata: b"
    )


@pytest.mark.parametrize("stream", range(4))
async def test_a_stream_cut_after_each_event_resumes_exactly(api, stream):
    await api.save(FORKED)
    id = await api.start(ITEMS)
    path, seen = paths(id)[stream], []
    while True:
        if len(seen) == 3:
            await approve(api, id)
        async with api.events(path, seen[-1][0] if seen else None) as events:
            if (event := await anext(events, None)) is None:
                break
            seen.append(event)
    assert len(seen) >= 6
    assert [number for number, _ in seen] == list(range(len(seen)))
    assert seen == await api.all_events(path)


async def test_a_slow_reader_misses_nothing(api, engine):
    async def rows(count):
        for number in range(count):
            yield {"number": number, "filling": "x" * 1000}

    flow = yukta.Workflow("flow")
    flow.input.then(rows).output()
    await engine.define("test", flow)
    id = await api.start(20_000)
    async with api.events(paths(id)[3]) as events:
        await api.finished(id)
        numbers = [e["payload"]["number"] async for _, e in events if e["kind"] == "RESULT"]
    assert numbers == list(range(20_000))


TICKING = """
import os, trio, yukta

async def count(limit, ctx: yukta.Context):
    for number in range(ctx.state.get("next", 0), limit):
        await trio.sleep(0.002)
        while number == limit - 1 and not os.path.exists("last life"):
            await trio.sleep(0.01)
        ctx.state["next"] = number + 1
        yield number

async def note(number, ctx: yukta.Context):
    ctx.log(number)
    return number

async def pause(value):
    await trio.sleep(0.02)
    return value

flow = yukta.Workflow("flow")
flow.input.then(count).then(note).output("numbers")
step = flow.input
for number in range(20):
    step = step.then(pause, id=f"pause{number}")
step.output("paused")
"""


async def test_streams_resume_exactly_after_the_server_is_killed(tmp_path):
    (tmp_path / "test.py").write_text(TICKING)
    id, seen = None, [[], [], [], []]

    async def read(api, path, events, most):
        async with api.events(path, events[-1][0] if events else None) as stream:
            async for event in stream:
                events.append(event)
                if len(events) == most:
                    break

    for most in (7, 20, None):
        if most is None:
            (tmp_path / "last life").touch()
        with ServeProcess(tmp_path, "--workflows", "test.py", popen=Forked) as server:
            async with Api(server.url) as api:
                id = id or await api.start(200)
                async with trio.open_nursery() as nursery:
                    for path, events in zip(paths(id), seen, strict=True):
                        nursery.start_soon(read, api, path, events, most)
                if most is None:
                    assert seen == [await api.all_events(path) for path in paths(id)]
                else:
                    assert (await api.data("GET", f"/api/executions/{id}"))["status"] == "RUNNING"
    for events in seen:
        assert [number for number, _ in events] == list(range(len(events)))
    assert [e["payload"] for _, e in seen[3] if e["nodeId"] == "numbers"] == [*range(200), None]
    assert all(len(changes) == 1 for changes in story(seen[0]))


async def test_the_event_feed_filters_by_run_type_and_severity(api):
    await api.save(chain(WAIT))
    id, other = await api.start(), await api.start()
    async with (
        api.events(f"/api/events/stream?executionId={id}&type=controloutcome") as commands,
        api.events("/api/events/stream?severity=ERROR&type=WorkflowStatusChanged") as errors,
    ):
        await api.data("POST", f"/api/executions/{other}/pause")
        await api.data("POST", f"/api/executions/{other}/stop")
        await api.data("POST", f"/api/executions/{id}/nodes/wait/signal?name=go&decision=reject")
        (number, command), (_, error) = await anext(commands), await anext(errors)
    assert (number, command["type"], command["severity"]) == (0, "ControlOutcome", "INFO")
    assert command["event"].items() >= {"executionId": id, "command": "SignalNodeCommand"}.items()
    assert error["event"].items() >= {"executionId": id, "status": "FAILURE"}.items()


@pytest.mark.parametrize("settings", [{"yukta.limits.max-streams": 1}])
async def test_streams_are_capped_and_a_vanished_client_frees_its_place(api):
    with socket.create_connection(("127.0.0.1", api.port)) as first:
        first.sendall(b"GET /api/events/stream HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert b" 200 " in await trio.to_thread.run_sync(first.recv, 1000)
        refused = await api.get("/api/events/stream")
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    with trio.fail_after(10):
        while (await api.head("/api/events/stream")).status_code != 200:
            await trio.sleep(0.01)


@pytest.mark.parametrize("each_store", [":memory:"])
async def test_an_idle_stream_gets_a_heartbeat_every_15_seconds(autojump_clock, engine):
    sent, requests = [], iter([{"type": "http.request"}])

    async def receive():
        return next(requests, None) or await trio.sleep_forever()

    async def send(message):
        sent.append((trio.current_time(), message.get("body")))

    scope = {"type": "http", "method": "GET", "scheme": "http", "http_version": "1.1"}
    scope |= {
        "path": "/api/events/stream",
        "query_string": b"",
        "headers": [(b"host", b"localhost")],
    }
    with trio.move_on_after(40):
        await yukta_http.create_app(engine)(scope, receive, send)
    assert sent == [(0, None), (15, b": ping\n\n"), (30, b": ping\n\n")]
