"""Files as people really save them mean the same as clean ones, and a fault in one is located."""

import contextlib
import json
import re

import pytest

import yukta
from tests.cli.commands import Command
from tests.helpers import chain, session, start

FOLDER = "Mes données (2)"
RULES = {"rules": [{"id": "règle", "deny": {"command": "PauseWorkflow", "reason": "déjà payé"}}]}
AS_SAVED = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-8", "\r")]
JSON_AS_SAVED = [*AS_SAVED, ("utf-16", "\r\n")]


@pytest.fixture
def save(tmp_path):
    def save(name, content, encoding="utf-8", newline="\n"):
        (path := tmp_path / FOLDER / name).parent.mkdir(exist_ok=True)
        if not isinstance(content, str):
            content = json.dumps(content, indent=1, ensure_ascii=False)
        path.write_text(content, encoding=encoding, newline=newline)
        return str(path)

    return save


def test_a_session_and_a_payload(save, tmp_path):
    saved_as = "utf-8-sig", "\r\n"
    file = save("café.json", session(chain(id="thé"), id="café"), *saved_as)
    payload = save("entrée.json", {"name": "Zoë 関"}, *saved_as)
    with contextlib.closing(Command(tmp_path)) as cli:
        done = cli.run("run", file, "--workflow", "thé", "--payload-file", payload, "--json")
    assert done.results == {"out": [{"name": "Zoë 関"}]}


@pytest.mark.parametrize("saved_as", JSON_AS_SAVED, ids=str)
async def test_rules(save, saved_as):
    settings = {"yukta.supervisor.rules.file": save("règles.json", RULES, *saved_as)}
    flow = yukta.Workflow("flow")
    flow.input.approval("go").output()
    async with yukta.open_engine(":memory:", settings=settings) as engine:
        with pytest.raises(yukta.Vetoed, match="déjà payé"):
            await (await start(engine, flow)).pause()


@pytest.mark.parametrize("saved_as", AS_SAVED, ids=str)
def test_properties(save, saved_as):
    text = "a.b = clé\n# à voir\n\na.list: x,\\\n  y\na.path=C:\\\\users\\u00e9\n"
    loaded = yukta.Settings.load(config=save("réglages.properties", text, *saved_as))
    assert loaded.file_values == {"a.b": "clé", "a.list": "x,y", "a.path": "C:\\usersé"}


@pytest.mark.parametrize(
    ("text", "saved_as", "fault"),
    [
        *(('{\n "é": }', each, "line 2, column 7: Expecting value") for each in JSON_AS_SAVED),
        ('{\n "é": 1}', ("cp1252", "\r\n"), "line 2, column 3: .* save it as UTF-8"),
    ],
)
async def test_a_fault_in_json_is_located(engine, save, text, saved_as, fault):
    path = save("é.json", text, *saved_as)
    with pytest.raises(yukta.Invalid, match=f"{re.escape(path)}, {fault}"):
        await engine.load(path)
    with pytest.raises(yukta.Invalid, match=f"{re.escape(path)}, {fault}"):
        async with yukta.open_engine(":memory:", settings={"yukta.supervisor.rules.file": path}):
            pass


WINDOWS_PATH = "# C:\\users\na=\\u00e9\\\\u, \\\n é=C:\\users\n"


@pytest.mark.parametrize(
    ("text", "saved_as", "fault"),
    [
        *((WINDOWS_PATH, each, "line 3, column 6: .* Windows path") for each in AS_SAVED),
        ("a=1\nb=clé\n", ("cp1252", "\r\n"), "line 2, column 5: .* save it as UTF-8"),
        ("a=1\n", ("utf-16", "\r\n"), "line 1, column 1: .* save it as UTF-8"),
    ],
)
def test_a_fault_in_properties_is_located(save, text, saved_as, fault):
    path = save("é.properties", text, *saved_as)
    with pytest.raises(yukta.Invalid, match=f"{re.escape(path)}, {fault}"):
        yukta.Settings.load(config=path)
