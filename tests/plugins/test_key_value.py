import pytest
import trio

import yukta
from tests.helpers import chain, node, problems, results, session
from yukta_plugins.key_value import KvStore


async def call(engine, op, payload=None, *, session_id="test", flow="flow", **config):
    saved = session(chain(node("kv", "KV_STORE", op=op, **config), id=flow), id=session_id)
    return await (await engine.load(saved)).run(flow, payload)


async def test_a_value_outlives_its_run_until_it_is_deleted(engine):
    stored, absent = {"key": "a", "value": {"n": [1]}}, {"key": "a", "value": None}
    assert await call(engine, "get", {"key": "a"}) == absent
    assert await call(engine, "put", stored) == stored
    assert await call(engine, "get", {"key": "a"}) == stored
    assert await call(engine, "delete", {"key": "a"}) == stored
    assert await call(engine, "delete", {"key": "a"}) == absent


@pytest.mark.parametrize("value", [0, False, "", []])
async def test_empty_values_are_values(engine, value):
    await call(engine, "put", {"key": "a", "value": value})
    assert await call(engine, "get", {"key": "a"}) == {"key": "a", "value": value}


async def test_incr_adds_the_value_or_one(engine):
    assert await call(engine, "incr", "any payload", key="n") == {"key": "n", "value": 1}
    assert (await call(engine, "incr", {"key": "ignored", "value": -5}, key="n"))["value"] == -4
    assert (await call(engine, "incr", {"key": "n", "value": 0}))["value"] == -4


async def test_concurrent_runs_lose_no_increment(engine):
    flow = yukta.Workflow("count")
    flow.input.then(KvStore(op="incr", key="n")).output()
    counter = await engine.define("test", flow)
    runs = [await counter.start(flow) for _ in range(50)]
    assert sorted([(await run.result())["value"] for run in runs]) == list(range(1, 51))


async def test_values_belong_to_a_session_and_a_namespace(engine):
    async def incr(**where):
        return (await call(engine, "incr", **{"key": "n"} | where))["value"]

    assert [await incr(), await incr(flow="other"), await incr(session_id="other")] == [1, 1, 1]
    assert await incr(flow="third", namespace="flow") == 2
    assert [await incr(namespace="a:b", key="c"), await incr(namespace="a", key="b:c")] == [1, 1]


async def test_a_number_as_key_is_its_text(engine):
    await call(engine, "put", {"key": 7, "value": "x"})
    assert await call(engine, "get", key="7") == {"key": "7", "value": "x"}


async def test_max_entries_stops_only_new_keys(engine):
    await call(engine, "incr", key="a", maxEntries=1)
    assert (await call(engine, "incr", key="a", maxEntries=1))["value"] == 2
    with pytest.raises(yukta.ExecutionFailed, match="maxEntries"):
        await call(engine, "incr", key="b", maxEntries=1)
    await call(engine, "delete", key="a")
    assert (await call(engine, "incr", key="b", maxEntries=1))["value"] == 1


@pytest.mark.parametrize(
    ("op", "payload", "reason"),
    [
        ("get", {}, "there is no key"),
        ("get", {"key": [1]}, "payload.key must be text"),
        ("put", {"key": "a", "value": None}, "put needs payload.value"),
        ("incr", {"key": "a", "value": 1.5}, "payload.value is not one"),
        ("incr", {"key": "a", "value": True}, "payload.value is not one"),
        ("incr", {"key": "text"}, "the stored value is not one"),
    ],
)
async def test_bad_input_fails_and_changes_nothing(engine, op, payload, reason):
    await call(engine, "put", {"key": "text", "value": "kept"})
    with pytest.raises(yukta.ExecutionFailed, match=f"BadInput: .*{reason}"):
        await results(engine, chain(node("kv", "KV_STORE", op=op)), payload)
    assert (await call(engine, "get", key="text"))["value"] == "kept"


async def test_bad_config_is_refused(engine):
    op, entries = await problems(engine, chain(node("kv", "KV_STORE", op="add", maxEntries=0)))
    assert "'op'" in op and "'maxEntries'" in entries


async def test_a_placeholder_in_the_key_is_a_warning(engine):
    flow = chain(node("kv", "KV_STORE", op="get", key="${payload.id}"))
    [problem] = await engine.validate(session(flow))
    assert (problem.warning, problem.field) == (True, "key")


async def test_waiting_for_the_sessions_values_is_not_idleness(autojump_clock, engine):
    async def hog(_, ctx):
        await ctx.session_data()
        await trio.sleep(100)

    flow = yukta.Workflow("hog")
    flow.input.then(hog).output()
    test = await engine.load(session(chain(node("count", "KV_STORE", op="incr", key="n"))))
    await (await engine.define("test", flow)).start(flow)
    await trio.sleep(1)
    assert await test.run("flow") == {"key": "n", "value": 1}
