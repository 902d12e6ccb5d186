"""Workflows, node types and supervisors that several modules of REST tests use."""

import contextlib

import attrs
import trio

import yukta
from tests.helpers import chain, node
from tests.http.servers import serving
from yukta.plugin import Processor, Supervisor

WAIT = node("wait", "WAIT_FOR_SIGNAL", signal="go")
SPLIT = node("split", "SPLITTER", itemsPath="payload.items")
COPY = node("copy", "MAPPER", mode="PROJECTION", mapping={"copied": "payload"})
WAITING = chain(WAIT, COPY)
HOOKED = {
    "workflowId": "hooked",
    "nodes": [
        node("in", "WEBHOOK_TRIGGER", path="git/push", secret="decrypted:hook"),
        node("out", "RESULT_TERMINAL"),
    ],
    "edges": [{"source": "in", "target": "out"}],
}


@attrs.frozen
class Pump(Processor):
    """Stays at work until it is stopped."""

    type_name = "PUMP"

    async def process(self, message, ctx):
        await trio.sleep_forever()

    def admin(self, command):
        return {"heard": command}


class Reviewer(Supervisor):
    """A plugin whose supervisor asks *verdict* about each command."""

    id = "reviewer"

    def __init__(self, verdict):
        self._verdict = verdict

    async def review(self, command):
        return await self._verdict(command)

    @yukta.hookimpl
    def yukta_supervisors(self):
        return [self]


@contextlib.asynccontextmanager
async def server(store=":memory:", settings=None, **options):
    """For a test that needs more of its engine than the fixtures give."""
    quick = {"yukta.execution-log.fsync": False, "yukta.execution.shutdown-timeout": "0s"}
    async with (
        yukta.open_engine(store, settings=quick | (settings or {}), **options) as engine,
        serving(engine) as api,
    ):
        yield api


async def start_waiting(api, payload=None, workflow="flow", session="test"):
    """A run of a workflow with `WAIT` in it, once that waits."""
    id = await api.start(payload, workflow, session)
    await api.until("/api/approvals", lambda waits: id in (each["executionId"] for each in waits))
    return id


async def approve(api, id):
    await api.data("POST", f"/api/executions/{id}/nodes/wait/signal?name=go&decision=approve")


async def outputs(api, id):
    events = (await api.get(f"/api/sessions/test/executions/{id}/results")).json()["events"]
    return [each["payload"] for each in events if each["kind"] == "RESULT"]
