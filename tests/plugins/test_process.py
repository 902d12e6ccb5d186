import json
import subprocess
import sys
import tracemalloc

import pytest
import trio
import trio.testing

import yukta
from tests.helpers import chain, node, problems, results, start, workflow
from yukta_plugins.process import ProcessExecutor

SECRET = "correct-horse-battery"


@pytest.fixture
def settings():
    return {"yukta.process.allow-any": True, "yukta.process.pass-env": "PASSED,UNSET"}


def program(command, **config):
    """A string is a script for `sh`."""
    words = ["sh", "-c", command] if isinstance(command, str) else command
    return node("run", "PROCESS_EXECUTOR", command=words, **config)


async def run(engine, command, payload=None, **config):
    [result] = await results(engine, chain(program(command, **config)), payload)
    return result


async def metadata_after(engine, *nodes):
    show = node("show", "MAPPER", mode="PROJECTION", mapping={"all": "metadata"})
    [result] = await results(engine, chain(*nodes, show))
    return result["all"]


def alive(pids):
    listing = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(pids)], capture_output=True)
    return [state for state in listing.stdout.split() if not state.startswith(b"Z")]


async def test_the_structured_result(engine):
    flow = yukta.Workflow("greet")
    flow.input.then(ProcessExecutor(command=["echo", "hi", "${payload.who}", 7])).output()
    [result] = await results(engine, flow, {"who": "a b; $HOME"})
    assert result.pop("durationMillis") >= 0
    assert result == {
        "exitCode": 0,
        "success": True,
        "timedOut": False,
        "outputTruncated": False,
        "stdout": "hi a b; $HOME 7",
        "stderr": "",
    }


async def test_the_result_may_hold_the_input_and_leave_out_the_output(engine):
    result = await run(engine, "echo hi", [1], includeInput=True, includeOutput=False)
    assert result["input"] == [1]
    assert not {"stdout", "stderr"} & result.keys()


async def test_stderr_is_merged_unless_captured(engine):
    script = "echo a; echo b >&2; echo c"
    assert (await run(engine, script))["stdout"] == "a\nb\nc"
    started = await start(engine, chain(program(script, captureStderr=True)))
    result = await started.result()
    assert (result["stdout"], result["stderr"]) == ("a\nc", "b")
    logged = sorted((line.text, line.stream) for line in await started.logs())
    assert logged == [("a", "STDOUT"), ("b", "STDERR"), ("c", "STDOUT")]


@pytest.mark.parametrize(
    ("written", "text"),
    [(r"a\r\nb\r\n", "a\nb"), (r"a\n\n", "a\n"), ("a", "a"), ("", ""), (r"\377é", "\ufffdé")],
)
async def test_raw_output_is_lines_without_a_final_newline(engine, written, text):
    assert await run(engine, ["printf", written], outputFormat="RAW") == text


async def test_passthrough_emits_the_input(engine):
    assert await run(engine, "echo hi", {"a": 1}, outputFormat="PASSTHROUGH") == {"a": 1}


async def test_json_output(engine):
    lenient = {"outputFormat": "JSON", "failureMode": "CONTINUE"}
    assert (await run(engine, ["echo", '{"a": [1]}'], **lenient))["output"] == {"a": [1]}
    assert (await run(engine, "echo 1; exit 1", **lenient))["output"] is None
    bad = await run(engine, "echo oops", **lenient)
    assert bad["output"] is None and "not JSON" in bad["parseError"]
    with pytest.raises(yukta.ExecutionFailed, match="stdout is not JSON"):
        await run(engine, "echo oops", outputFormat="JSON")
    with pytest.raises(yukta.ExecutionFailed, match="stdout was cut"):
        await run(engine, "echo 12345", outputFormat="JSON", maxOutputBytes=3)


async def test_metadata_from_copies_the_paths_that_exist(engine):
    paths = {"v": "build.version", "first": "files.0", "gone": "build.version.x"}
    printing = program(["echo", '{"build": {"version": 3}, "files": ["a"]}'], metadataFrom=paths)
    assert await metadata_after(engine, printing) == {"v": 3, "first": "a", "exitCode": 0}
    assert await metadata_after(engine, program("echo text", metadataFrom=paths)) == {"exitCode": 0}


async def test_a_failure_names_the_code_and_not_the_data(engine):
    with pytest.raises(yukta.ExecutionFailed, match="'sh' ended with exit code 3") as caught:
        await run(engine, ["sh", "-c", 'echo "$0"; exit 3', "${payload}"], "salaries")
    assert "salaries" not in f"{caught.value.error} {caught.value.traceback}"


@pytest.mark.parametrize(
    ("script", "port", "code"),
    [("true", "success", 0), ("exit 2", "failure", 2), ("kill -9 $$", "failure", 137)],
)
async def test_route_by_exit_code(engine, script, port, code):
    routing = program(script, failureMode="CONTINUE", routeByExitCode=True)
    ends = [node(name, "RESULT_TERMINAL") for name in ("success", "failure")]
    edges = "in>run run:success>success run:failure>failure"
    started = await start(engine, workflow([node("in", "API_TRIGGER"), routing, *ends], edges))
    assert (await started.result(port))["exitCode"] == code


async def test_the_environment_holds_only_what_is_passed(engine, monkeypatch):
    monkeypatch.setenv("PASSED", "yes")
    monkeypatch.setenv("PRIVATE", "no")
    env = {"N": 1, "WHO": "${payload.who}", "GONE": "${payload.x}", "YUKTA_SESSION_ID": "own"}
    started = await start(engine, chain(program(["env"], env=env)), {"who": "me"})
    seen = dict(line.split("=", 1) for line in (await started.result())["stdout"].split("\n"))
    assert seen.pop("PATH")
    expected = {"PASSED": "yes", "N": "1", "WHO": "me", "YUKTA_SESSION_ID": "own"}
    assert seen == expected | {"YUKTA_EXECUTION_ID": started.id}


async def test_input_mode_env(engine):
    first = program(["echo", '{"a": [1]}'], metadataFrom={"x.y": "a"}, outputFormat="PASSTHROUGH")
    script = 'echo "$YUKTA_PAYLOAD $YUKTA_METADATA_X_Y $YUKTA_SESSION_ID"'
    flow = chain(first | {"nodeId": "first"}, program(script, inputMode="ENV", outputFormat="RAW"))
    assert await results(engine, flow, {"k": "v"}) == ['{"k":"v"} [1] test']


@pytest.mark.parametrize(("payload", "text"), [("é", "é"), ({"a": 1}, '{"a":1}')])
async def test_input_mode_stdin(engine, payload, text):
    assert await run(engine, ["cat"], payload, inputMode="STDIN", outputFormat="RAW") == text
    assert await run(engine, ["cat"], payload, outputFormat="RAW") == ""


async def test_large_input_deadlocks_neither_a_filter_nor_a_program_that_ignores_it(engine):
    data = "x" * 3_000_000
    assert await run(engine, ["cat"], data, inputMode="STDIN", outputFormat="RAW") == data
    assert (await run(engine, ["true"], data, inputMode="STDIN"))["success"]
    with pytest.raises(yukta.ExecutionFailed, match=r"BadInput.*inputMode STDIN"):
        await run(engine, ["true"], data, inputMode="ENV")


async def test_working_dir(engine, tmp_path):
    result = await run(engine, ["pwd"], str(tmp_path), workingDir="${payload}")
    assert result["stdout"] == str(tmp_path.resolve())


@pytest.mark.parametrize(
    ("command", "config", "error"),
    [
        (["echo", "${payload.x}"], {}, r"BadInput: command\[1\].* resolved to nothing"),
        (["echo", "${payload.nul}"], {}, "BadInput.*NUL"),
        (["true"], {"workingDir": "${payload.x}"}, "BadInput: workingDir"),
        (["true"], {"workingDir": "${payload.word}"}, "FileNotFoundError.*enter workingDir"),
        (["true"], {"timeout": "${payload.word}"}, "BadInput: timeout"),
        (["${payload.word}"], {}, "FileNotFoundError.*cannot start"),
    ],
)
async def test_a_program_that_cannot_start_fails_even_under_continue(
    engine, command, config, error
):
    payload = {"nul": "a\0", "word": "salaries"}
    with pytest.raises(yukta.ExecutionFailed, match=error) as caught:
        await run(engine, command, payload, failureMode="CONTINUE", **config)
    assert "salaries" not in f"{caught.value.error} {caught.value.traceback}"


@pytest.mark.parametrize(
    ("written", "caps", "text", "truncated"),
    [
        (r"a\nb\nc\n", {"maxOutputLines": 2}, "a\nb", True),
        (r"a\nb\nc", {"maxOutputLines": 2}, "a\nb", True),
        (r"a\nb\n", {"maxOutputLines": 2}, "a\nb", False),
        (r"abc\n", {"maxOutputBytes": 3}, "abc", False),
        (r"abc\nd", {"maxOutputBytes": 3}, "abc", True),
        (r"aéé", {"maxOutputBytes": 4}, "aé", True),
        (r"a\nb\n", {"maxOutputLines": 0, "maxOutputBytes": 0}, "a\nb", False),
    ],
)
async def test_output_caps(engine, written, caps, text, truncated):
    result = await run(engine, ["printf", written], **caps)
    assert (result["stdout"], result["outputTruncated"]) == (text, truncated)


async def test_cut_raw_output_is_marked_and_logged(engine):
    cut = program(["seq", 50], maxOutputLines=2, outputFormat="RAW")
    assert await metadata_after(engine, cut) == {"exitCode": 0, "outputTruncated": True}
    started = await start(engine, chain(cut))
    await started.wait()
    assert [line.level for line in await started.logs()] == ["INFO", "INFO", "WARN"]


async def test_one_endless_line_takes_bounded_memory(engine):
    endless = [sys.executable, "-c", "for _ in range(50): print(end='x' * 2**20)"]
    tracemalloc.start()
    try:
        result = await run(engine, endless, maxOutputBytes=1000)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result["stdout"] == "x" * 1000
    assert peak < 10 * 2**20


@pytest.mark.parametrize(
    ("script", "config"),
    [
        ('echo "$S"; echo "$S"', {"maxOutputBytes": len(SECRET) + 15}),
        ('echo "$S"; printf %.14s "$S"; sleep 60', {"timeout": 0.3, "failureMode": "CONTINUE"}),
    ],
)
async def test_no_part_of_a_secret_survives_a_cut(engine, monkeypatch, script, config):
    monkeypatch.setenv("YUKTA_SECRET_TOKEN", SECRET)
    started = await start(engine, chain(program(script, env={"S": "decrypted:token"}, **config)))
    result = await started.result()
    assert (result["stdout"], result["outputTruncated"]) == ("decrypted:token", True)
    assert SECRET[:7] not in json.dumps([line.text for line in await started.logs()])


async def test_a_secret_in_the_payload_reaches_the_program_and_nothing_else(engine, monkeypatch):
    monkeypatch.setenv("YUKTA_SECRET_TOKEN", SECRET)
    source = node("in", "CONSTANT_SOURCE", variables={"t": "decrypted:token"})
    matching = program(["grep", "horse"], inputMode="STDIN", outputFormat="RAW")
    flow = workflow([source, matching, node("out", "RESULT_TERMINAL")])
    assert await results(engine, flow) == ['{"t":"decrypted:token"}']


FAMILY = """
echo $$
sleep 60 & echo $!
sh -c 'sleep 60 & echo $!'
"$0" -c 'import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(60)' &
wait
"""


@pytest.mark.parametrize("prelude", ["", "trap '' TERM"])
async def test_a_stop_ends_every_descendant(engine, prelude):
    started = await start(engine, chain(program(["sh", "-c", prelude + FAMILY, sys.executable])))
    pids = []
    async for line in started.logs():
        pids.append(line.text)
        if len(pids) == 4:
            break
    assert len(alive(pids)) == 4
    await started.stop("CANCEL")
    assert not alive(pids)


async def test_a_timeout_ends_the_tree_and_keeps_the_output(engine, running_clock):
    script = "trap 'echo bye; exit 0' TERM; sleep 60 & echo $!; wait"
    subject = program(script, timeout="${payload}", failureMode="CONTINUE")
    started = await start(engine, chain(subject), 30)
    await anext(started.logs())
    running_clock.jump(30)
    result = await started.result()
    pid, farewell = result["stdout"].split("\n")
    assert (result["exitCode"], result["timedOut"], result["success"]) == (-1, True, False)
    assert farewell == "bye" and not alive([pid])
    with pytest.raises(yukta.ExecutionFailed, match=r"TimeoutError.*after 0\.05 s"):
        await run(engine, ["sleep", 60], timeout=0.05)


async def test_a_background_process_that_holds_the_pipe_does_not_hang_the_node(engine):
    with trio.fail_after(20):
        pid = (await run(engine, "sleep 60 & echo $!"))["stdout"]
    assert alive([pid])
    await trio.run_process(["sh", "-c", 'kill "$0"', pid])


async def test_a_silent_program_is_not_idle(engine, mock_clock, tmp_path):
    script = "echo up; until [ -e go ]; do sleep 0.01; done"
    started = await start(engine, chain(program(script, workingDir=str(tmp_path))))
    await anext(started.logs())
    mock_clock.jump(200)
    await trio.testing.wait_all_tasks_blocked()
    (tmp_path / "go").touch()
    assert (await started.result())["success"]


async def test_programs_run_together_and_keep_their_order(engine, tmp_path):
    script = 'until [ "$0" = 3 ] || [ -e $(($0 + 1)) ]; do sleep 0.01; done; touch "$0"; echo "$0"'
    config = {"workingDir": str(tmp_path), "outputFormat": "RAW", "timeout": 20}
    last_first = program(["sh", "-c", script, "${payload}"], concurrency=3, **config)
    flow = chain(node("split", "SPLITTER", itemsPath="payload"), last_first)
    assert await results(engine, flow, [1, 2, 3]) == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("config", "field"),
    [
        ({"command": []}, "command"),
        ({"command": "ls -l"}, "command"),
        ({"command": [""]}, "command[0]"),
        ({"command": ["ls", None]}, "command[1]"),
        ({"timeout": 0}, "timeout"),
        ({"timeout": "soon"}, "timeout"),
        ({"workingDir": 7}, "workingDir"),
        ({"inputMode": "FILE"}, "inputMode"),
        ({"outputFormat": "XML"}, "outputFormat"),
        ({"maxOutputLines": -1}, "maxOutputLines"),
        ({"maxOutputBytes": -1}, "maxOutputBytes"),
        ({"concurrency": 0}, "concurrency"),
        ({"routeByExitCode": True}, "routeByExitCode"),
        ({"metadataFrom": {"a": "b..c"}}, "metadataFrom.a"),
    ],
)
async def test_bad_config_is_refused(engine, config, field):
    flow = chain(node("run", "PROCESS_EXECUTOR", **{"command": ["ls"]} | config))
    [problem] = await problems(engine, flow)
    assert f"field '{field}'" in problem


def test_a_command_in_python_is_a_list():
    with pytest.raises(yukta.Invalid, match="command is a list"):
        ProcessExecutor(command="ls -l")
