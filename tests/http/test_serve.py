"""`yukta serve`, as a real process."""

import json
import re
import signal
import socket
import stat

import pytest
import trio
from click.testing import CliRunner

from tests.forking import Forked
from tests.helpers import chain, node, session, until
from tests.http.servers import Api, ServeProcess
from tests.http.websockets import HANDSHAKE, UPGRADE, connect
from yukta import cli
from yukta_http import command

WAITING = chain(node("ask", "WAIT_FOR_SIGNAL", signal="go"))
JOBS = """
import pathlib, trio, yukta

async def work(payload, ctx):
    with open("calls", "a") as calls:
        calls.write("call\\n")
    while not pathlib.Path("go").exists():
        await trio.sleep(0.01)
    return "done"

slow = yukta.Workflow("slow")
slow.input.then(work).output(id="out")

large = yukta.Workflow("large")
large.input.then(lambda _: (yield from ["x" * 100_000] * 100)).output()
"""


async def exit_code(server):
    await until(lambda: server.process.poll() is not None)
    return server.process.returncode


def files(folder, **contents):
    for name, content in contents.items():
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / name.replace("_", ".")).write_text(text)


async def test_sigterm_lets_work_finish_and_the_next_start_takes_up_parked_runs(tmp_path):
    files(tmp_path, jobs_py=JOBS, asking_json=session(WAITING))
    start = {"sessionId": "test", "workflowId": "flow"}
    with ServeProcess(tmp_path, "--workflows", "asking.json", "jobs.py", popen=Forked) as server:
        async with Api(server.url) as api, connect(api) as listener:
            parked, large = await api.start(), await api.start(workflow="large", session="jobs")
            await api.finished(large)
            slow = await api.start(workflow="slow", session="jobs")
            await listener.subscribe(["flow", slow], event_types=["flow_completed"])
            await until((tmp_path / "calls").exists)
            async with (
                api.events(f"/api/executions/{parked}/status/stream") as of_parked,
                api.events(f"/api/sessions/jobs/executions/{slow}/results") as of_slow,
                api.events(f"/api/sessions/jobs/executions/{large}/results"),  # never read
            ):
                server.process.send_signal(signal.SIGTERM)
                await until(lambda: "Shutting down" in server.log)
                refused = await api.post("/api/workflow/start", json=start)
                assert refused.status_code == 429 and refused.headers["Retry-After"]
                assert (await api.get("/actuator/health")).status_code == 503
                counted = await api.get("/actuator/metrics/yukta.executions.rejected")
                assert counted.json()["availableTags"] == [
                    {"tag": "reason", "values": ["shutdown"]}
                ]
                async with connect(api) as late:
                    [state] = await late.subscribe(["flow", slow], include_state=True)
                    assert state["data"]["status"] == "active"
                (tmp_path / "go").touch()
                [completed], code = await listener.rest()
                assert (completed["data"]["result"], code) == ({"out": "done"}, 1001)
                assert [each async for _, each in of_slow][-1]["status"] == "SUCCESS"
                assert [each async for _, each in of_parked][-1]["status"] == "RUNNING"
                assert await exit_code(server) == 0
        assert "Traceback" not in server.log

    stored = tmp_path / ".yukta", tmp_path / ".yukta" / "yukta.db"
    assert [stat.S_IMODE(path.stat().st_mode) for path in stored] == [0o700, 0o600]

    with ServeProcess(tmp_path, popen=Forked) as server:
        async with Api(server.url) as api:
            assert (await api.finished(slow))["status"] == "SUCCESS"
            answer = f"/api/executions/{parked}/nodes/ask/signal?name=go&decision=approve"
            await api.data("POST", answer)
            assert (await api.finished(parked))["status"] == "SUCCESS"
    assert (tmp_path / "calls").read_text() == "call\n"


@pytest.mark.parametrize(
    ("arguments", "causes"),
    [
        ("--workflows missing.json", ["missing.json", "No such file"]),
        ("--workflows good.json cut.json", ["cut.json"]),
        ("--workflows good.json wrong.json", ["wrong.json", "NO_SUCH_TYPE"]),
        ("--workflows good.json twin.json", ["good.json", "twin.json", "'test'"]),
        ("--workflows broken.py", ["broken.py", "line 2", "ZeroDivisionError"]),
        ("--workflows empty.py", ["empty.py", "no yukta.Workflow"]),
        ("good.json", ["good.json", "--workflows"]),
        ("--config missing.properties", ["missing.properties"]),
        ("--yukta.apikey=hunter2", ["yukta.apikey", "did you mean 'yukta.api-key'"]),
        ("--server.port=http", ["server.port", "whole number"]),
        ("--yukta.ha.mode=postgres --store :memory:", ["needs a PostgreSQL store"]),
        ("--yukta.kv.store-type=postgres", ["spring.r2dbc.url"]),
    ],
)
def test_a_bad_start_names_its_cause(refusal, tmp_path, arguments, causes):
    good, wrong = session(chain()), session(chain(node("x", "NO_SUCH_TYPE")), id="other")
    files(tmp_path, good_json=good, twin_json=good, wrong_json=wrong, cut_json='{"sessionId": ')
    files(tmp_path, broken_py="import yukta\n1 / 0\n", empty_py="")
    message = refusal(*arguments.split())
    assert all(cause in message for cause in causes), message
    assert "hunter2" not in message


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    """What a command that must not get as far as serving prints. It runs in this process."""

    def run(*arguments):
        environment = {"HOME": str(tmp_path), "SERVER_PORT": "0", "YUKTA_STORE": None}
        outcome = CliRunner(env=environment).invoke(cli.main, ["serve", *arguments])
        assert isinstance(outcome.exception, SystemExit), outcome.exception
        return outcome.stderr

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command, "_log_to_stderr", lambda: None)  # it would outlast the test
    return run


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "", "192.0.2.1"])
@pytest.mark.parametrize("key", ["--yukta.api-key= ", "--yukta.mcp.api-key=only-for-mcp"])
def test_an_address_beyond_loopback_needs_a_key(refusal, address, key):
    # The missing file ends the command before it listens, should the guard ever let it pass.
    message = refusal(f"--server.address={address}", key, "--workflows", "missing.json")
    assert "server.address" in message and "yukta.api-key" in message


def test_a_port_in_use_is_named_before_the_store_is_touched(refusal, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = refusal(f"--server.port={port}")
    assert f"127.0.0.1:{port}" in message and "in use" in message
    assert not (tmp_path / ".yukta").exists()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    files(folder, noisy_py=NOISY)
    (folder / "yukta.properties").write_text("yukta.session.store-type=in-memory\nserver.port=1\n")
    options = "--config yukta.properties -Dyukta.tracker.max-sessions=3 --workflows noisy.py"
    with ServeProcess(folder, *options.split()) as server:
        yield server
    assert not (folder / ".yukta").exists()


NOISY = """
import logging, yukta

flow = yukta.Workflow("flow")
flow.input.then(lambda _: logging.getLogger("shop").warning("first\\nsecond\\x1b[2J")).output()
"""


async def test_log_lines_carry_the_ids_of_their_request(server):
    ids = {"X-Request-Id": "request-1", "X-Correlation-Id": "order-7"}
    async with Api(server.url) as api:
        await api.finished(await api.start({"card": "4111"}, session="noisy", headers=ids))
        other = await api.get("/api/sessions/none?token=hunter2", headers={"X-Request-Id": "a b"})
    made = other.headers["X-Request-Id"]
    await until(lambda: made in server.log)
    log = server.log
    assert re.search(r"\[request-1 order-7\].* POST /api/workflow/start -> 202 in \d+ms\n", log)
    assert re.search(rf"\[{made} {made}\].* GET /api/sessions/none -> 404 in \d+ms\n", log)
    assert re.search(r"\[request-1 order-7\] shop: first\n +second", log)
    assert not re.search("4111|hunter2|\x1b|a b", log)
    assert log.count("no effect: yukta.tracker.max-sessions\n") == 1


PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
SETTINGS_FRAME = b"\0\0\0\4\0\0\0\0\0"
GARBAGE = [
    [bytes(range(256))],
    [b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03\r\n\r\n"],
    [b"GET /\xff HTTP/1.1\r\nHost: localhost\r\n\r\n"],
    [b"GET / HTTP/1.1\r\nHost: \xff\r\n\r\n"],
    [b"POST / HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n"],
    [PREFACE[:-6] + b"XX\r\n\r\n"],
    [PREFACE + b"\xff" * 64],
    [PREFACE + SETTINGS_FRAME + b"\0\0\3\1\5\0\0\0\1\xff\xff\xff"],
    [b"GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: h2c\r\nHTTP2-Settings: \xff!\r\n\r\n"],
    [UPGRADE + b"\r\n"],
    [UPGRADE + HANDSHAKE + b"Sec-WebSocket-Protocol: \xff\xfe\r\n\r\n"],
    [UPGRADE + HANDSHAKE + b"Sec-WebSocket-Extensions: permessage-deflate; =;\xff\r\n\r\n"],
    [UPGRADE + HANDSHAKE + b"\r\n\xff\xff\xff\xff"],
    [UPGRADE + HANDSHAKE + b"\r\n", b"\xff" * 64],
    [UPGRADE + HANDSHAKE + b"\r\n", b"\x81\x82\0\0\0\0\xff\xfe"],
]


async def test_garbage_ends_only_its_own_connection(server):
    async def send(parts):
        async with await trio.open_tcp_stream("127.0.0.1", api.port) as stream:
            for part in parts:
                await stream.send_all(part)
                with trio.move_on_after(0.3):
                    await stream.receive_some()

    async with Api(server.url) as api, connect(api) as listener:
        await listener.subscribe(event_types=["flow_completed"])
        async with trio.open_nursery() as nursery:
            for parts in GARBAGE:
                nursery.start_soon(send, parts)
        id = await api.start(session="noisy")
        assert (await listener.next())["id"] == ["flow", id]
