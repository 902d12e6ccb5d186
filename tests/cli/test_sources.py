"""A command's files meet a store that holds more than they do."""

import json

import pytest
from click.testing import CliRunner

import yukta.blocking
from tests.helpers import chain, node, session
from yukta import cli

FILED = chain()
EDITED = chain(node("copy", "MAPPER", mode="PROJECTION", mapping={"copied": "payload"}))
BUILT = chain(id="built")


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "test.json"
    path.write_text(json.dumps(session(FILED) | {"description": "From the file"}))
    return path


async def test_a_start_keeps_other_workflows_and_the_versions_of_its_own(engine, file, caplog):
    async def start():
        with cli.open_source(file) as source:
            await cli.save_sources(engine, {file: source})

    await start()
    stored = await engine.session("test")
    [first] = await stored.versions("flow")
    built = await engine.save("test", BUILT)
    await start()
    assert caplog.messages == []

    edit = await engine.save("test", EDITED, replacing=first.id)
    await start()
    assert await stored.versions("built") == [built]
    newest, *older = await stored.versions("flow")
    assert older == [edit, first] and "test.json" in newest.note
    assert await stored.run("flow", {"n": 1}) == {"n": 1}
    [warning] = caplog.messages
    assert str(file) in warning and edit.id in warning


def test_a_run_on_a_store_keeps_other_workflows(file, tmp_path):
    store = tmp_path / "runs.db"
    with yukta.blocking.open_engine(store) as engine:
        engine.load(session(BUILT) | {"description": "Older"})
    ran = CliRunner().invoke(cli.main, ["run", str(file), "--store", str(store)])
    assert ran.exit_code == 0, ran.output
    with yukta.blocking.open_engine(store) as engine:
        stored = engine.session("test").to_json()
    assert (list(stored["workflows"]), stored["description"]) == (
        ["built", "flow"],
        "From the file",
    )
