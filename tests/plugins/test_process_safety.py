import pytest

import yukta
from tests.helpers import chain, node, problems, results

ANY = {"yukta.process.allow-any": True}
ONLY_ECHO = ANY | {"yukta.process.allowed-commands": "echo"}
DATA = "${payload}"
AWKWARD = "a  'b' \"c\" $(echo d) `echo e` ; * \\ \n$HOME"


@pytest.fixture
def settings():
    return ANY


def flow(*command, **config):
    return chain(node("run", "PROCESS_EXECUTOR", command=command, outputFormat="RAW", **config))


@pytest.mark.parametrize("settings", [{}])
@pytest.mark.parametrize("program", ["echo", DATA])
async def test_nothing_runs_by_default(engine, program):
    [problem] = await problems(engine, flow(program))
    assert "yukta.process.allowed-commands" in problem and "yukta.process.allow-any" in problem


@pytest.mark.parametrize("settings", [ONLY_ECHO])
async def test_the_list_is_matched_exactly_and_wins_over_allow_any(engine):
    assert await results(engine, flow("echo", "hi")) == ["hi"]
    for program in ("true", "/bin/echo", "./echo"):
        [problem] = await problems(engine, flow(program))
        assert f"{program!r} is not allowed" in problem


@pytest.mark.parametrize("settings", [ONLY_ECHO])
async def test_a_program_from_a_message_is_checked_each_time(engine):
    assert await results(engine, flow(DATA, "hi"), "echo") == ["hi"]
    with pytest.raises(yukta.ExecutionFailed, match=r"BadInput.*not allowed"):
        await results(engine, flow(DATA, "hi", failureMode="CONTINUE"), "true")


@pytest.mark.parametrize("settings", [{}, ONLY_ECHO])
async def test_use_shell_needs_allow_any_without_a_list(engine):
    [problem] = await problems(engine, flow("echo", useShell=True))
    assert "'useShell'" in problem


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", "echo ${payload.x}"],
        ["/bin/bash", "-lc", "echo '${metadata.x}'"],
        ["bash", "-euo", "pipefail", "-c", "--", "echo ${start.x}"],
        ["bash", "--norc", "-c", "-e", DATA],
        ["env", "A=1", "sh", "-c", DATA],
        ["timeout", "5", "busybox", "ash", "-ec", DATA],
        ["env", "-S", "echo ${payload.x}"],
        ["flock", "lock", "--command=echo ${payload.x}"],
        ["python3.12", "-c", "print('${payload.x}')"],
        ["perl", "-le", "print '${payload.x}'"],
        ["node", "--eval", DATA],
    ],
)
async def test_message_data_in_a_script_is_refused_with_the_safe_form(engine, command):
    [problem] = await problems(engine, flow(*command))
    assert f"command[{len(command) - 1}]" in problem
    assert '["sh", "-c", "echo \\"$1\\"", "sh", "${payload.x}"]' in problem


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", "echo ${HOME} ${context.nodeId} ${env.USER}"],
        ["sh", "script.sh", "-c", DATA],
        ["python", "-m", "pytest", "-c", DATA],
        ["python", "-c", "import sys", DATA],
        ["grep", "-c", DATA],
        ["ssh-keygen", "-c", DATA],
    ],
)
async def test_data_beside_a_script_is_accepted(engine, command):
    assert await problems(engine, flow(*command)) == []


async def test_the_safe_form_keeps_data_as_text(engine):
    safe = flow("sh", "-c", 'printf %s "$1"', "sh", DATA)
    assert await results(engine, safe, AWKWARD) == [AWKWARD]


async def test_a_value_cannot_turn_the_next_one_into_a_script(engine):
    payload = {"file": "-c", "argument": "echo ran"}
    with pytest.raises(yukta.ExecutionFailed, match=r"BadInput.*would run as code"):
        await results(engine, flow("sh", "${payload.file}", "${payload.argument}"), payload)


@pytest.mark.parametrize("text", [AWKWARD, ""])
async def test_use_shell_keeps_an_element_with_a_placeholder_as_one_word(engine, text):
    piped = flow("printf '<%s>'", DATA, f"x {DATA}", "|", "cat", useShell=True)
    assert await results(engine, piped, text) == [f"<{text}><x {text}>"]


async def test_use_shell_keeps_data_as_text_even_in_a_here_document(engine):
    [output] = await results(engine, flow("cat <<END\n", DATA, "\nEND", useShell=True), AWKWARD)
    assert AWKWARD in output


@pytest.mark.parametrize(
    "command",
    [['echo "', DATA, '"'], ["echo '", DATA, "'"], ["true;sh -c", DATA], ["eval echo", DATA]],
)
async def test_use_shell_refuses_what_would_undo_its_quoting(engine, command):
    [problem] = await problems(engine, flow(*command, useShell=True))
    assert "command[1]" in problem


async def test_variables_that_choose_code_are_all_refused_at_once(engine):
    env = dict.fromkeys(("PATH", "LD_PRELOAD", "DYLD_LIBRARY_PATH", "BASH_ENV", "A=B", ""), "x")
    env["NODE_OPTIONS"] = DATA
    found = await problems(engine, flow("echo", env=env | {"PYTHONPATH": "src", "ENV": "prod"}))
    assert [problem.split("'")[5] for problem in found] == [f"env.{name}" for name in env]


@pytest.mark.parametrize("settings", [ONLY_ECHO])
async def test_no_variable_gets_around_the_list(engine):
    [problem] = await problems(engine, flow("echo", env={"PYTHONPATH": "src"}))
    assert "yukta.process.pass-env" in problem
