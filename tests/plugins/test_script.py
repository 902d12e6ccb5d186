"""MAPPER's SCRIPT mode, in real worker processes."""

import os
import signal
import subprocess

import pytest
import trio

import yukta
from tests.helpers import chain, node, results, session, start
from tests.plugins.leaks import all_that_is_told
from tests.plugins.single_node import assert_refused, failure, messages, with_metadata

BRIEF = {"yukta.script.timeout-ms": 60}


def script(source, **config):
    return node("script", "MAPPER", mode="SCRIPT", mapping=source, **config)


async def value_of(engine, source, payload=None, **config):
    [value] = await results(engine, chain(script(source, **config)), payload)
    return value


def workers():
    """The ids of this process's workers."""
    listing = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,args="], text=True)
    rows = (line.split(maxsplit=2) for line in listing.splitlines())
    return [
        int(id) for id, parent, args in rows if int(parent) == os.getpid() and "worker.py" in args
    ]


async def busy(engine):
    """A run whose script never ends, and its worker."""
    await value_of(engine, "1")
    [worker] = workers()
    run = await (await engine.load(session(chain(script("for(;;);")), id="busy"))).start("flow")
    state = ["ps", "-o", "state=", "-p", str(worker)]
    with trio.fail_after(10):
        await trio.sleep(0.02)
        while not (await trio.run_process(state, capture_stdout=True)).stdout.startswith(b"R"):
            pass
    return run, worker


async def test_the_last_expression_is_the_result(engine):
    assert await value_of(engine, "const d = payload.n * 2; ({d})", {"n": 2}) == {"d": 4}
    subject = script("[metadata.a, message.payload, message.workflowId]", envelope={"priority": 3})
    [seen] = (await messages(engine, subject, "é\0", before=with_metadata(a="1")))["default"]
    assert (seen["payload"], seen["priority"]) == ([1, "é\0", "flow"], 3)


async def test_odd_values(engine):
    for source, expected in {
        "undefined": None,
        "({a: undefined, b: [undefined, , 1]})": {"a": None, "b": [None, None, 1]},
        "new Date(0)": "1970-01-01T00:00:00.000Z",
        "[new Set([1]), new Map([['a', new Uint8Array(1)]])]": [[1], {"a": [0]}],
        "new (class { a = 1 })": {"a": 1},
        "(async () => await 7)()": 7,
        "2n ** 70n": 2**70,
        "2 ** 60": 2.0**60,
        "[typeof payload.big, payload.big + 1n]": ["bigint", 2**53 + 2],
        "JSON.stringify(payload)": '{"big":9007199254740993,"safe":9007199254740991}',
        "typeof payload.safe": "number",
    }.items():
        value = await value_of(engine, source, {"big": 2**53 + 1, "safe": 2**53 - 1})
        assert (value, type(value)) == (expected, type(expected))


async def test_failures_name_their_cause(engine):
    for source, words in {
        "\npayload.a.b": "TypeError: cannot read property 'b' of undefined (line 2,",
        "throw {code: 7}": '{"code":7}',
        "throw null": "the script threw null",
        "Promise.reject(new Error('no'))": "Error: no",
        "queueMicrotask(() => { throw new Error('late') })": "Error: late",
        "new Promise(() => {})": "never settles",
        "({a: 0 / 0})": "'a' in the result is NaN",
        "() => 1": "the result is a function",
        "[new Date(NaN)]": "an invalid Date",
        "/a/": "of the type RegExp",
        "new Map([[1, 2]])": "a key that is not text",
        "'\\ud800'": "lone surrogate",
        "const a = []; a.push(a); a": "circular",
        "let a = []; for (let i = 0; i < 300; i++) a = [a]; a": "too deep",
        "function f() { f() } f()": "Maximum call stack size exceeded",
        "'x'.repeat(2 ** 27)": "more than 67108864 bytes (yukta.script.max-memory)",
    }.items():
        error = await failure(engine, script(source), {})
        assert error.startswith("ScriptFailed") and words in error, error


@pytest.mark.parametrize("settings", [{"yukta.script.max-memory": "2MB"}])
async def test_memory_that_grows_ends_at_the_limit(engine):
    for source, payload in (("for (let a = [];;) a = [a, {}]", 0), ("1", "x" * 2**22)):
        assert "more than 2097152 bytes" in await failure(engine, script(source), payload)
    assert await value_of(engine, "1") == 1


@pytest.mark.parametrize("settings", [BRIEF])
async def test_endless_scripts_end(engine):
    for source in (
        "for (;;) try { for (;;); } catch {}",
        "(function again() { Promise.resolve().then(again) })()",
        "/(a+)+$/.test('a'.repeat(64) + '!')",
    ):
        assert "more than 60 ms" in await failure(engine, script(source), {})


async def test_a_script_reaches_nothing_and_keeps_nothing(engine):
    names = "[typeof std, typeof os, typeof require, typeof process, typeof fetch, typeof Java]"
    assert set(await value_of(engine, names)) == {"undefined"}
    assert "module" in await failure(engine, script("import('os')"), {})
    spoiling = "const seen = [typeof kept, [].kept]; kept = Array.prototype.kept = 1; seen"
    flow = chain(node("split", "SPLITTER", itemsPath="payload"), script(spoiling))
    assert await results(engine, flow, [1, 2]) == [["undefined", None]] * 2


async def test_the_original_may_be_kept_and_a_failure_forgiven(engine):
    for source, payload, config, expected in [
        ("({a: {y: 2}})", {"a": {"x": 1}, "b": 1}, {}, {"a": {"y": 2}, "b": 1}),
        ("({a: 1})", 5, {}, {"value": 5, "a": 1}),
        ("payload.b = 2", {"b": 1}, {}, {"b": 1}),
        ("throw 1", {"b": 1}, {"strictMode": False}, {"b": 1}),
        ("throw 1", {"b": 1}, {"strictMode": False, "dropOriginal": True}, {}),
    ]:
        config = {"dropOriginal": False} | config
        assert await value_of(engine, source, payload, **config) == expected


async def test_the_console_writes_to_the_log(engine):
    run = await start(engine, chain(script("for (let i = 0; i < 103; i++) console.log('n', {i})")))
    await run.wait()
    lines = [line.text for line in await run.logs()]
    assert (lines[0], lines[100:]) == ('n {"i":0}', ["3 more lines of the script were dropped"])


async def test_a_busy_script_holds_up_no_other_and_a_stop_ends_it(engine):
    run, worker = await busy(engine)
    assert await value_of(engine, "6 * 7") == 42
    assert (await run.progress()).status == "RUNNING"
    await run.stop("CANCEL")
    await run.wait()
    assert worker not in workers()


@pytest.mark.parametrize("settings", [BRIEF])
async def test_only_a_scripts_own_work_counts_as_its_time(engine):
    await value_of(engine, "1")
    [worker] = workers()
    os.kill(worker, signal.SIGSTOP)  # as if others had all the cores
    run = await start(engine, chain(script("2")))
    await trio.sleep(0.12)
    os.kill(worker, signal.SIGCONT)
    assert await run.result() == 2


async def test_a_worker_that_dies_fails_only_its_message(engine):
    run, worker = await busy(engine)
    os.kill(worker, signal.SIGKILL)
    with pytest.raises(yukta.ExecutionFailed, match=r"NodeError: .* ended with the code -9"):
        await run.result()
    assert await value_of(engine, "1") == 1


async def test_workers_end_with_the_engine():
    async with yukta.open_engine(":memory:") as engine:
        await value_of(engine, "1")
        assert workers()
    assert not workers()


async def test_syntax_errors_are_found_at_validation(engine):
    for source, words in (
        ("1 +\n+ )", "(line 2, column 3)"),
        ("return 1", "the last expression is the result"),
        ("(" * 60_000, "stack size"),
        ("1" * 70_000, "at most"),
        ({"a": "1"}, "expected JavaScript"),
    ):
        await assert_refused(engine, script(source), {"mapping": words})


async def test_a_script_never_sees_a_secret(database, monkeypatch, caplog):
    flow = chain(script("console.log(payload); throw new Error(payload.token)"))
    flow["nodes"][0] = node("in", "CONSTANT_SOURCE", variables={"token": "decrypted:key"})
    status, told = await all_that_is_told(database, {}, flow, None, monkeypatch, caplog)
    assert (status, "Error: decrypted:key" in told, "s3cr3t" in told) == ("FAILURE", True, False)
