"""SQL_QUERY, on real SQLite files and a real PostgreSQL server."""

import contextlib
import os
import socket
import sqlite3
import subprocess
import sys
from urllib.parse import quote

import psycopg
import pytest
import trio

import yukta
from tests.helpers import chain, node, results, session, start
from tests.plugins.leaks import MARKER, all_that_is_told
from tests.plugins.single_node import assert_refused, failure, messages, refusals
from tests.postgres import PASSWORD, USER
from yukta_plugins.sql_query import SqlQuery

ENABLED = {"yukta.plugins.enabled": "SQL_QUERY"}
RETRY = {"retry": {"maxAttempts": 2, "backoffMs": 1}}
COUNTING = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) "


@pytest.fixture
def settings(tmp_path):
    return ENABLED | {"yukta.files.allowed-root": tmp_path, "yukta.egress.max-reply-size": "1MB"}


def query(url, sql, **config):
    return node("sql", "SQL_QUERY", url=url, sql=sql, **config)


class Client:
    def __init__(self, engine, url):
        self.engine, self.url = engine, url

    def _flow(self, sql, values, config):
        payload = {f"p{place}": value for place, value in enumerate(values)}
        return chain(query(self.url, sql, params=list(payload), **config)), payload

    async def __call__(self, sql, *values, **config):
        [result] = await results(self.engine, *self._flow(sql, values, config))
        return result

    async def value(self, sql, *values):
        [row] = (await self(sql, *values))["rows"]
        [value] = row.values()
        return value

    async def error(self, sql, *values, retried=False, **config):
        flow, payload = self._flow(sql, values, config)
        flow["nodes"][1]["config"]["engine"] = RETRY
        run = await start(self.engine, flow, payload)
        with pytest.raises(yukta.ExecutionFailed) as caught:
            await run.result()
        assert any("Attempt 1 failed" in line.text for line in await run.logs()) == retried
        return caught.value.error


@pytest.fixture
def server(request):
    return request.getfixturevalue("postgres")


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        (tmp_path / "shop.db").touch()
        return f"jdbc:sqlite:{tmp_path}/shop.db"
    return request.getfixturevalue("postgres").url


@pytest.fixture
def sql(engine, url):
    return Client(engine, url)


@pytest.fixture
def pg(engine, server):
    return Client(engine, server.url)


@pytest.fixture
def lite(engine, tmp_path):
    (tmp_path / "shop.db").touch()
    return Client(engine, f"sqlite:///{tmp_path}/shop.db")


async def until(condition):
    with trio.fail_after(10):
        while not condition():
            await trio.sleep(0.005)


async def test_values_are_bound_and_changes_committed(sql):
    assert await sql('CREATE TABLE t (id int, "Name" text);') == {"updated": 0}
    hostile = "é'); DROP TABLE t; -- ? %s"
    assert await sql("INSERT INTO t VALUES (?, ?), (2, ?)", 1, hostile, None) == {"updated": 2}
    assert await sql("WITH w AS (SELECT 1) UPDATE t SET id = id + ?", 10) == {"updated": 2}
    rows = [{"id": 11, "name": hostile}, {"id": 12, "name": None}]
    assert await sql("SELECT * FROM t ORDER BY id") == {"rows": rows, "count": 2}
    assert await sql("SELECT * FROM t WHERE id = 0") == {"rows": [], "count": 0}
    absent = query(sql.url, "SELECT ? IS NULL AS a", params=["absent"])
    assert await results(sql.engine, chain(absent), {}) == [{"rows": [{"a": True}], "count": 1}]
    assert "not an object" in await failure(sql.engine, absent, "text")


async def test_a_path_in_params_is_an_error_and_not_null(lite):
    payload = {"n": 1, "order": {"n": 2}, "items": [3], "a.b": 4}
    for key in ("payload.n", "order.n", "items[0]", "$.n", ":n"):
        subject = query(lite.url, "SELECT ?", params=[key])
        assert "top-level keys" in await failure(lite.engine, subject, payload)
    subject = query(lite.url, "SELECT ?", params=["${payload.n}"])
    await assert_refused(lite.engine, subject, {"params": "not placeholders"})
    subject = query(lite.url, "SELECT ? AS a, ? AS b", params=["a.b", "c.d"])
    [result] = await results(lite.engine, chain(subject), payload)
    assert result["rows"] == [{"a": 4, "b": None}]


async def test_a_list_in_an_in_is_an_error_that_names_a_form_that_works(sql):
    assert "not a list" in await sql.error("SELECT ? WHERE '1' IN ('0', ?)", "a", [1])
    form = "IN (SELECT value FROM json_each(?))" if "sqlite" in sql.url else "= ANY(?)"
    assert await sql.value(f"SELECT 1 WHERE 2 {form} AND 3 IN (?)", [1, 2], 3) == 1


async def test_binary_data_goes_in_as_it_comes_out(pg):
    [row] = (await pg("SELECT ?::bytea AS a, ?::bytea[] AS b", "AP8=", ["AP8=", None]))["rows"]
    assert row == {"a": "AP8=", "b": ["AP8=", None]}
    assert "must be base64" in await pg.error("SELECT ?::bytea", "plain text")


async def test_a_query_does_not_create_a_mistyped_file(engine, tmp_path):
    typo = Client(engine, f"sqlite:///{tmp_path}/shpo.db")
    assert "no SQLite file" in await typo.error("SELECT * FROM t")
    assert not (tmp_path / "shpo.db").exists()
    await typo("CREATE TABLE t (id int)")
    assert (await typo("SELECT * FROM t"))["count"] == 0


async def test_a_marker_in_a_string_comment_or_name_is_none(sql):
    text = """SELECT 'it''s ?; 5%' AS "a?;%", /* ?; ' */ 7 % ? AS b -- ?; '\n; -- the end"""
    assert (await sql(text, 4))["rows"] == [{"a?;%": "it's ?; 5%", "b": 3}]


async def test_each_database_has_quotes_of_its_own(pg, lite):
    text = r"""SELECT E'\'?' || $$?'$$ || $a$$$?$a$ /* /* ? */ ? */ || ('{"k":1}'::jsonb ?? ?)"""
    assert await pg.value(text, "k") == "'??'$$?true"
    assert (await lite("SELECT ? AS [a?], 2 AS `b?`", 1))["rows"] == [{"a?": 1, "b?": 2}]


async def test_too_many_rows_fail_or_are_cut_without_being_loaded(sql):
    endless = COUNTING + "SELECT n FROM c -- for ever"
    assert "more than 2 rows" in await sql.error(endless, maxRows=2)
    cut = {"rows": [{"n": 1}, {"n": 2}], "count": 2, "truncated": True}
    assert await sql(endless, maxRows=2, truncate=True) == cut
    assert await sql(endless + "\nLIMIT 2", maxRows=2, truncate=True) == cut | {"truncated": False}
    assert "max-reply-size" in await sql.error(COUNTING + "SELECT ? AS a FROM c", "x" * 10_000)


async def test_a_change_is_whole_if_its_rows_are_cut_and_undone_if_they_fail(sql):
    await sql("CREATE TABLE t (n int)")
    insert = "INSERT INTO t VALUES (1), (2), (3) RETURNING n"
    assert "more than 1 rows" in await sql.error(insert, maxRows=1)
    assert "two columns have the label 'n'" in await sql.error(insert + ', n AS "N"')
    assert await sql.value("SELECT count(*) FROM t") == 0
    assert (await sql(insert, maxRows=1, truncate=True))["truncated"]
    assert await sql.value("SELECT count(*) FROM t") == 3


async def test_a_faulty_statement_is_not_retried(sql):
    assert "syntax error" in await sql.error("SELEC 1")
    await sql("CREATE TABLE t (n int PRIMARY KEY)")
    assert "unique" in (await sql.error("INSERT INTO t VALUES (1), (1)")).lower()
    assert await sql("VACUUM") == {"updated": 0}


async def test_continue_sends_the_input_to_the_error_port(lite):
    subject = query(lite.url, "SELECT nothing_here", failureMode="CONTINUE")
    [seen] = (await messages(lite.engine, subject, {"a": 1}, "default error"))["error"]
    assert (seen["payload"], seen["origDest"]) == ({"a": 1}, "sql")
    assert "no such column" in seen["exceptionDetail"]


async def test_postgres_types(pg):
    for written, expected in {
        "12345678901234567890.10": "12345678901234567890.10",
        "0.00000001": "0.00000001",
        "9223372036854775807": 2**63 - 1,
        "0.1::float8 + 0.2": 0.1 + 0.2,
        "false": False,
        "date '2024-02-29'": "2024-02-29",
        "timestamp '2024-01-02 03:04:05.6'": "2024-01-02T03:04:05.6",
        "timestamptz '2024-01-02 03:04:05+01'": "2024-01-02T02:04:05+00:00",
        "timestamp 'infinity'": "infinity",
        "timetz '03:04-05'": "03:04:00-05:00",
        "interval '1 month 2 hours'": "P1MT2H",
        "'\\x00ff'::bytea": "AP8=",
        """'{"a": [1.5, 0.12345678901234567890]}'::jsonb""": {"a": [1.5, "0.12345678901234567890"]},
        "ARRAY[[1.50, NULL]]": [["1.50", None]],
        "ARRAY['a,\"', 'NULL', '']": ['a,"', "NULL", ""],
        "''": "",
        "'10.0.0.0/8'::cidr": "10.0.0.0/8",
        "int4range(1, 5)": "[1,5)",
        "ROW(1, 'a')": "(1,a)",
    }.items():
        value = await pg.value(f"SELECT {written}")
        assert (value, type(value)) == (expected, type(expected))
    assert "the column 'b' has no JSON form" in await pg.error("SELECT 1 a, 'NaN'::float8 b")
    assert "COPY" in await pg.error("COPY (SELECT 1) TO STDOUT")


async def test_postgres_parameters_take_the_type_of_their_place(pg):
    await pg("CREATE TABLE t (day date, price numeric, doc jsonb, list jsonb, tags text[])")
    row = ["2024-01-02", 0.1 + 0.2, {"a": 1}, [], ['"\\', None, "NULL"]]
    [stored] = (await pg("INSERT INTO t VALUES (?, ?, ?, ?, ?) RETURNING *", *row))["rows"]
    assert list(stored.values()) == [row[0], "0.30000000000000004", *row[2:]]
    assert await pg.value("SELECT 2 = ANY(?)", [1, 2]) is True
    assert await pg.value("SELECT concat(?, ? * ?, ?)", "a", 300, 300, 2**70) == f"a90000{2**70}"
    assert "NUL" in await pg.error("SELECT ?", "cut\0here")


async def test_sqlite_types(lite):
    [row] = (await lite("SELECT x'00ff' a, ? b, ? c, ? d", 1.5, {"k": [1]}, "a\0b"))["rows"]
    assert row == {"a": "AP8=", "b": 1.5, "c": '{"k":[1]}', "d": "a\0b"}
    assert "the column 'a' has no JSON form" in await lite.error("SELECT 1e999 AS a")
    assert "64-bit" in await lite.error("SELECT ?", 2**63)


async def test_a_postgres_connection_is_used_again_with_nothing_left_on_it(pg):
    backend = await pg.value("SELECT pg_backend_pid()")
    await pg("CREATE TEMP TABLE scratch (n int)")
    await pg("SET application_name = 'changed'")
    await pg("SELECT pg_advisory_lock(1)")
    assert "does not exist" in await pg.error("SELECT * FROM scratch")
    assert await pg.value("SHOW application_name") == "yukta"
    assert await pg.value("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == 0
    assert await pg.value("SELECT pg_backend_pid()") == backend


async def test_nothing_is_left_on_a_sqlite_connection(lite, tmp_path):
    await lite("CREATE TEMP TABLE scratch (n int)")
    assert "no such table" in await lite.error("SELECT * FROM scratch")
    await lite("PRAGMA query_only = 1")
    await lite("CREATE TABLE t (n int)")
    await lite("CREATE TRIGGER g AFTER INSERT ON t BEGIN SELECT 1; SELECT 2; END")
    await lite("INSERT INTO t VALUES (1)")
    assert await lite.value("SELECT last_insert_rowid()") == 0
    (tmp_path / "shop.db").unlink()
    assert "no SQLite file" in await lite.error("SELECT * FROM t")


@pytest.mark.parametrize("settings", [ENABLED | {"yukta.sql.max-connections": 2}])
async def test_runs_share_a_few_connections(pg):
    flow = chain(query(pg.url, "SELECT pg_backend_pid() AS id, pg_sleep(0.01)"))
    saved = await pg.engine.load(session(flow))
    runs = [await saved.start("flow") for _ in range(8)]
    assert len({(await run.result())["rows"][0]["id"] for run in runs}) == 2


def sleepers(server):
    return server.execute("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'")


async def test_a_timeout_and_a_stop_end_the_statement_on_the_server(pg, server):
    error = await pg.error("SELECT pg_sleep(60)", timeoutSeconds=0.08, retried=True)
    assert error == "TimeoutError: the statement took longer than 0.08 s (timeoutSeconds)"
    assert not sleepers(server)
    run = await start(pg.engine, chain(query(pg.url, "SELECT pg_sleep(60)")))
    await until(lambda: sleepers(server))
    await run.stop("CANCEL")
    await run.wait()
    assert not sleepers(server)


async def test_a_timeout_and_a_stop_end_a_sqlite_statement_and_its_wait(lite, tmp_path):
    await lite("CREATE TABLE t (n int)")
    endless = COUNTING + "INSERT INTO t SELECT n FROM c WHERE n = 1"
    assert "took longer" in await lite.error(endless, timeoutSeconds=0.03, retried=True)
    run = await start(lite.engine, chain(query(lite.url, endless)))
    await until((tmp_path / "shop.db-journal").exists)
    await run.stop("CANCEL")
    await run.wait()
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.db", timeout=0)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert "took longer" in await lite.error(
            "SELECT * FROM t", timeoutSeconds=0.03, retried=True
        )
        waiting = await start(lite.engine, chain(query(lite.url, "SELECT * FROM t")))
        await trio.sleep(0.1)
    assert (await waiting.result())["count"] == 0


async def test_a_lost_connection_is_retried_and_a_stale_one_replaced(pg, server):
    dying = "SELECT pg_terminate_backend(pg_backend_pid())"
    assert "ConnectionError: lost the connection" in await pg.error(dying, retried=True)
    backend = await pg.value("SELECT pg_backend_pid()")
    server.execute("SELECT pg_terminate_backend(%s, 5000)", backend)
    assert await pg.value("SELECT pg_backend_pid()") != backend
    conflict = "DO $$ BEGIN RAISE serialization_failure; END $$"
    assert "SQLSTATE 40001" in await pg.error(conflict, retried=True)


async def test_a_server_that_vanishes_in_mid_call(engine, server, nursery):
    async def forward(source, target):
        async for data in source:
            if b"vanish" in data:
                break
            await target.send_all(data)

    async def relay(client):
        upstream = await trio.open_tcp_stream("127.0.0.1", server.port)
        async with upstream, trio.open_nursery() as both:
            both.start_soon(forward, upstream, client)
            await forward(client, upstream)
            both.cancel_scope.cancel()

    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, relay, listeners)
    port = listeners[0].socket.getsockname()[1]
    client = Client(engine, server.url.replace(f":{server.port}/", f":{port}/"))
    assert "lost the connection" in await client.error("SELECT 'vanish'", retried=True)


async def test_a_server_that_refuses_or_is_silent_is_retried(engine):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        client = Client(engine, f"jdbc:postgresql://127.0.0.1:{port.getsockname()[1]}/shop")
        assert "Connection refused" in await client.error("SELECT 1", retried=True)
        port.listen()
        assert "took longer" in await client.error("SELECT 1", timeoutSeconds=0.03, retried=True)


async def test_jdbc_urls_and_logins(engine, server):
    address = f"jdbc:postgresql://127.0.0.1:{server.port}"
    url = address + "/${payload.db}?currentSchema=${payload.schema}&ssl=false&prepareThreshold=0"
    subject = query(url, "SELECT current_schema() AS s", username=USER, password=PASSWORD)
    [result] = await results(engine, chain(subject), {"db": "postgres", "schema": server.schema})
    assert result["rows"] == [{"s": server.schema}]
    wrong = Client(engine, f"{address}/wrong-word?user={USER}&password=wrong-word")
    error = await wrong.error("SELECT 1")
    assert "password authentication failed" in error and "wrong-word" not in error
    absent = Client(engine, f"{address}/{PASSWORD}")
    error = await absent.error("SELECT 1", username=USER, password=PASSWORD)
    assert 'database "***" does not exist' in error


class Resolver(trio.abc.HostnameResolver):
    address = "93.184.215.14"

    async def getaddrinfo(self, host, port, *_, **__):
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (self.address, port))]

    async def getnameinfo(self, sockaddr, flags):
        raise OSError


@pytest.fixture
async def network(monkeypatch, server):
    """Every name has a public address, but whatever is dialled, the test's own server answers."""

    def connect(conninfo, **options):
        resolver.dialled.append(psycopg.conninfo.conninfo_to_dict(conninfo).get("hostaddr"))
        return real(conninfo, hostaddr="127.0.0.1", port=server.port, **options)

    resolver, real = Resolver(), psycopg.connect
    resolver.dialled = []
    trio.socket.set_custom_hostname_resolver(resolver)
    monkeypatch.setattr(psycopg, "connect", connect)
    return resolver


async def test_a_host_from_a_message_gets_no_secret_and_is_no_inner_one(
    engine, network, monkeypatch
):
    monkeypatch.setenv("YUKTA_SECRET_KEY", MARKER)
    whole, part = query("${payload}", "SELECT 1"), "jdbc:postgresql://${payload}/shop"
    for subject, payload, words in [
        (query(part, "SELECT 1", password="literal"), "a.example", "no secret"),
        (query(part, "SELECT 1", username="decrypted:key"), "a.example", "no secret"),
        (query(part + "?password=literal", "SELECT 1"), "a.example", "no secret"),
        (query("postgres://u:p@db/shop?host=${payload}", "SELECT 1"), "a.example", "no secret"),
        (whole, "postgresql://a.example,b.example/shop", "only one host"),
        (whole, "postgresql://a.example/shop?host=/run/postgresql", "no socket"),
        (whole, "postgresql://a.example/shop?passfile=/a/file", "or file"),
        (whole, "postgresql://a.example/shop?hostaddr=127.0.0.1", "does not know"),
        (whole, "jdbc:sqlite:shop.db", "may not choose a SQLite file"),
    ]:
        assert words in await failure(engine, subject, payload)
    network.address = "10.0.0.1"
    assert "private" in await failure(engine, whole, "postgresql://a.example/shop")
    assert network.dialled == []


async def test_such_a_host_is_called_at_the_checked_address_with_its_own_password_only(
    engine, network, monkeypatch, tmp_path
):
    (tmp_path / "pgpass").write_text(f"*:*:*:*:{PASSWORD}\n")
    (tmp_path / "pgpass").chmod(0o600)
    monkeypatch.setenv("PGPASSFILE", str(tmp_path / "pgpass"))
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    subject = query("${payload}", "SELECT 1")
    assert "no password" in await failure(engine, subject, f"postgres://{USER}@a.example/postgres")
    url = f"postgres://{USER}:{PASSWORD}@a.example/postgres"
    assert (await results(engine, chain(subject), url))[0]["count"] == 1
    assert network.dialled == [network.address] * 2


@pytest.mark.parametrize("settings", [ENABLED | {"yukta.egress.allowed-hosts": "127.0.0.1"}])
async def test_allowed_hosts_are_trusted_and_others_refused(engine, server):
    subject = query("postgres://${payload}/postgres", "SELECT 1", username=USER, password=PASSWORD)
    assert (await results(engine, chain(subject), f"127.0.0.1:{server.port}"))[0]["count"] == 1
    await assert_refused(
        engine, query("postgres://127.0.0.1,db/a", "SELECT 1"), {"url": "is not in"}
    )


async def test_sqlite_stays_within_the_allowed_root(lite, tmp_path, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    for statement, *values in [
        (f"ATTACH '{outside}/a.db' AS a",),
        ("ATTACH ? AS a", f"{outside}/a.db"),
        ("VACUUM INTO ?", f"{outside}/a.db"),
        (f"PRAGMA temp_store_directory = '{outside}'",),
        ("PRAGMA hard_heap_limit",),
    ]:
        assert "beyond its own" in await lite.error(statement, *values)
    saved = await lite.engine.load(session(chain(query(lite.url, "CREATE TABLE t (n int)"))))
    (tmp_path / "shop.db").unlink()
    (tmp_path / "shop.db").symlink_to(outside / "a.db")
    with pytest.raises(yukta.ExecutionFailed, match="allowed-root"):
        await saved.run("flow")
    for url in (lite.url, f"jdbc:sqlite:file:{tmp_path}/%2E%2E/a.db"):
        await assert_refused(lite.engine, query(url, "SELECT 1"), {"url": "allowed-root"})
    assert list(outside.iterdir()) == []
    os.mkfifo(tmp_path / "pipe")
    piped = Client(lite.engine, f"jdbc:sqlite:{tmp_path}/pipe")
    assert "regular file" in await piped.error("SELECT 1")


async def test_a_sqlite_file_may_be_read_only(lite):
    await lite("CREATE TABLE t (n int)")
    reader = Client(lite.engine, lite.url + "?mode=ro")
    assert await reader.value("SELECT count(*) FROM t") == 0
    assert "readonly" in await reader.error("INSERT INTO t VALUES (1)")


async def test_refusals(engine):
    url = "jdbc:postgresql://db/shop"
    for subject, expected in [
        (query(url, "SELECT 1; SELECT 2"), {"sql": "more than one"}),
        (query("decrypted:url", "SELECT ?"), {"sql": "1 markers (?), and params names 0"}),
        (query(url, "SELECT 'open"), {"sql": "never closed"}),
        (query(url, "-- nothing"), {"sql": "no statement"}),
        (query(url, "begin"), {"sql": "no effect"}),
        (query("jdbc:mysql://db/shop", "SELECT 1"), {"url": "must begin"}),
        (query(url + "?sslmod=require", "SELECT 1"), {"url": "did you mean 'sslmode'"}),
        (query("jdbc:sqlite:${payload.name}.db", "SELECT 1"), {"url": "message data"}),
        (query("jdbc:sqlite:a.db?vfs=other", "SELECT 1"), {"url": "only option"}),
    ]:
        await assert_refused(engine, subject, expected)
    malformed = await refusals(engine, query("postgres://u:hun/ter@db/shop", "SELECT 1"))
    assert "not of the form" in malformed["url"] and "hun" not in malformed["url"]


@pytest.mark.parametrize("settings", [{}])
async def test_the_type_is_off_by_default(engine):
    found = await refusals(engine, query("jdbc:sqlite::memory:", "SELECT 1"))
    assert "yukta.plugins.enabled" in found["type"]


async def test_from_python(engine):
    flow = yukta.Workflow("flow")
    flow.input.then(SqlQuery(url="sqlite:///:memory:", sql="SELECT ? AS n", params=["n"])).output()
    assert await results(engine, flow, {"n": 1}) == [{"rows": [{"n": 1}], "count": 1}]


@pytest.mark.parametrize("kind", ["username", "password", "url", "parameter"])
async def test_a_secret_of_a_failing_node_is_kept_nowhere(
    database, server, monkeypatch, caplog, kind
):
    address = f"127.0.0.1:{server.port}/postgres"
    monkeypatch.setenv("YUKTA_SECRET_URL", f"postgres://{USER}:{quote(MARKER, safe='')}@{address}")
    subject = {
        "password": query(f"postgres://{USER}@{address}", "SELECT 1", password="decrypted:key"),
        "username": query(server.url, "SELECT 1", username="decrypted:key"),
        "url": query("decrypted:url", "SELECT 1"),
        "parameter": query(server.url, "SELECT ?::int", params=["token"]),
    }[kind]
    flow = chain(subject)
    flow["nodes"][0] = node("in", "CONSTANT_SOURCE", variables={"token": "decrypted:key"})
    status, told = await all_that_is_told(database, ENABLED, flow, None, monkeypatch, caplog)
    assert ("invalid input syntax" if kind == "parameter" else "authentication failed") in told
    assert status == "FAILURE" and "s3cr3t" not in told


def test_loading_the_plugins_imports_no_driver():
    code = (
        "import sys, yukta_plugins.sql_query, yukta_plugins.transform;"
        "print({'psycopg', 'sqlite3', 'quickjs'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
