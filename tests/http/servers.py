"""Real servers on loopback, in this process or as `yukta serve`, and short ways to call them."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import sys
import time

import httpx2
import trio

import yukta_http
from tests import helpers
from yukta_http.server import open_server


def described(*workflows, id="test"):
    """A session with the fields that the REST API requires."""
    whole = [{"description": "A workflow"} | each for each in workflows]
    facts = {
        "name": "Test",
        "description": "A session",
        "initiator": "tests",
        "projectPath": "/srv",
    }
    return helpers.session(*whole, id=id) | facts


class Api(httpx2.AsyncClient):
    def __init__(self, url, **options):
        # Building a TLS context takes longer than most tests, and nothing here uses TLS.
        super().__init__(base_url=url, trust_env=False, verify=False, timeout=20, **options)
        self.url, self.port = url, httpx2.URL(url).port

    async def data(self, method, path, body=None, **options):
        """The envelope's data, of a call that must succeed."""
        reply = await self.request(method, path, json=body, **options)
        assert reply.is_success, reply.text
        return reply.json().get("data") if reply.content else None

    async def save(self, *workflows, id="test"):
        await self.data("POST", "/api/sessions", described(*workflows, id=id))

    async def start(self, payload=None, workflow="flow", session="test", **options):
        body = {"sessionId": session, "workflowId": workflow, "payload": payload}
        return (await self.data("POST", "/api/workflow/start", body, **options))["executionId"]

    async def until(self, path, holds):
        """Poll *path* until its data is as wanted."""
        with trio.fail_after(30):
            while not holds(data := await self.data("GET", path)):
                await trio.sleep(0.005)
        return data

    async def finished(self, execution_id):
        return await self.until(f"/api/executions/{execution_id}", lambda run: run["endTime"])

    @contextlib.asynccontextmanager
    async def events(self, path, after=None):
        """An open stream, as an async iterator of (id, data). JSON data is parsed."""
        headers = {"Accept": "text/event-stream"}
        headers |= {} if after is None else {"Last-Event-ID": str(after)}
        # httpx leaves async generators behind when a stream is left before its end.
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)
        keys = {k: v for k, v in self.headers.items() if k in ("authorization", "x-api-key")}
        with contextlib.closing(connection):
            connection.request("GET", path, headers=headers | keys)
            with await trio.to_thread.run_sync(connection.getresponse) as reply:
                assert reply.status == 200, reply.read()
                assert reply.headers["content-type"].startswith("text/event-stream")
                yield _Events(reply)

    async def all_events(self, path, after=None):
        async with self.events(path, after) as events:
            return [event async for event in events]


class _Events:
    def __init__(self, reply):
        self._reply, self._frames, self._rest = reply, [], b""

    def __aiter__(self):
        return self

    async def __anext__(self):
        while not self._frames:
            if not (part := await trio.to_thread.run_sync(self._reply.read1, 1 << 20)):
                raise StopAsyncIteration
            *frames, self._rest = (self._rest + part).split(b"\n\n")
            self._frames = [frame for frame in reversed(frames) if not frame.startswith(b":")]
        id, *lines = self._frames.pop().decode().split("\n")
        data = "\n".join(line.removeprefix("data: ") for line in lines)
        return int(id.removeprefix("id: ")), json.loads(data) if data.startswith("{") else data


@contextlib.asynccontextmanager
async def serving(engine, app=None, **client_options):
    """A client of *engine*'s app, which runs on this loop."""
    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}"
    async with open_server([listener]) as server, Api(url, **client_options) as api:
        server.serve(app or yukta_http.create_app(engine))
        yield api


class ServeProcess:
    """`yukta serve`, with *folder* as its working and home folder. Leaving the block kills it."""

    def __init__(self, folder, *arguments, environment=None, popen=subprocess.Popen):
        self._log = folder / f"server-{time.monotonic_ns()}.log"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("YUKTA_", "SERVER_"))}
        variables = inherited | {"HOME": str(folder), "SERVER_PORT": "0"} | (environment or {})
        command = [sys.executable, "-m", "yukta", "serve", *map(str, arguments)]
        with self._log.open("wb") as log:
            self.process = popen(command, cwd=folder, env=variables, stderr=log)

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8")

    @property
    def url(self):
        """Waits until it is serving."""
        deadline = time.monotonic() + 30
        while not (serving := re.search(r"Serving on (http://\S+),", self.log)):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log
            time.sleep(0.02)
        return serving[1]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
