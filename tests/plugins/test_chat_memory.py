"""SESSION_MEMORY."""

import contextlib
import sqlite3

import pytest
import trio

import yukta
from tests.helpers import chain, node, results, session
from tests.journal.cuts import Cuts
from tests.plugins.leaks import all_that_is_told
from tests.plugins.single_node import assert_refused, failure, messages
from yukta.journal import MemoryStore

TTL = {"yukta.session-memory.ttl": "1h", "yukta.execution-log.fsync": False}


def memory(mode, **config):
    return node(mode, "SESSION_MEMORY", mode=mode, **config)


def load(**config):
    return memory("load", **{"sessionId": "${payload.id}", "message": "${payload.ask}"} | config)


async def talk(engine, ask, id="c1", *, session_id="test", flow="flow", **config):
    """The contents of the history before this turn, whose reply is *ask* in upper case."""
    saved = session(chain(load(), memory("append", **config), id=flow), id=session_id)
    payload = {"id": id, "ask": ask, "content": ask.upper()}
    said = await (await engine.load(saved)).run(flow, payload)
    return [turn["content"] for turn in said["history"]]


async def test_load_gives_the_earlier_turns(engine):
    assert await talk(engine, "a") == []
    [seen] = (await messages(engine, load(sessionId="c1", message="${payload}"), "b"))["default"]
    history = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "A"}]
    assert seen["payload"] == {"input": "b", "history": history}
    assert seen["metadata"] == {"sessionId": "c1", "sessionUserTurn": "b"}
    assert await talk(engine, "c") == ["a", "A"]  # "b" got no reply


async def test_only_the_newest_turns_are_kept_and_loaded(engine):
    await talk(engine, "a")
    await talk(engine, "b", maxTurns=3)
    assert await talk(engine, "c") == ["b", "B"]
    [loaded] = await results(engine, chain(load(maxTurns=3)), {"id": "c1", "ask": ""})
    assert loaded["history"] == [
        {"role": "user", "content": "c"},
        {"role": "assistant", "content": "C"},
    ]


async def test_append_keeps_as_many_turns_as_load_asks_for(engine):
    flow = chain(load(maxTurns=24), memory("append"))
    for _ in range(14):
        [said] = await results(engine, flow, {"id": "c1", "ask": "a", "content": "A"})
    assert len(said["history"]) == 24


async def test_a_blank_turn_is_not_remembered(engine):
    for ask in ("a", "", " \n", "b"):
        await talk(engine, ask)
    assert await talk(engine, "c") == ["a", "A", "b", "B"]


async def test_a_conversation_belongs_to_a_workflow_of_a_session_until_deleted(engine):
    await talk(engine, "a")
    for elsewhere in ({"id": "c2"}, {"flow": "other"}, {"session_id": "other"}):
        assert await talk(engine, "x", **elsewhere) == []
    assert await talk(engine, "b") == ["a", "A"]
    assert await results(engine, chain(memory("delete", sessionId="c1")), 7) == [7]
    assert (await talk(engine, "c"), await talk(engine, "y", "c2")) == ([], ["x", "X"])


async def test_history_does_not_use_up_the_entries_of_kv_store(engine):
    await talk(engine, "a")
    counting = chain(node("kv", "KV_STORE", op="incr", key="n", maxEntries=1))
    assert await results(engine, counting) == [{"key": "n", "value": 1}]


async def test_bad_input_and_config(engine):
    for subject, payload, words in [
        (load(), {"ask": "a"}, "sessionId, ${payload.id}, resolved to nothing"),
        (load(sessionId="user-${payload.id}"), {"ask": "a"}, "a part of it"),
        (load(), {"id": "x" * 513, "ask": "a"}, "longer than 512"),
        (load(), {"id": 1}, "message, ${payload.ask}, resolved to nothing"),
        (memory("append"), {"content": "a"}, "${metadata.sessionId}"),
        (memory("append", sessionId="c1"), {}, "assistant, ${payload.content}"),
    ]:
        assert words in await failure(engine, subject, payload)
    await assert_refused(engine, memory("load"), {"sessionId": "required", "message": "required"})


async def test_idle_history_expires(each_store):
    now = 0
    async with yukta.open_engine(each_store, settings=TTL, clock=lambda: now) as engine:
        await talk(engine, "a")
        now = 3000
        await results(engine, chain(load()), {"id": "c1", "ask": "loading is a use"})
        now = 6000
        assert await talk(engine, "b") == ["a", "A"]
        now = 9600
        assert await talk(engine, "c") == []


class Keeper:
    """Lets a test look into the store, which may outlast an engine."""

    def __init__(self):
        self.store = MemoryStore(None)

    @yukta.hookimpl
    def yukta_store(self):
        return self.store

    async def kept(self):
        return repr([await self.store.list_documents(kind) for kind in ("value", "value-deadline")])


async def test_expired_history_leaves_the_store_unasked(mock_clock):
    keeper, mock_clock.autojump_threshold = Keeper(), 0
    async with yukta.open_engine("kept:", settings=TTL, plugins=[keeper]) as engine:
        await talk(engine, "a", "idle", session_id="other")
        await talk(engine, "a", "lively")
        await trio.sleep(3000)
        await talk(engine, "b", "lively")
        assert "idle" in await keeper.kept()
        await trio.sleep(700)
        assert "idle" not in await keeper.kept() and "lively" in await keeper.kept()
        await trio.sleep(3000)
        assert await keeper.kept() == "[[], []]"


async def test_what_expired_while_the_engine_was_closed_is_removed(database):
    def keys():
        with contextlib.closing(sqlite3.connect(database)) as file:
            return repr(file.execute("SELECT key FROM documents").fetchall())

    async with yukta.open_engine(database, settings=TTL, clock=lambda: 0) as engine:
        await talk(engine, "a", "stale")
        await talk(engine, "a", "saved")
    async with yukta.open_engine(database, clock=lambda: 1) as engine:  # now with no ttl
        await talk(engine, "b", "saved")
    assert "stale" in keys()
    async with yukta.open_engine(database, clock=lambda: 4000) as engine:
        await talk(engine, "a", "new")
        with trio.fail_after(10):
            while "stale" in keys():
                await trio.sleep(0.005)
        assert await talk(engine, "c", "saved") == ["a", "A", "b", "B"]


async def test_a_turn_is_stored_once_wherever_a_crash_falls(database):
    flow, cuts = chain(load(), memory("append")), Cuts()
    payload = {"id": "c1", "ask": "a", "content": "A"}
    async with yukta.open_engine(database, plugins=[cuts]) as engine:
        await (await (await engine.load(session(flow))).start("flow", payload, key="k")).wait()
    assert len(cuts.made) > 3
    for path, _ in cuts.made[1:]:
        async with yukta.open_engine(path, settings=TTL) as engine:
            await (await (await engine.session("test")).start("flow", payload, key="k")).wait()
            assert await talk(engine, "b") == ["a", "A"]


@pytest.mark.parametrize("reply", ["I know ${decrypted:key}", "${payload.absent}"])
async def test_a_secret_is_not_remembered(database, monkeypatch, caplog, reply):
    asking = load(sessionId="${decrypted:key}", message="It is ${decrypted:key}")
    flow = chain(asking, memory("append", assistant=reply))
    status, told = await all_that_is_told(database, {}, flow, {}, monkeypatch, caplog)
    assert status == ("FAILURE" if "absent" in reply else "SUCCESS")
    assert "It is decrypted:key" in told and "s3cr3t" not in told
