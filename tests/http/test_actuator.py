"""`/actuator`: health, metrics, and what each profile exposes."""

import contextlib
import logging
import resource
from importlib.metadata import version

import attrs
import pytest
import trio
from prometheus_client.parser import text_string_to_metric_families

import yukta
from tests.control.test_supervision import Pauser, hosting
from tests.helpers import chain, node, open_approvals, session, start
from tests.http.servers import serving
from yukta.plugin import Processor

WAITING = chain(node("ask", "WAIT_FOR_SIGNAL", signal="go"))
START = {"sessionId": "test", "workflowId": "flow"}
USUAL, OF_DEV = {"health", "info", "metrics", "prometheus"}, {"loggers", "mappings", "threaddump"}
KINDS = {
    ("VALUE",): "executions.running executions.queued workflow.cache.size tracker.queue.depth"
    " checkpoint.bytes workers worker.slots leader",
    ("COUNT",): "executions.rejected node.executions node.retries edge.dropped plugin.events"
    " supervisor.commands tracker.dropped checkpoint.errors secrets.masked",
    (
        "COUNT",
        "TOTAL_TIME",
        "MAX",
    ): "execution.duration execution.queue.wait node.duration mcp.call",
}


async def metric(api, name, **tags):
    query = [("tag", f"{key}:{value}") for key, value in tags.items()]
    reply = await api.get(f"/actuator/metrics/yukta.{name}", params=query)
    assert reply.status_code == 200, reply.text
    return reply.json()


async def value(api, name, **tags):
    return (await metric(api, name, **tags))["measurements"][0]["value"]


async def tags_of(api, name, **tags):
    return {e["tag"]: e["values"] for e in (await metric(api, name, **tags))["availableTags"]}


@contextlib.contextmanager
def full_disk(database):
    """The file size limit stands in for a disk that has no more room."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    size = database.with_name(f"{database.name}-wal").stat().st_size
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


async def test_health_is_down_and_starts_are_refused_while_the_store_fails(database):
    begun, go_on, flow = trio.Event(), trio.Event(), yukta.Workflow("flow")

    async def work(_):
        begun.set()
        await go_on.wait()

    flow.input.then(work).output()
    async with yukta.open_engine(database) as engine, serving(engine) as api:
        stalled = await start(engine, flow)
        await begun.wait()
        assert (await api.get("/actuator/health")).json()["status"] == "UP"
        with full_disk(database):
            go_on.set()
            refusals = [await api.post("/api/workflow/start", json=START) for _ in range(2)]
            health = await api.get("/actuator/health")
            assert await value(api, "checkpoint.errors") >= 1
        for reply in refusals:
            assert reply.status_code == 503 and reply.headers["Retry-After"]
            assert "store" in reply.json()["message"]
        assert (health.status_code, health.json()["status"]) == (503, "DOWN")
        assert health.json()["components"]["store"] == {"status": "DOWN"}
        with trio.fail_after(10):
            while (await api.get("/actuator/health")).status_code != 200:
                await trio.sleep(0.02)
        id = await api.start()
        assert (await api.finished(id))["status"] == "SUCCESS"
        assert [run.execution_id for run in await engine.executions()] == [id, stalled.id]
        assert await stalled.wait() == "SUCCESS"


KEYS = [
    {"key": "admin", "role": "ADMIN"},
    {"key": "operator", "role": "OPERATOR"},
    {"key": "limited", "role": "ADMIN", "sessions": ["test"]},
]


@pytest.mark.parametrize("settings", [{"yukta.api-keys": KEYS, "spring.profiles.active": "dev"}])
async def test_health_is_open_and_all_else_is_for_an_admin(api):
    for key, status in [("", 401), ("operator", 403), ("limited", 403), ("admin", 200)]:
        headers = {"X-API-Key": key}
        health = (await api.get("/actuator/health", headers=headers)).json()
        assert health.pop("status") == "UP"
        assert list(health) == ["components"] * (key == "admin")
        for name in {*USUAL, *OF_DEV, "metrics/yukta.workers"} - {"health"}:
            assert (await api.get(f"/actuator/{name}", headers=headers)).status_code == status


async def test_info_names_the_version(api):
    assert (await api.get("/actuator/info")).json()["build"]["version"] == version("yukta")


async def test_every_metric_is_listed_and_begins_at_zero(api):
    expected = {f"yukta.{name}": kind for kind, names in KINDS.items() for name in names.split()}
    expected |= dict.fromkeys(("llm.tokens", "llm.cost"), ("COUNT",))
    assert (await api.get("/actuator/metrics")).json() == {"names": sorted(expected)}
    for name, statistics in expected.items():
        found = (await api.get(f"/actuator/metrics/{name}")).json()
        assert (found["name"], found["availableTags"]) == (name, [])
        first = int(name == "yukta.leader")
        assert found["measurements"] == [{"statistic": each, "value": first} for each in statistics]
    assert (await api.get("/actuator/metrics/yukta.nothing")).status_code == 404


async def two_runs(engine):
    """One succeeds at its second attempt, and one fails both."""

    @yukta.node(type="FLAKY", attempts=2, backoff=0)
    async def flaky(fails, ctx):
        await trio.sleep(0.01)
        if fails or ctx.attempt == 1:
            raise ConnectionError

    engine.register(flaky)
    for fails in (False, True):
        await (await start(engine, chain(node("work", "FLAKY")), fails)).wait()


async def test_runs_and_nodes_are_counted_and_timed_by_their_tags(engine, api):
    await two_runs(engine)
    assert await tags_of(api, "execution.duration") == {"status": ["FAILURE", "SUCCESS"]}
    assert await value(api, "execution.duration", status="SUCCESS") == 1
    assert await value(api, "node.executions") == 6
    assert await tags_of(api, "node.executions", module="FLAKY") == {
        "status": ["FAILURE", "SUCCESS"]
    }
    assert await value(api, "node.executions", module="FLAKY", status="FAILURE") == 1
    assert await value(api, "node.retries", module="FLAKY") == 2
    for name, tags in [("execution.duration", {}), ("node.duration", {"module": "FLAKY"})]:
        timer = await metric(api, name, **tags)
        count, total, most = (each["value"] for each in timer["measurements"])
        assert (timer["baseUnit"], count) == ("seconds", 2)
        assert 0.015 < most < total < 20
    for tag, status in [("module:NONE", 404), ("colour:red", 404), ("module", 400)]:
        reply = await api.get("/actuator/metrics/yukta.node.executions", params={"tag": tag})
        assert reply.status_code == status


async def test_prometheus_has_the_same_figures(engine, api):
    await two_runs(engine)
    reply = await api.get("/actuator/prometheus")
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(reply.text)
        for sample in family.samples
    }
    assert samples["yukta_executions_running",] == 0
    assert samples["yukta_node_retries_total", "FLAKY"] == 2
    assert samples["yukta_node_executions_total", "FLAKY", "SUCCESS"] == 1
    assert samples["yukta_execution_duration_seconds_count", "FAILURE"] == 1
    timer = await metric(api, "execution.duration", status="FAILURE")
    total = timer["measurements"][1]["value"]
    assert samples["yukta_execution_duration_seconds_sum", "FAILURE"] == total


ONE_AT_A_TIME = {"yukta.execution.max-concurrent": 1}


@pytest.mark.parametrize("settings", [ONE_AT_A_TIME])
async def test_the_gauges_follow_the_queue(engine, api):
    runs = [await start(engine, WAITING) for _ in range(3)]
    await open_approvals(engine)
    gauges = ("executions.running", "executions.queued", "workflow.cache.size")
    assert [await value(api, name) for name in gauges] == [1, 2, 1]
    for run in runs:
        await api.until(f"/api/executions/{run.id}", lambda run: run["status"] == "RUNNING")
        await run.stop("CANCEL")
    assert [await value(api, name) for name in gauges] == [0, 0, 1]
    assert await value(api, "execution.queue.wait") == 2


async def test_the_output_that_a_waiting_run_keeps_is_measured(database):
    async with yukta.open_engine(database) as engine, serving(engine) as api:
        flow = yukta.Workflow("flow")
        flow.input.then(lambda size: "x" * size).approval("go").output()
        run = await start(engine, flow, 5000)
        await open_approvals(engine)
        assert 5000 < await value(api, "checkpoint.bytes") < 6000
        await run.stop("CANCEL")
        assert await value(api, "checkpoint.bytes") == 0


async def test_a_supervisors_commands_are_counted_by_outcome():
    settings = {"yukta.supervisor.max-commands-per-second": 3}
    async with hosting(Pauser(), **settings) as engine, serving(engine) as api:
        await start(engine, WAITING)
        with trio.fail_after(10):
            while await value(api, "supervisor.commands", id="pauser") < 4:
                await trio.sleep(0.005)
        assert await value(api, "supervisor.commands", outcome="applied") == 2
        assert await value(api, "supervisor.commands", outcome="rejected") == 1


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        (ONE_AT_A_TIME | {f"yukta.execution.{key}": value}, reason)
        for key, value, reason in [
            ("on-limit", "REJECT", "limit"),
            ("queue-capacity", 1, "queue_full"),
            ("queue-capacity-per-workflow", 1, "workflow_queue_full"),
            ("queue-timeout", "1ms", "queue_timeout"),
        ]
    ],
)
async def test_a_refused_start_is_counted_with_its_reason(engine, api, reason):
    await engine.load(session(WAITING))
    replies = [await api.post("/api/workflow/start", json=START) for _ in range(3)]
    if reason == "queue_timeout":
        for reply in replies[1:]:
            await api.finished(reply.json()["data"]["executionId"])
    assert await tags_of(api, "executions.rejected") == {"reason": [reason]}
    assert await value(api, "executions.rejected") == (1 if reason.endswith("full") else 2)


@attrs.frozen
class Slow(Processor):
    type_name = "SLOW"
    seconds: float = 0.005

    async def process(self, message, ctx):
        await trio.sleep(self.seconds)
        return message.payload

    def admin(self, command):
        return command["say"]


async def test_messages_that_a_full_buffer_drops_are_counted(engine, api):
    engine.register(Slow)
    split = node("split", "SPLITTER", itemsPath="payload.items")
    flow = chain(split, node("slow", "SLOW", engine={"edgeBuffer": {"size": 2}}))
    results = await (await start(engine, flow, {"items": list(range(20))})).results()
    assert await value(api, "edge.dropped") == 20 - len(results) > 0
    assert list(await tags_of(api, "edge.dropped")) == ["type"]


async def test_admin_commands_are_counted_by_outcome(engine, api):
    engine.register(Slow)
    run = await start(engine, chain(node("slow", "SLOW", seconds=60)))
    await api.until(f"/api/executions/{run.id}", lambda run: run["tasks"][1]["status"] == "RUNNING")
    await run.node("slow").admin({"say": 1})
    with pytest.raises(yukta.Invalid):
        await run.node("slow").admin({"shout": 1})
    assert await tags_of(api, "plugin.events", plugin="SLOW") == {"outcome": ["failed", "handled"]}
    assert await value(api, "plugin.events") == 2
    await run.stop("CANCEL")


async def test_masked_secrets_and_dropped_events_are_counted(engine, api, monkeypatch):
    def chatty(_, ctx):
        for number in range(10_000):
            ctx.log(number)
        ctx.log(ctx.secret("pass"))

    monkeypatch.setenv("YUKTA_SECRET_PASS", "hunter2")
    flow = yukta.Workflow("flow")
    flow.input.then(yukta.node(pure=True)(chatty)).output()
    with engine.events(types=[yukta.events.LogLine]):
        await (await start(engine, flow)).wait()
    assert await value(api, "secrets.masked") == 1
    assert await value(api, "tracker.dropped", type="LogLine") == 1


EXPOSURE = "management.endpoints.web.exposure.include"


@pytest.mark.parametrize(
    ("settings", "exposed"),
    [
        ({}, USUAL),
        ({"spring.profiles.active": "prod"}, USUAL),
        ({"spring.profiles.active": "postgres, dev"}, USUAL | OF_DEV),
        ({EXPOSURE: "*"}, USUAL | OF_DEV),
        ({EXPOSURE: "health, loggers"}, {"health", "loggers"}),
        ({EXPOSURE: "info", "spring.profiles.active": "dev"}, {"info"}),
    ],
)
async def test_only_what_is_exposed_is_served(api, exposed):
    for name in USUAL | OF_DEV:
        assert (await api.get(f"/actuator/{name}")).status_code == (200 if name in exposed else 404)


@pytest.mark.parametrize("settings", [{"spring.profiles.active": "dev"}])
async def test_the_dev_profile_sets_log_levels_and_shows_routes_and_tasks(api):
    logger = logging.getLogger("yukta.tests.levels")
    path = f"/actuator/loggers/{logger.name}"
    for level, number in [("DEBUG", logging.DEBUG), (None, logging.NOTSET)]:
        assert (await api.post(path, json={"configuredLevel": level})).status_code == 204
        assert ((await api.get(path)).json().get("configuredLevel"), logger.level) == (
            level,
            number,
        )
    assert (await api.post(path, json={"configuredLevel": "LOUD"})).status_code == 400
    assert (await api.get(f"{path}.none")).status_code == 404
    assert (await api.get("/actuator/loggers")).json()["loggers"]["ROOT"]["effectiveLevel"]
    assert "/api/workflow/start" in (await api.get("/actuator/mappings")).text
    assert "test_the_dev_profile" in (await api.get("/actuator/threaddump")).text


async def test_health_stays_down_while_every_start_is_refused(database):
    async with yukta.open_engine(database) as engine, serving(engine) as api:
        await api.save(chain())
        with full_disk(database):
            refused = await api.post("/api/workflow/start", json=START)
            health = await api.get("/actuator/health")
    assert (refused.status_code, health.status_code) == (503, 503)
