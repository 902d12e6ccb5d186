import os
import stat

import attrs
import pytest

import yukta
from tests.helpers import chain, node, problems, results, session, workflow
from yukta.plugin import Processor
from yukta_plugins.files import FileRead, FileWrite

ENABLED = {"yukta.plugins.enabled": "FILE_READ,FILE_WRITE"}
BOTH = pytest.mark.parametrize(
    ("type", "config"), [("FILE_READ", {}), ("FILE_WRITE", {}), ("FILE_WRITE", {"append": True})]
)


@pytest.fixture
def settings():
    return ENABLED


@pytest.fixture
def base(tmp_path):
    (tmp_path / "base").mkdir()
    return tmp_path.resolve() / "base"


@pytest.fixture
def use(engine, base):
    async def use(type, payload=None, **config):
        flow = chain(node("file", type, **{"baseDir": str(base)} | config))
        [result] = await results(engine, flow, payload)
        return result

    return use


@pytest.mark.parametrize("settings", [{}])
@pytest.mark.parametrize("type", ["FILE_READ", "FILE_WRITE"])
async def test_off_until_enabled(engine, type):
    [problem] = await problems(engine, chain(node("file", type, baseDir=".")))
    assert "yukta.plugins.enabled" in problem


async def test_what_is_written_is_read_back(engine, base):
    flow = yukta.Workflow("copy")
    flow.input.then(FileWrite(base_dir=base / "new")).then(FileRead(base_dir=base / "new")).output()
    got = await results(engine, flow, {"path": "a/b/c.txt", "content": "é\r\n"})
    assert got == [{"path": str(base / "new/a/b/c.txt"), "content": "é\r\n"}]


async def test_the_configured_path_wins_and_the_message_passes(use, base):
    payload = {"path": "other", "text": "hi"}
    assert await use("FILE_WRITE", payload, path="chosen", contentField="text") == payload
    assert {file.name: file.read_text() for file in base.iterdir()} == {"chosen": "hi"}


async def test_a_byte_order_mark_is_not_content(use, base):
    (base / "a").write_text("hi", encoding="utf-8-sig")
    assert (await use("FILE_READ", path="a"))["content"] == "hi"


async def test_a_file_that_is_too_large_or_not_utf8_fails(use, base):
    (base / "a").write_bytes(b"12345")
    assert (await use("FILE_READ", path="a", maxBytes=5))["content"] == "12345"
    with pytest.raises(yukta.ExecutionFailed, match="larger than 4 bytes"):
        await use("FILE_READ", path="a", maxBytes=4)
    (base / "a").write_bytes(b"caf\xe9 noir")
    with pytest.raises(yukta.ExecutionFailed, match="not UTF-8"):
        await use("FILE_READ", path="a")


@pytest.mark.parametrize(
    ("payload", "text"),
    [("plain", "plain"), ([1, "a"], "[1, a]"), ({"content": {"a": True}}, "{a=true}"), (0, "0")],
)
async def test_content_takes_its_text_form(use, base, payload, text):
    await use("FILE_WRITE", payload, path="a")
    assert (base / "a").read_text() == text


async def test_a_json_format_indicator_writes_json(engine, base):
    @attrs.frozen
    class MarkAsJson(Processor):
        type_name = "MARK"

        def process(self, message, ctx):
            return message.replace(formatIndicator="application/ld+json; charset=utf-8")

    engine.register(MarkAsJson)
    flow = chain(node("mark", "MARK"), node("file", "FILE_WRITE", baseDir=str(base), path="a"))
    await results(engine, flow, {"content": {"a": ["b"]}})
    assert (base / "a").read_text() == '{"a":["b"]}'


async def test_overwriting_keeps_the_mode_and_spares_a_reader(use, base):
    (base / "a").write_text("old content")
    (base / "a").chmod(0o640)
    with (base / "a").open() as reader:
        await use("FILE_WRITE", "new", path="a")
        assert reader.read() == "old content"
    assert [file.read_text() for file in base.iterdir()] == ["new"]
    assert stat.S_IMODE((base / "a").stat().st_mode) == 0o640


async def test_concurrent_appends_keep_whole_lines(engine, base):
    flow = yukta.Workflow("log")
    flow.input.then(FileWrite(base_dir=base, path="logs/all", append=True)).output()
    logs = await engine.define("test", flow)
    lines = [letter * 200_000 for letter in "abcdefghijkl"]
    for run in [await logs.start(flow, line) for line in lines]:
        await run.result()
    assert sorted((base / "logs/all").read_text().split("\n")) == ["", *lines]


@BOTH
@pytest.mark.parametrize(
    "path", ["../base2/a", "new/../../base2/a", "{outside}/a", "out/a", "out/new/a", "link"]
)
async def test_no_path_leaves_the_base(use, base, type, config, path):
    outside = base.with_name("base2")
    outside.mkdir()
    (outside / "a").write_text("private")
    (base / "out").symlink_to(outside)
    (base / "link").symlink_to(outside / "a")
    payload = {"path": path.format(outside=outside), "content": "x"}
    with pytest.raises(yukta.ExecutionFailed, match=r"BadInput.*(leaves baseDir|symbolic link)"):
        await use(type, payload, **config)
    assert [file.read_text() for file in outside.iterdir()] == ["private"]


@pytest.mark.parametrize("path", ["real/../real/a", "alias/a", "{base}/real/a"])
async def test_a_path_that_stays_inside_is_followed(use, base, path):
    (base / "real").mkdir()
    (base / "real/a").write_text("hi")
    (base / "alias").symlink_to("real")
    got = await use("FILE_READ", {"path": path.format(base=base)})
    assert got == {"path": str(base / "real/a"), "content": "hi"}


@BOTH
@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
async def test_only_regular_files_are_opened(use, base, type, config, make):
    make(base / "a")
    with pytest.raises(yukta.ExecutionFailed, match="regular file"):
        await use(type, "x", path="a", **config)


@pytest.mark.parametrize(
    "payload",
    [{"content": "x"}, {"path": "a"}, *({"path": p, "content": "x"} for p in (7, "a\0", "a/", ""))],
)
async def test_a_bad_message_writes_nothing(use, base, payload):
    with pytest.raises(yukta.ExecutionFailed, match="BadInput"):
        await use("FILE_WRITE", payload)
    assert not list(base.iterdir())


async def test_an_error_does_not_quote_the_payload(use):
    with pytest.raises(yukta.ExecutionFailed, match=r"FileNotFoundError.*payload\.path") as caught:
        await use("FILE_READ", {"path": "salaries"})
    assert "salaries" not in caught.value.error + caught.value.traceback


@BOTH
async def test_continue_sends_the_input_to_the_error_port(engine, base, type, config):
    fields = {"in": "payload", "at": "origDest", "why": "exceptionDetail"}
    nodes = [
        node("in", "API_TRIGGER"),
        node("file", type, baseDir=str(base), failureMode="CONTINUE", **config),
        node("show", "MAPPER", mode="PROJECTION", mapping=fields),
        node("out", "RESULT_TERMINAL"),
    ]
    flow = workflow(nodes, "in>file file>out file:error>show show>out")
    why = "BadInput: the path leaves baseDir"
    got = await results(engine, flow, {"path": "../a"})
    assert got == [{"in": {"path": "../a"}, "at": "file", "why": why}]


async def test_allowed_root_confines_the_base_at_validation_and_later(base):
    (base / "link").symlink_to(base / "inner")
    settings = ENABLED | {"yukta.files.allowed-root": base}
    async with yukta.open_engine(":memory:", settings=settings) as engine:
        [problem] = await problems(engine, chain(node("file", "FILE_READ", baseDir=f"{base}/..")))
        assert "'baseDir'" in problem and "yukta.files.allowed-root" in problem
        flow = chain(node("file", "FILE_WRITE", baseDir=str(base / "link"), path="a"))
        saved = await engine.load(session(flow))
        await saved.run("flow", "x")
        assert (base / "inner/a").read_text() == "x"
        (base / "link").unlink()
        (base / "link").symlink_to(base.parent)
        with pytest.raises(yukta.ExecutionFailed, match="allowed-root"):
            await saved.run("flow", "x")


@pytest.mark.parametrize(
    ("config", "field"),
    [
        ({"baseDir": None}, "baseDir"),
        ({"baseDir": ""}, "baseDir"),
        ({"baseDir": "a\0"}, "baseDir"),
        ({"path": "../a"}, "path"),
        ({"path": ""}, "path"),
        ({"maxBytes": 0}, "maxBytes"),
        ({"failureMode": "IGNORE"}, "failureMode"),
    ],
)
async def test_bad_config_is_refused(engine, base, config, field):
    flow = chain(node("file", "FILE_READ", **{"baseDir": str(base)} | config))
    [problem] = await problems(engine, flow)
    assert f"field '{field}'" in problem


async def test_a_placeholder_in_the_path_is_a_warning(engine, base):
    flow = chain(node("file", "FILE_READ", baseDir=str(base), path="${payload.id}"))
    [problem] = await engine.validate(session(flow))
    assert (problem.warning, problem.field) == (True, "path")
