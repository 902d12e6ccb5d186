"""What is particular to a PostgreSQL store."""

import contextlib
import socket

import attrs
import psycopg
import pytest
import trio

import yukta
from tests.helpers import chain, node, results, session, until
from tests.http.servers import serving
from tests.postgres import PASSWORD, USER

LEADING = {"yukta.ha.mode": "postgres"}
HELD_UP = "SELECT 1 FROM pg_locks WHERE NOT granted AND mode = 'RowExclusiveLock'"
COUNTING = chain(node("count", "KV_STORE", op="incr", key="n"))


async def refusal(store, kind=yukta.Invalid, **options):
    with pytest.raises(kind) as raised:
        async with yukta.open_engine(store, **options):
            pass
    return str(raised.value)


async def test_a_wrong_url_or_password_is_named_without_the_password(postgres):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        nobody = attrs.evolve(postgres, port=unused.getsockname()[1])
    for url, kind, cause in [
        (postgres.store.replace(PASSWORD, "hunter2"), yukta.Invalid, "password authentication"),
        (postgres.store.replace(PASSWORD, "x@hunter2"), yukta.Invalid, "percent-encode"),
        (postgres.store.replace(PASSWORD, "hunter2/x"), yukta.Invalid, "percent-encode"),
        (postgres.store.replace(PASSWORD, "hunter2?x"), yukta.Invalid, "percent-encode"),
        (postgres.store.replace(PASSWORD, "%hunter2"), yukta.Invalid, "percent-encode"),
        (f"host=127.0.0.1 port={postgres.port} password=hunter2", yukta.Invalid, "is given as"),
        (postgres.store.replace("://", ":/"), yukta.Invalid, "is given as"),
        (postgres.store + "&colour=hunter2", yukta.Invalid, "libpq's options"),
        (postgres.store + '";', yukta.Invalid, "schema"),
        (attrs.evolve(postgres, name="other").store, yukta.Invalid, "does not exist"),
        (nobody.store, yukta.Unavailable, "refused"),
    ]:
        told = await refusal(url, kind)
        assert cause in told and "hunter2" not in told and PASSWORD not in told


async def test_another_programs_table_and_a_newer_format_are_refused(postgres):
    postgres.execute("CREATE TABLE runs (id int)")
    assert "runs that is not Yukta's" in await refusal(postgres.store)
    postgres.execute("CREATE TABLE yukta_format AS SELECT '99' AS version_num")
    assert "from a newer Yukta" in await refusal(postgres.store)


async def test_migrations_have_their_own_login(postgres):
    role = f"app_{postgres.schema}"
    postgres.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    store = "r2dbc:" + postgres.store.replace(f"{USER}:", f"{role}:") + "_new"
    assert "permission denied" in await refusal(store)
    flyway = {"spring.flyway.user": USER, "spring.flyway.password": PASSWORD}
    for count, settings in enumerate((flyway, {}), 1):
        async with yukta.open_engine(store, settings=settings) as engine:
            assert await results(engine, COUNTING, {}) == [{"key": "n", "value": count}]
            await engine.set_limits(max_concurrent=5)


async def test_a_standby_serves_reads_and_answers_starts_with_503(postgres, database):
    assert "needs a PostgreSQL store" in await refusal(database, settings=LEADING)
    start = {"sessionId": "test", "workflowId": "flow"}
    async with contextlib.AsyncExitStack() as of_leader:
        leader = await of_leader.enter_async_context(
            yukta.open_engine(postgres.store, settings=LEADING)
        )
        shop = await leader.load(session(chain(node("ask", "WAIT_FOR_SIGNAL", signal="ok"))))
        run = await shop.start("flow")
        async with yukta.open_engine(postgres.store, settings=LEADING) as other:
            async with serving(other) as api:
                health = await api.get("/actuator/health")
                assert (health.status_code, health.json()["role"]) == (200, "standby")
                assert (await api.post("/api/workflow/start", json=start)).status_code == 503
                await (await (await other.execution(run.id)).next_approval()).answer("approve")
                await api.finished(run.id)
            assert [each.gauges()["yukta.leader"] for each in (leader, other)] == [1, 0]


async def test_large_and_many_results_are_stored_whole(postgres):
    flow, sizes = yukta.Workflow("flow"), [20_000_000, *[3] * 30_000]
    flow.input.then(yukta.node(pure=True)(lambda _: (yield from ("é" * n for n in sizes)))).output()
    async with yukta.open_engine(postgres.store) as engine:
        run = await (await engine.define("test", flow)).start(flow)
        assert list(map(len, await run.results())) == sizes


async def test_a_silent_server_counts_as_down(postgres, monkeypatch):
    async with yukta.open_engine(postgres.store) as engine:
        shop = await engine.load(session(chain()))
        with psycopg.connect(postgres.url) as blocker, monkeypatch.context() as patch:
            patch.setattr("yukta_plugins.sql_store.link.SILENCE_SECONDS", 0.5)
            blocker.execute("LOCK TABLE runs")
            for call in (shop.history, lambda: shop.start("flow")):
                with pytest.raises(yukta.Unavailable, match=r"did not answer|just come back"):
                    await call()
        while engine.outage:
            await trio.sleep(0.01)
        assert await shop.run("flow", 1) == 1 and len(await shop.history()) == 1


async def test_an_engine_opens_behind_a_commit_that_is_held_up(postgres, nursery):
    def waiting():
        return postgres.execute(
            "SELECT query_start FROM pg_stat_activity WHERE wait_event = 'advisory'"
        )

    async def release_after_a_second_try():
        first = await until(waiting)
        await until(lambda: waiting() not in ([], first))
        blocker.rollback()

    async with yukta.open_engine(postgres.store) as peer:
        shop = await peer.load(session(chain()))
        with psycopg.connect(postgres.url) as blocker:
            blocker.execute("LOCK TABLE runs")
            nursery.start_soon(shop.start, "flow")
            await until(lambda: postgres.execute(HELD_UP))
            nursery.start_soon(release_after_a_second_try)
            async with yukta.open_engine(postgres.store) as engine:
                assert await (await engine.session("test")).run("flow", 1) == 1


class LossyRelay:
    """In front of the server. Once armed, it cuts the connection that next commits a document."""

    def __init__(self, port):
        self.port, self.is_armed = port, False

    async def serve(self, client):
        async def forward(source, target):
            nonlocal is_doomed
            with contextlib.suppress(trio.BrokenResourceError):
                async for data in source:
                    if source is client and self.is_armed and b"put document" in data:
                        self.is_armed, is_doomed = False, True
                    if source is not client and is_doomed:
                        if b"Z\0\0\0\x05I" in data:  # ready for a query: it has committed
                            break
                    else:
                        await target.send_all(data)
            nursery.cancel_scope.cancel()

        is_doomed = False
        server = await trio.open_tcp_stream("127.0.0.1", self.port)
        async with server, trio.open_nursery() as nursery:
            nursery.start_soon(forward, client, server)
            nursery.start_soon(forward, server, client)


async def test_a_commit_whose_answer_is_lost_is_not_applied_again(postgres, nursery):
    relay = LossyRelay(postgres.port)
    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, relay.serve, [listener])
    relayed = attrs.evolve(postgres, port=listener.socket.getsockname()[1])
    async with yukta.open_engine(relayed.store) as near, yukta.open_engine(postgres.store) as far:
        shop = await near.load(session(COUNTING))
        other = await far.session("test")
        run = await shop.start("flow", paused=True)
        relay.is_armed = True
        await run.resume()
        while relay.is_armed:
            await trio.sleep(0.001)
        assert (await other.run("flow"))["value"] == 2
        assert (await run.result())["value"] == 1
        assert (await other.run("flow"))["value"] == 3
