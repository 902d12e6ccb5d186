"""The global flags, keys, retries, exit codes and completion."""

import socket
import subprocess
import sys

import pytest
import trio

from tests.cli.client.rig import ADMIN, VIEWER, answering
from tests.helpers import chain
from tests.http.samples import WAITING


@pytest.fixture
def closed_url():
    """Of a port that is ours, and on which nobody listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize(
    "line",
    [
        "--url {} -o json session list",
        "session --url={} --output json list",
        "-ojson session list --url {}/",
        "-o table session -o table list --url {} -o json",
    ],
)
def test_flags_go_anywhere_and_beat_the_environment(rig, closed_url, line):
    done = rig(line.format(rig.server.url), YUKTA_SERVER_URL=closed_url)
    assert isinstance(done.summary, list)


def test_a_flags_value_is_not_taken_for_the_command(rig):
    assert "missing or wrong" in rig.error(1, "--token logs session list")
    assert "names a command" in rig.error(2, "-o json sesion list")


def test_a_key_has_its_role(rig, tmp_path):
    (file := tmp_path / "key").write_text(f"{ADMIN}\r\n", "utf-8-sig")
    rig.text(f"--token-file {file} version --server", YUKTA_TOKEN="wrong")
    rig.text(f"session list --token {VIEWER}", YUKTA_TOKEN=None)
    assert "needs the role ADMIN" in rig.error(1, f"session delete S -y --token {VIEWER}")
    assert "YUKTA_TOKEN" in rig.error(1, "session list", YUKTA_TOKEN=None)
    assert "missing or wrong" in rig.error(1, "logs S x --token wrong")
    rig.error(2, f"session list --token a --token-file {file}")
    for content in (b"", b"secret\nsecret", "secret".encode("utf-16"), b"secret" * 9999):
        file.write_bytes(content)
        assert "secret" not in rig.error(2, f"session list --token-file {file}")
    assert "cannot read" in rig.error(2, f"session list --token-file {tmp_path}")


def test_a_key_leaves_the_machine_unencrypted_only_if_asked_to(rig, monkeypatch):
    asked = []

    def refuse(address, *_, **__):
        asked.append(address[0])
        raise ConnectionRefusedError

    monkeypatch.setattr(socket, "create_connection", refuse)  # which would also resolve the name
    direct = {"no_proxy": "*", "NO_PROXY": "*"}
    for host in ("yukta.invalid", "localhost.invalid", "127.0.0.1.invalid"):
        assert "--insecure-token" in rig.error(2, f"session list --url http://{host}", **direct)
    assert asked == []
    line = "session list --url http://yukta.invalid"
    rig.error(1, f"{line} --insecure-token", **direct)
    rig.error(1, line, YUKTA_INSECURE_TOKEN="true", **direct)
    rig.error(1, line, YUKTA_TOKEN=None, **direct)
    assert asked == ["yukta.invalid"] * 3


def test_a_key_for_loopback_goes_to_no_proxy(rig, closed_url):
    rig.text("session list", http_proxy=closed_url, no_proxy="", NO_PROXY="")


@pytest.mark.parametrize(
    "flags",
    [
        "--url ''",
        "--url 127.0.0.1",
        "--url http://127.0.0.1:port",
        "--url http://[::1",
        "--timeout soon",
        "--timeout -1",
        "--retries -1",
        "-o yaml",
    ],
)
def test_a_bad_flag_is_a_usage_error(rig, flags):
    rig.error(2, f"session list {flags}")


def test_a_password_in_the_url_is_refused_and_not_shown(rig):
    url = rig.server.url.replace("//", "//me:secret@")
    assert "secret" not in rig.error(2, f"session list --url {url}")


@pytest.mark.parametrize("line", ["session list", "workflow start S flow", "logs S x"])
def test_an_unreachable_server_is_named(rig, closed_url, line):
    assert f"cannot reach {closed_url}" in rig.error(1, line, YUKTA_SERVER_URL=closed_url)


@pytest.mark.parametrize("line", ["session list", "logs S x", "result S x"])
@pytest.mark.parametrize(
    ("answer", "code", "complaint"),
    [
        ((200,), 1, "does not answer as a Yukta server"),
        ((200, b"[]"), 1, "does not answer as a Yukta server"),
        ((302, b"", [(b"location", b"/login")]), 1, "302 Found, to /login"),
        ((500,), 4, "500"),
    ],
    ids=["page", "other JSON", "redirect", "error"],
)
def test_something_else_at_the_url_is_named(rig, line, answer, code, complaint):
    rig.server.faults.append(("/api", answering(*answer)))
    assert complaint in rig.error(code, line)


def test_a_silent_server_is_a_timeout(rig):
    async def silence(app, scope, receive, send):
        while (await receive())["type"] != "http.disconnect":
            await trio.lowlevel.checkpoint()

    rig.server.faults.append(("/api/workers", silence))
    assert "in time" in rig.error(5, "workers --timeout 50ms")


def test_a_veto_has_a_code_of_its_own(rig):
    rig.save(WAITING)
    line = f"workflow executions stop {rig.waiting()} --reason 'veto me'"
    assert "not on Fridays" in rig.error(6, line)


def test_only_reads_and_keyed_starts_are_retried_and_the_wait_doubles(rig, monkeypatch):
    rig.save(chain())
    waits = []
    monkeypatch.setattr("yukta_http.client.api.time", type("Clock", (), {"sleep": waits.append}))
    for line, statuses, code, expected in [
        ("session list", [429, 502, 504], 0, [2, 4, 8]),
        ("session list", [503] * 4, 4, [2, 4, 8]),
        ("session list", [500], 4, []),
        ("workflow start S flow --idempotency-key k", [503], 0, [2]),
        ("workflow start S flow", [503], 4, []),
    ]:
        waits.clear()
        rig.server.faults += [("/api", answering(status)) for status in statuses]
        assert (rig(f"{line} --retries 3 --retry-wait 2s").code, waits) == (code, expected)


def test_the_shell_completes_commands_options_and_ids(rig, closed_url):
    def completions(line, **environment):
        words = {"COMP_WORDS": f"yukta {line}", "COMP_CWORD": str(line.count(" ") + 1)}
        printed = rig.text("", _YUKTA_COMPLETE="bash_complete", **words, **environment)
        return [each.removeprefix("plain,") for each in printed.split()]

    rig.save(WAITING, chain(id="f$(x)"))
    run = rig.waiting()
    assert completions("sess") == ["session"]
    assert completions("-o json workflow sta") == ["start", "status", "status-stream"]
    assert completions("logs --ent") == ["--entries"]
    assert rig.session in completions("session get s")
    assert completions(f"workflow start {rig.session} f") == ["flow"]
    assert completions(f"logs {rig.session} ") == [run]
    assert completions(f"workflow node pause {rig.session} {run} co") == ["copy"]
    assert completions("plugin get PUM") == ["PUMP"]
    assert rig.approval_of(run)["approvalId"] in completions("approvals answer ")
    assert completions("session get s", YUKTA_SERVER_URL=closed_url) == []
    for shell in ("bash", "zsh", "fish"):
        assert f"{shell}_complete" in rig.text(f"completion {shell}")


@pytest.mark.parametrize(
    ("arguments", "printed", "unwanted"),
    [
        (["--help"], "controlbus", {"trio", "attrs", "httpx2", "msgspec", "rich"}),
        (["session", "config", "ü"], "東京", {"cattrs", "quart", "rich.console"}),
    ],
    ids=["help", "client"],
)
def test_a_real_process_imports_no_engine_and_no_node_type(
    rig, monkeypatch, arguments, printed, unwanted
):
    rig.session = "ü"
    rig.save(chain() | {"description": "東京"})
    for name, value in (rig.environment | {"PYTHONIOENCODING": "latin-1"}).items():
        monkeypatch.setenv(name, value)
    code = "import atexit, sys, yukta.cli; atexit.register(lambda: print(*sys.modules));"
    command = [sys.executable, "-c", f"{code} yukta.cli.main()", *arguments]
    *lines, last = subprocess.check_output(command, encoding="utf-8").splitlines()
    assert printed in "".join(lines)
    modules = set(last.split())
    assert not modules & {"yukta.engine", "yukta.nodes", *unwanted}
    assert not [
        each for each in modules if each.startswith("yukta_plugins.") and each.count(".") > 1
    ]
