import asyncio
import contextlib
import json
import runpy
import signal
import socket
import sqlite3
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
import trio

import yukta
import yukta_http
from tests.cli.commands import Command
from tests.http.websockets import connect
from tests.plugins.model_server import Says, start_model_server
from tests.test_docs import LEAN_PYTEST, run_python

EXAMPLES = Path(__file__).parents[1] / "examples"
BILLED = [
    "A-1: 4 x mug, $31.96, parcel PA-1",
    "A-2: 1 x kettle, $34.50, parcel PA-2",
    "A-4: 3 x teapot, $66.00, parcel PA-4",
]


def test_the_demo_bills_good_orders_and_sets_the_bad_one_aside(tmp_path):
    done = Command(tmp_path).run("run", EXAMPLES / "invoices.py", "--json")
    assert done.results["billed"] == BILLED
    [refused] = done.results["refused"]
    assert refused.startswith("not billed: A-3,teapot,two (ValueError")
    assert "book: Attempt 1 failed" in done.stderr


def test_the_demo_is_a_script_too():
    printed = subprocess.check_output([sys.executable, EXAMPLES / "invoices.py"], text=True)
    assert printed.splitlines()[:3] == BILLED


def test_the_greenhouse_waters_its_dry_beds_once_approved(tmp_path):
    done = Command(tmp_path).run("run", EXAMPLES / "greenhouse.json", "--json", stdin="approve\n")
    assert done.results == {
        "watered": [[{"bed": "basil", "litres": 44}, {"bed": "tomato", "litres": 26}]],
        "left": [{"name": "chard", "moisture": 46}],
    }
    assert "warning" not in done.stderr


@pytest.fixture
def python(tmp_path):
    return lambda *arguments: run_python(*arguments, folder=tmp_path).splitlines()


@pytest.fixture
def script(tmp_path, monkeypatch, capsys):
    """Runs an example as `__main__`, without the half second that a new process takes."""

    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


def test_the_script_finds_files_with_the_same_content(script, tmp_path):
    (tmp_path / "my files/old").mkdir(parents=True)
    for name, content in {"a": "same", "old/é": "same", "b": "other"}.items():
        (tmp_path / "my files" / name).write_text(content)
    assert script("duplicates.py", "my files") == ["'my files/a' = 'my files/old/é'"]
    assert script("duplicates.py", "my files/old") == ["no two files are the same"]


@pytest.fixture
def import_csv(script, tmp_path):
    def run(content):
        (tmp_path / "my stock.csv").write_bytes(content)
        return script("csv_import.py", "my stock.csv", "stock.db"), stock_in(tmp_path)

    return run


def stock_in(folder):
    with contextlib.closing(sqlite3.connect(folder / "stock.db")) as database:
        return database.execute("SELECT * FROM stock ORDER BY sku").fetchall()


def test_the_import_saves_good_rows_and_names_the_others(script, tmp_path):
    assert script("csv_import.py", EXAMPLES / "stock.csv", "stock.db") == [
        "row 4: ValueError: 'a few' is no quantity",
        "row 5: ValueError: it has no sku",
        "3 rows saved",
    ]
    assert stock_in(tmp_path) == [
        ("K-1", "Kettle, steel", 12),
        ("M-2", "Café mug", 40),
        ("S-5", 'Spoon "long"', 0),
    ]


@pytest.mark.parametrize(
    ("encoding", "delimiter", "newline"),
    [
        ("utf-8", ",", "\n"),
        ("utf-8-sig", ",", "\r\n"),
        ("cp1252", ";", "\r\n"),
        ("utf-16", "\t", "\r\n"),
        ("utf-8", ",", "\r"),
    ],
)
def test_the_import_reads_what_spreadsheets_save(import_csv, encoding, delimiter, newline):
    rows = [
        "SKU|Quantity |Name|",
        'A|1|"Café, 5 €\nlarge"|',
        "|||",
        "B|1|200|mug|",
        "C| 3|cup|",
        "",
    ]
    printed, stock = import_csv(newline.join(rows).replace("|", delimiter).encode(encoding))
    assert printed == ["row 4: ValueError: it has 5 cells, not 4", "2 rows saved"]
    assert stock == [("A", "Café, 5 €\nlarge", 1), ("C", "cup", 3)]


def test_the_import_streams_more_rows_than_an_inbox_holds(import_csv):
    rows = "".join(f"{number:04},mug,{number - 1}\n" for number in range(2200))
    printed, stock = import_csv(f"sku,name,quantity\n{rows}".encode())
    assert printed == ["row 2: ValueError: '-1' is no quantity", "2199 rows saved"]
    assert [quantity for *_, quantity in stock] == list(range(2199))


def test_the_import_names_a_missing_column(import_csv):
    with pytest.raises(SystemExit, match="lacks the columns quantity"):
        import_csv(b"sku,name\nA,mug\n")


def test_an_approval_is_answered_by_another_process_and_only_once(python, script, database):
    Path(database).rename(Path(database).with_name("refunds.db"))
    refunds = EXAMPLES / "refunds.py"
    assert python(refunds, "ask", "order-7", "4000") == ["asked for a refund of order-7"]
    paid = python(refunds, "approve", "order-7", "--by", "ops")
    assert paid == ["paid 4000 cents for order-7, approved by ops"]
    with pytest.raises(SystemExit, match="has ended SUCCESS"):
        script("refunds.py", "reject", "order-7")


def test_the_saga_undoes_the_unpaid_trip_in_reverse(script):
    assert script("saga.py") == [
        "lisbon: booked a seat",
        "lisbon: booked a room",
        "lisbon: paid 500",
        "oslo: booked a seat",
        "oslo: booked a room",
        "oslo: cancelled the room",
        "oslo: cancelled the seat",
        "oslo: charge failed",
        "seats: lisbon rooms: lisbon",
    ]


def test_the_plugin_passes_its_own_tests(python):
    assert "passed" in python("-m", "pytest", *LEAN_PYTEST, EXAMPLES / "plugin")[-1]


@contextlib.asynccontextmanager
async def uvicorn(folder, patience):
    """A client of the FastAPI example. Leaving checks that the server shuts down when told."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, fd = listener.getsockname()[1], listener.fileno()
        command = [sys.executable, "-m", "uvicorn", "--app-dir", EXAMPLES, "fastapi_app:app"]
        command += ["--fd", str(fd), "--timeout-graceful-shutdown", str(patience)]
        with (folder / "log").open("w") as log:
            server = subprocess.Popen(command, cwd=folder, pass_fds=[fd], stdout=log, stderr=log)
    try:
        url = f"http://127.0.0.1:{port}"
        async with httpx2.AsyncClient(base_url=url, trust_env=False, timeout=30) as client:
            client.port, client.interrupt = port, lambda: server.send_signal(signal.SIGINT)
            yield client
        assert await trio.to_thread.run_sync(server.wait, 30) == 0
        assert "Application shutdown complete" in (folder / "log").read_text()
    finally:
        server.kill()
        server.wait()


def following(client, id):
    path = f"/yukta/api/sessions/shop/executions/{id}/results"
    return client.stream("GET", path, headers={"Accept": "text/event-stream"})


async def test_the_fastapi_app_serves_both_apis_and_its_runs_outlive_it(tmp_path):
    order = {"item": "kettle", "count": 2}
    async with uvicorn(tmp_path, patience=10) as client:
        id = (await client.put("/orders/7", json=order)).json()["executionId"]
        assert (await client.put("/orders/7", json=order)).json()["executionId"] == id
        assert (await client.put("/orders/7", json=order | {"count": 3})).status_code == 409
        assert (await client.post("/orders/8/approve")).status_code == 404
        assert (await client.put(f"/orders/{'7' * 2000}", json=order)).status_code == 422
        missing = await client.get("/yukta/api/sessions/none")
        assert (missing.status_code, missing.json()["path"]) == (404, missing.url.path)
        # A client that leaves a stream must not hold up the shutdown.
        async with following(client, id) as stream:
            assert stream.status_code == 200
        async with connect(client, "/yukta/engine/ws") as listener:
            await listener.subscribe(event_types=["flow_failed"])
            client.interrupt()
            assert await listener.rest() == ([], 1012)
    assert "ERROR" not in (tmp_path / "log").read_text()

    async with uvicorn(tmp_path, patience=0) as client:
        async with connect(client, "/yukta/engine/ws") as listener, following(client, id) as stream:
            await listener.subscribe(["flow", id], event_types=["flow_completed"])
            assert (await client.post("/orders/7/approve")).json() == "shipped for 6900 cents"
            assert (await listener.next())["data"]["result"]["shipped"] == "shipped for 6900 cents"
            events = [line[6:] async for line in stream.aiter_lines() if line.startswith("data: ")]
        assert "shipped for 6900 cents" in [json.loads(event).get("payload") for event in events]

        start = {"sessionId": "shop", "workflowId": "order", "payload": order}
        id = (await client.post("/yukta/api/workflow/start", json=start)).json()["data"][
            "executionId"
        ]
        async with following(client, id) as stream:  # which only the timeout can end
            assert stream.status_code == 200
            client.interrupt()
            with pytest.raises(httpx2.RemoteProtocolError):
                await stream.aread()


def test_the_api_of_a_closed_asyncio_engine_says_so():
    async def ask():
        async with yukta.aio.open_engine(":memory:") as engine:
            transport = httpx2.ASGITransport(yukta_http.create_app(engine, behind_own_auth=True))
        async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await client.get("/api/sessions")

    reply = asyncio.run(ask())
    assert (reply.status_code, reply.json()["message"]) == (503, "The server is shutting down")


@pytest.mark.parametrize(
    ("probability", "filed"),
    [(0.9, "bug, with probability 0.90"), (0.5, "billing, chosen by the desk")],
)
async def test_triage_asks_a_person_only_when_the_model_is_unsure(
    script, nursery, monkeypatch, probability, filed
):
    model = await start_model_server(nursery)
    model.replies = [Says(json.dumps({"classify": {"choice": "bug", "probability": probability}}))]
    monkeypatch.setattr("builtins.input", lambda question: "billing")
    arguments = "It broke", "--model", "m", "--url", model.config()["baseUrl"]
    assert await trio.to_thread.run_sync(script, "triage.py", *arguments) == [filed]


async def test_the_agent_reads_pages_and_stops_at_its_budget(script, nursery, tmp_path):
    (tmp_path / "a.md").write_text("A lane has an inbox.")
    model = await start_model_server(nursery)
    reading = Says(calls=[("read_page", {"name": "a.md"}), ("read_page", {"name": "../a.md"})])
    model.replies = [reading, Says("It has an inbox."), reading]
    arguments = (
        "agent.py",
        ".",
        "What is a lane?",
        "--model",
        "m",
        "--url",
        model.config()["baseUrl"],
    )
    printed = await trio.to_thread.run_sync(script, *arguments)
    assert printed == ["It has an inbox.", "(2 tool calls, 22 tokens)"]
    results = [each["content"] for each in model.seen[1].body["messages"][-2:]]
    assert results == ["A lane has an inbox.", "Error: ValueError: there is no such page"]
    with pytest.raises(SystemExit, match="covers 1 of the 2 calls"):
        await trio.to_thread.run_sync(script, *arguments)
