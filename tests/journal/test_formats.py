"""Stores that released versions wrote. Every later version must open each of them whole.

`python -m tests.journal.test_formats` writes the one of a new format. Never rewrite an old one.
"""

import contextlib
import shutil
import sqlite3
import tempfile
from pathlib import Path

import pytest
import trio

import yukta
from tests.helpers import chain, node, open_approvals, session
from tests.journal.cuts import copy_of
from yukta_plugins.sql_store.schema import REVISION
from yukta_plugins.waiting import SubWorkflow

FORMATS = Path(__file__).with_name("formats")
WRITTEN_AT = 1_893_456_000  # the start of 2030
ODD = {"text": "é\0", "big": 10**30}


def workflows(calls, broken=False):
    async def numbers(count, ctx):
        for number in range(ctx.state.get("next", 0), count):
            ctx.state["next"] = number + 1
            yield number
            await trio.sleep(3600 if broken and number == 2 else 0)

    async def release(done):
        calls.append(("release", done["input"]))

    @yukta.node(undo=release)
    async def reserve(value, ctx):
        calls.append(("reserve", value))
        ctx.log(f"reserving {value}")
        return value

    async def flaky(value):
        return 1 / 0 if broken and value == 1 else value

    parked, child, failed, saga = map(yukta.Workflow, ("parked", "child", "failed", "saga"))
    child.input.approval("inner").output()
    called = parked.input.then(SubWorkflow(workflow_id="child", timeout_seconds=None))
    yukta.join(parked.input, called.then(yukta.node(pure=True)(lambda c: c["status"]))).output()
    parked.input.then(numbers).then(reserve).collect().output("all")
    failed.input.then(numbers).then(flaky).output()
    saga.input.then(reserve).approval("ok").output()
    return parked, child, failed, saga


def counting(step):
    shape = node("shape", "MAPPER", mode="PROJECTION", mapping={"value": str(step)})
    return session(chain(shape, node("count", "KV_STORE", op="incr", key="n")), id="json")


def _with_short_names(code):
    inner = (_with_short_names(c) if isinstance(c, type(code)) else c for c in code.co_consts)
    return code.replace(co_filename="flows.py", co_consts=tuple(inner))


async def write(path):
    # Short file names, so that no stored traceback holds the paths of whoever writes this.
    workflows.__code__ = _with_short_names(workflows.__code__)
    settings = {"yukta.execution.shutdown-timeout": 0}
    async with yukta.open_engine(path, settings=settings, clock=lambda: WRITTEN_AT) as engine:
        await (await engine.load(counting(5))).run("flow", ODD, key="done")
        json = await engine.load(counting(1))
        await json.note("flow", (await json.versions("flow"))[1].id, "by fives")
        await json.schedule("flow", cron="0 0 1 6 *", zone="Europe/Berlin", id="yearly")
        test = await engine.define("test", *workflows([], broken=True))
        await (await test.start("failed", 2, key="k")).wait()
        await test.start("parked", 5, key="k")
        await test.start("saga", "seat", key="k")
        await open_approvals(engine, 2)
        await trio.sleep(0.2)


@pytest.mark.parametrize("format", range(1, int(REVISION) + 1))
async def test_a_released_format_opens_whole(tmp_path, format):
    path, calls = shutil.copy(FORMATS / f"{format}.db", tmp_path), []
    async with yukta.open_engine(path, clock=lambda: WRITTEN_AT + 60) as engine:
        json = await engine.session("json")
        assert (await json.to_json())["workflows"]["flow"]["nodes"][1]["config"]["mapping"] == {
            "value": "1"
        }
        assert [version.note for version in await json.versions("flow")] == [None, "by fives"]
        assert [(s.id, s.next_tick.month) for s in await json.schedules()] == [("yearly", 5)]
        done = await json.start("flow", ODD, key="done")
        assert await done.result() == {"key": "n", "value": 5}
        assert await (await done.restart("out")).result() == {"key": "n", "value": 5}
        assert (await json.run("flow"))["value"] == 6

        test = await engine.define("test", *workflows(calls))
        failed, parked, saga = [await test.find(id, "k") for id in ("failed", "parked", "saga")]
        with pytest.raises(yukta.ExecutionFailed, match="ZeroDivisionError"):
            await failed.results()
        assert await (await failed.node("flaky").retry()).results() == [0, 1]
        await (await test.approvals(parked))[0].answer("approve")
        assert await parked.result("output") == [5, "SUCCESS"]
        assert await parked.result("all") == [0, 1, 2, 3, 4]
        assert [line.text[-1] for line in await parked.logs()] == list("01234")
        await (await test.approvals(saga))[0].answer("reject")
        assert await saga.wait() == "FAILURE"
    assert calls == [("reserve", 3), ("reserve", 4), ("release", "seat")]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        trio.run(write, Path(folder) / "draft.db")
        target = FORMATS / f"{REVISION}.db"
        target.touch(exist_ok=False)
        with contextlib.closing(sqlite3.connect(copy_of(Path(folder) / "draft.db", target))) as db:
            db.execute("PRAGMA journal_mode=DELETE")
