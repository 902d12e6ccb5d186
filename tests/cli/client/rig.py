"""A real server in a thread, and the command line called in this process."""

import itertools
import json
import queue
import shlex
import threading
import time

import trio
from click.testing import CliRunner

import yukta
import yukta_http
from tests.cli.commands import Done
from tests.http.samples import Pump, Reviewer
from tests.http.servers import described
from yukta.cli import main
from yukta_http.server import open_server

ADMIN, VIEWER = "admin-key-é-0123456789", "viewer-key-0123456789"
KEYS = [
    {"name": "root", "key": ADMIN, "role": "ADMIN"},
    {"name": "reader", "key": VIEWER, "role": "VIEWER"},
]
_numbers = itertools.count()


async def _verdict(command):
    return "not on Fridays" if command.reason == "veto me" else None


class Server:
    """Each of `faults` is a part of a path, and an ASGI wrapper for the next request to it."""

    def __init__(self, store=":memory:", settings=None):
        self.faults, self.requests = [], []
        self._store, self._settings, self._started = store, settings or {}, queue.Queue()
        self._thread = threading.Thread(target=trio.run, args=[self._serve], daemon=True)

    def __enter__(self):
        self._thread.start()
        self.url, self._token, self._stop = self._started.get(timeout=30)
        return self

    def __exit__(self, *_):
        self._token.run_sync_soon(self._stop.set)
        self._thread.join()

    async def _serve(self):
        settings = {"yukta.api-keys": KEYS, "yukta.execution.shutdown-timeout": "0s"}
        settings |= {"yukta.execution-log.fsync": False} | self._settings
        [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
        url, stop = f"http://127.0.0.1:{listener.socket.getsockname()[1]}", trio.Event()
        opening = yukta.open_engine(self._store, settings=settings, plugins=[Reviewer(_verdict)])
        async with open_server([listener]) as server, opening as self.engine:
            self.engine.register(Pump)
            self._app = yukta_http.create_app(self.engine)
            server.serve(self._handle)
            self._started.put((url, trio.lowlevel.current_trio_token(), stop))
            await stop.wait()

    async def _handle(self, scope, receive, send):
        if scope["type"] == "http":
            self.requests.append(scope["path"])
            for part, fault in self.faults:
                if part in scope["path"]:
                    self.faults.remove((part, fault))
                    return await fault(self._app, scope, receive, send)
        return await self._app(scope, receive, send)

    def on_loop(self, function):
        return trio.from_thread.run(function, self.engine, trio_token=self._token)


def answering(status, body=b"<html>", headers=()):
    """A fault: something else answers, as a proxy might."""

    async def fault(app, scope, receive, send):
        await send({"type": "http.response.start", "status": status, "headers": list(headers)})
        await send({"type": "http.response.body", "body": body})

    return fault


def once_open(action):
    """No fault: `await action()` when the reply has begun."""

    async def fault(app, scope, receive, send):
        async def send_then_act(message):
            await send(message)
            if message["type"] == "http.response.start":
                await action()

        await app(scope, receive, send_then_act)

    return fault


def cut(after_events, orderly):
    """A fault: a stream ends early, as at a shutdown, or else in the middle of an event."""

    async def fault(app, scope, receive, send):
        left = after_events

        async def send_some(message):
            nonlocal left
            if message["type"] == "http.response.start":
                await send(message)
            for frame in message.get("body", b"").split(b"\n\n")[:-1]:
                if left:
                    left -= 1
                    await send(message | {"body": frame + b"\n\n"})
                elif not scope_of_app.cancel_called:
                    await send(message | {"body": b"" if orderly else frame[:-3]})
                    scope_of_app.cancel()

        with trio.CancelScope() as scope_of_app:
            await app(scope, receive, send_some)
        if orderly:
            await send({"type": "http.response.body", "body": b""})

    return fault


class Rig:
    """In a command line, `S` stands for the rig's session."""

    def __init__(self, server):
        self.server, self.session = server, f"s{next(_numbers)}"
        self.environment = {"YUKTA_SERVER_URL": server.url, "YUKTA_TOKEN": ADMIN}

    def __call__(self, line, *more, stdin=None, **environment):
        words = [self.session if word == "S" else word for word in shlex.split(line)]
        arguments = [
            *words,
            *(each if isinstance(each, str) else json.dumps(each) for each in more),
        ]
        result = CliRunner().invoke(
            main, arguments, stdin, self.environment | environment, False, prog_name="yukta"
        )
        return Done(result.exit_code, result.stdout, result.stderr)

    def text(self, line, *more, **options):
        done = self(line, *more, **options)
        assert done.code == 0, done.stderr
        return done.stdout

    def rows(self, line):
        return [row.split() for row in self.text(line).splitlines()]

    def json(self, line, *more, **options):
        return json.loads(self.text(f"-o json {line}", *more, **options))

    def json_lines(self, line):
        return list(map(json.loads, self.text(f"{line} -o json").splitlines()))

    def error(self, code, line, *more, **options):
        done = self(line, *more, **options)
        assert (done.code, done.stdout) == (code, ""), done.stderr
        assert "error: " in done.stderr
        return done.stderr

    def save(self, *workflows):
        self.text("session apply", described(*workflows, id=self.session))

    def start(self, payload=None, workflow="flow"):
        return self.json(f"workflow start S {workflow} --payload", json.dumps(payload))[
            "executionId"
        ]

    def until(self, line, holds):
        deadline = time.monotonic() + 20
        while not holds(data := self.json(line)):
            assert time.monotonic() < deadline, data
        return data

    def finished(self, run):
        return self.until(f"workflow status S {run}", lambda progress: progress["endTime"])

    def approval_of(self, run):
        def own(waits):
            return [each for each in waits if each["executionId"] == run]

        return own(self.until("approvals list --session S", own))[0]

    def waiting(self, payload=None, workflow="flow"):
        """A run, once it waits for an approval."""
        return self.approval_of(self.start(payload, workflow))["executionId"]

    def approve(self, run):
        self.text(f"approvals answer {self.approval_of(run)['approvalId']} approve")

    def task(self, run, node):
        tasks = self.json(f"workflow status S {run}")["tasks"]
        return next(each for each in tasks if each["nodeId"] == node)
