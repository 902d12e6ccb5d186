"""Spans, as a real OpenTelemetry SDK receives them."""

import asyncio
import contextlib
import subprocess
import sys

import pytest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.trace import StatusCode

import yukta
import yukta.aio
import yukta.blocking
from tests.helpers import open_approvals, start
from yukta_plugins.tracing import Tracing
from yukta_plugins.waiting import SubWorkflow


class Spans(SpanProcessor):
    def __init__(self):
        self.started, self.ended = 0, []
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(self)
        self.plugins = [Tracing(provider)]
        self.within = provider.get_tracer("test").start_as_current_span

    def on_start(self, span, parent_context=None):
        self.started += 1

    def on_end(self, span):
        self.ended.append(span)

    def __getitem__(self, name):
        [span] = (span for span in self.ended if span.name == name)
        return span

    def parents(self):
        assert self.started == len(self.ended), "a span was left open"
        names = {span.context.span_id: span.name for span in self.ended}
        return {span.name: span.parent and names[span.parent.span_id] for span in self.ended}


@pytest.fixture
def spans():
    return Spans()


@pytest.fixture
def yukta_plugins(spans):
    return spans.plugins


def shout(text):
    return text.upper()


def simple(function=shout, id="flow"):
    flow = yukta.Workflow(id)
    flow.input.then(function, id="work").output()
    return flow


def waiting():
    flow = yukta.Workflow("flow")
    flow.input.approval("manager").then(shout).output()
    return flow


SIMPLE = {
    "request": None,
    "run flow": "request",
    **dict.fromkeys(["node input", "node work", "node output"], "run flow"),
}


async def test_a_run_and_its_nodes_have_spans_with_ids_and_no_payloads(spans, each_store):
    async with yukta.open_engine(each_store, plugins=spans.plugins) as engine:
        with spans.within("request"):
            run = await start(engine, simple(), "private")
        await run.wait()
        assert spans.parents() == SIMPLE
    ids = {"yukta.session.id": "test", "yukta.workflow.id": "flow", "yukta.execution.id": run.id}
    whole, node = spans["run flow"], spans["node work"]
    assert whole.attributes == ids | {"yukta.status": "SUCCESS"}
    assert node.attributes == {**whole.attributes, "yukta.node.id": "work"} | {
        "yukta.node.type": "PYTHON"
    }
    assert whole.start_time <= node.start_time < node.end_time <= whole.end_time
    assert not any("private" in span.to_json().lower() for span in spans.ended)


def test_the_starters_span_crosses_the_blocking_bridge(spans):
    with yukta.blocking.open_engine(":memory:", plugins=spans.plugins) as engine:
        session = engine.define("test", simple())
        with spans.within("request"):
            session.run("flow", "a")
    assert spans.parents() == SIMPLE


def test_concurrent_asyncio_starters_each_get_their_own_run(spans):
    async def request(session, id):
        with spans.within(id):
            await session.run(id, "a")

    async def main():
        async with yukta.aio.open_engine(":memory:", plugins=spans.plugins) as engine:
            session = await engine.define("test", simple(id="a"), simple(id="b"))
            await asyncio.gather(request(session, "a"), request(session, "b"))

    asyncio.run(main())
    assert spans.parents().items() >= {("run a", "a"), ("run b", "b")}


def test_a_failure_marks_its_node_and_the_run(spans, yukta_harness):
    @yukta.node(attempts=3)
    def refuse(_):
        raise ConnectionError("busy")

    yukta_harness.finish(yukta_harness.start(simple(refuse)))
    assert spans.parents().keys() == {"run flow", "node input", "node work"}
    for name in ("run flow", "node work"):
        status = spans[name].status
        assert (status.status_code, status.description) == (
            StatusCode.ERROR,
            "ConnectionError: busy",
        )
    assert spans["node work"].attributes["yukta.node.retries"] == 2
    assert spans["node input"].status.is_ok


def test_a_child_run_lies_under_its_parent(spans, yukta_harness):
    parent = yukta.Workflow("parent")
    parent.input.then(SubWorkflow(workflow_id="child")).output()
    yukta_harness.define(simple(repr, "child"))
    with spans.within("request"):
        yukta_harness.run(parent, {})
    assert spans.parents().items() >= {("run child", "run parent"), ("run parent", "request")}


@pytest.mark.parametrize("settings", [{"yukta.execution.max-concurrent": 1}])
async def test_a_queued_run_keeps_its_starter(spans, settings):
    async with yukta.open_engine(":memory:", settings=settings, plugins=spans.plugins) as engine:
        first = await start(engine, waiting(), "a")
        with spans.within("request"):
            second = await start(engine, simple(id="later"), "b")
        assert (await second.progress()).status == "QUEUED"
        await first.stop("CANCEL")
        await second.wait()
    assert spans.parents().items() >= {("run later", "request"), ("node work", "run later")}


@pytest.mark.parametrize("by_error", [False, True])
async def test_closing_ends_the_spans_of_unfinished_runs(spans, each_store, by_error):
    with contextlib.suppress(ZeroDivisionError):
        async with yukta.open_engine(each_store, plugins=spans.plugins) as engine:
            await start(engine, waiting(), "a")
            await open_approvals(engine)
            if by_error:
                raise ZeroDivisionError
    assert spans.parents().keys() == {"run flow", "node input", "node manager"}
    mark = ("yukta.interrupted", True) if engine.durable else ("yukta.status", "CANCELLED")
    assert all(mark in spans[name].attributes.items() for name in ("run flow", "node manager"))


def test_a_recovered_run_begins_a_trace_of_its_own(spans, yukta_harness):
    run = yukta_harness.start(waiting(), "a")
    yukta_harness.settle()
    yukta_harness.crash_and_restart()
    assert spans["run flow"].attributes["yukta.interrupted"]
    spans.started, spans.ended = spans.started - len(spans.ended), []
    with spans.within("answer"):
        yukta_harness.approvals()[0].answer("approve")
    run.wait()
    nodes = dict.fromkeys(["node manager", "node shout", "node output"], "run flow")
    assert spans.parents() == {"answer": None, "run flow": None, **nodes}
    facts = {("yukta.recovered", True), ("yukta.execution.id", run.id), ("yukta.status", "SUCCESS")}
    assert set(spans["run flow"].attributes.items()) >= facts


# In a process of its own, because the global provider can be set only once.
GLOBAL_PROVIDER = """
import sys
import yukta
from yukta_plugins import tracing

flow = yukta.Workflow("flow")
flow.input.output()
flow.run(1)
assert not any(name.startswith("opentelemetry") for name in sys.modules)

sys.modules["opentelemetry"] = None
try:
    flow.run(1, settings={"yukta.tracing.enabled": True})
except yukta.Invalid as error:
    print(error)
del sys.modules["opentelemetry"]

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from yukta import blocking

assert tracing.yukta_observers(yukta.Settings().read([tracing.TracingSettings])) == []
early = blocking.open_engine(":memory:", settings={"yukta.tracing.enabled": True})
exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
for run in (
    lambda: early.define("s", flow).run("flow", 1),
    lambda: flow.run(1),
    lambda: flow.run(1, settings={"yukta.tracing.enabled": False}),
):
    run()
    print(len(exporter.get_finished_spans()))
    exporter.clear()
"""


def test_it_is_off_until_there_is_a_global_provider_or_a_setting():
    done = subprocess.run([sys.executable, "-c", GLOBAL_PROVIDER], capture_output=True, text=True)
    extra = "tracing needs an extra: pip install 'yukta[otel]'"
    assert (done.stderr, done.stdout.splitlines()) == ("", [extra, "3", "3", "0"])
