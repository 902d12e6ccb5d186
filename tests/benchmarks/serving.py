"""The workloads of `yukta serve`, with its default store, under load from this second process."""

import contextlib
import json
import os
import re
import resource
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

import trio
import trio_websocket

import yukta
from tests.helpers import chain, node, session
from tests.http.servers import ServeProcess

CLIENTS, SECONDS, STREAMS, MESSAGES = 32, 3.0, 5000, 100_000
STEP = {"mode": "PROJECTION", "dropOriginal": False, "mapping": {"n": "payload.n + 1"}}
SESSION = session(
    chain(node("step", "MAPPER", **STEP), id="one"),
    chain(*(node(f"s{i}", "MAPPER", **STEP) for i in range(10)), id="ten"),
    chain(node("wait", "WAIT_FOR_SIGNAL", signal="go"), id="parking"),
    chain(node("split", "SPLITTER", itemsPath="payload.items"), id="stream"),
    id="bench",
)


def check(holds, what):
    if not holds:
        raise RuntimeError(what)


class Client:
    """One kept-alive connection. It uses no library, so that the load costs little."""

    def __init__(self, stream):
        self.stream, self._unread = stream, b""

    async def send(self, method, path, body=None, accept="application/json"):
        data = b"" if body is None else json.dumps(body).encode()
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAccept: {accept}\r\n"
        head += f"Content-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n"
        await self.stream.send_all(head.encode() + data)
        while b"\r\n\r\n" not in self._unread:
            await self._read()
        self.head, self._unread = self._unread.split(b"\r\n\r\n", 1)
        check(self.head.startswith(b"HTTP/1.1 20"), f"{path}: {self.head} {self._unread}")

    async def _read(self):
        check(part := await self.stream.receive_some(1 << 20), "the server closed the connection")
        self._unread += part

    async def call(self, method, path, body=None):
        await self.send(method, path, body)
        length = int(re.search(rb"content-length: (\d+)", self.head)[1])
        while len(self._unread) < length:
            await self._read()
        reply, self._unread = self._unread, b""
        return json.loads(reply)["data"]

    async def start(self, workflow, payload):
        body = {"sessionId": "bench", "workflowId": workflow, "payload": payload}
        return (await self.call("POST", "/api/workflow/start", body))["executionId"]

    async def read_stream(self):
        parts = [self._unread]
        while not b"".join(parts[-2:]).endswith(b"\r\n0\r\n\r\n"):
            parts.append(await self.stream.receive_some(1 << 20))
        return b"".join(parts)


async def connect(port):
    return Client(await trio.open_tcp_stream("127.0.0.1", port))


@contextlib.contextmanager
def server(*arguments):
    Path("bench.json").write_text(json.dumps(SESSION))
    with ServeProcess(Path.cwd(), "--workflows", "bench.json", *arguments) as serving:
        yield int(serving.url.rpartition(":")[2]), serving.process.pid


async def per_second(port, action):
    clients, done = [await connect(port) for _ in range(CLIENTS)], []

    async def repeat(client, deadline):
        while time.perf_counter() < deadline:
            done.append(await action(client))

    for seconds in (0.5, SECONDS):  # the first round warms up
        began, before = time.perf_counter(), len(done)
        async with trio.open_nursery() as nursery:
            for client in clients:
                nursery.start_soon(repeat, client, began + seconds)
    return (len(done) - before) / (time.perf_counter() - began), done


async def bare_route():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, Path(__file__).with_name("bare_route.py"), str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            process.stderr.readline()  # which says that it listens
            rate, _ = await per_second(port, lambda client: client.start("one", {"n": 0}))
        finally:
            process.kill()
    return rate, "requests/s"


async def starts(workflow):
    with server() as (port, _):
        rate, accepted = await per_second(port, lambda client: client.start(workflow, {"n": 0}))
        client, succeeded = await connect(port), []
        path = "/api/workflow/bench/history?status=SUCCESS&limit=1000&cursor="
        while page := await client.call("GET", path + "".join(succeeded[-1:])):
            succeeded += [run["executionId"] for run in page]
    check(sorted(accepted) == sorted(succeeded), "an accepted run has not succeeded")
    return rate, "starts/s"


async def start_then_status():
    async def both(client):  # any 404 fails the workload
        id = await client.start("one", {"n": 0})
        check((await client.call("GET", f"/api/executions/{id}"))["status"] == "SUCCESS", id)

    with server() as (port, _):
        return (await per_second(port, both))[0], "pairs/s"


def resident(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


async def idle_streams():
    """Status streams, each of a parked run of its own."""
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (2 * STREAMS, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    with server() as (port, pid):
        starter, readers = await connect(port), []
        ids = [await starter.start("parking", {}) for _ in range(STREAMS + 100)]
        for number, id in enumerate(ids):
            if number == 100:
                before = resident(pid)
            readers.append(await connect(port))
            await readers[-1].send("GET", f"/api/executions/{id}/status/stream")
        await trio.sleep(1)
        return (resident(pid) - before) / STREAMS / 1024, "KiB/stream"


async def history_page(runs):
    """A page of 100 from the middle of the history."""
    async with yukta.open_engine("bench.db") as engine:
        bench, ids = await engine.load(SESSION), []

        async def start():
            while len(ids) < runs:
                ids.append((await bench.start("one", {"n": 0})).id)

        async with trio.open_nursery() as nursery:
            for _ in range(200):
                nursery.start_soon(start)
    with server("--store", "bench.db") as (port, _):
        client, times = await connect(port), []
        for cursor in sorted(ids)[runs // 2 :: runs // 1000]:
            began = time.perf_counter()
            page = await client.call(
                "GET", f"/api/workflow/bench/history?limit=100&cursor={cursor}"
            )
            times.append(time.perf_counter() - began)
            check(len(page) == 100, "a short page")
    return 1000 * statistics.median(times), "ms"


async def results_stream():
    with server() as (port, _):
        client, began = await connect(port), time.perf_counter()
        id = await client.start("stream", {"items": list(range(MESSAGES))})
        path = f"/api/sessions/bench/executions/{id}/results"
        await client.send("GET", path, accept="text/event-stream")
        check((await client.read_stream()).count(b'"RESULT"') == MESSAGES, "results are missing")
        return MESSAGES / (time.perf_counter() - began), "results/s"


async def websocket_events():
    with server() as (port, _):
        async with trio_websocket.open_websocket_url(f"ws://127.0.0.1:{port}/engine/ws") as ws:
            await ws.send_message('{"type": "subscribe", "data": {"sub_id": "all"}}')
            await ws.get_message()
            client, began, count = await connect(port), time.perf_counter(), 0
            await client.start("stream", {"items": list(range(10_000))})
            while (event := json.loads(await ws.get_message()))["type"] != "flow_deactivated":
                check(event["sequence"] == count, "a gap")
                count += 1
            return count / (time.perf_counter() - began), "events/s"


WORKLOADS = {
    "http bare route": bare_route,
    "http starts": lambda: starts("one"),
    "http starts, ten steps": lambda: starts("ten"),
    "http start, then status": start_then_status,
    "http 5,000 idle streams": idle_streams,
    "http history page, of 1,000": lambda: history_page(1000),
    "http history page, of 100,000": lambda: history_page(100_000),
    "http results stream": results_stream,
    "http websocket": websocket_events,
}
