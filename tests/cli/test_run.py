import json

import pytest

from tests.helpers import chain, node, session, workflow


def test_a_python_file_works_like_an_imported_module(cli):
    cli.write("app/rates.py", "FACTOR = 3")
    file = cli.write(
        "app/queue.py",
        """
        from __future__ import annotations
        import dataclasses, logging, os, yukta
        logging.basicConfig(level="INFO")
        print("loading")

        @dataclasses.dataclass
        class Item:
            count: int

        def scale(item: Item, ctx):
            from rates import FACTOR
            os.system("echo from a child")
            ctx.log("scaling")
            yield item.count * FACTOR
            yield ctx.session_id

        flow = alias = yukta.Workflow("scale")
        flow.input.then(scale).output()
        if __name__ == "__main__":
            raise SystemExit(9)
        """,
    )
    done = cli.run("run", file, "--payload", '{"count": 2}')
    assert (done.code, done.stdout) == (0, '6\n"queue"\n')
    assert "loading\nfrom a child\n" in done.stderr
    assert done.stderr.count("scaling") == 1


def test_an_error_in_a_python_file_shows_only_its_own_frames(cli):
    done = cli.run("run", cli.write("bad.py", "import yukta\nyukta.Workflow('w', timeout=0)"))
    assert done.code == 1
    assert done.stderr.startswith("error: bad.py failed to load")
    assert 'bad.py", line 2' in done.stderr
    assert done.stderr.count("File ") == 1


def test_a_failed_run_names_its_node_and_still_prints_its_summary(cli):
    file = cli.write(
        "flow.py",
        """
        import yukta
        def explode(_):
            raise ValueError("no \\x1b[2J luck\\nerror: forged")
        flow = yukta.Workflow("w")
        flow.input.output("early")
        flow.input.then(explode).output("late")
        """,
    )
    done = cli.run("run", file, "--json")
    assert done.code == 1
    assert done.summary["status"] == "FAILURE"
    assert done.summary["results"] == {"early": [{}], "late": []}
    assert f"error: Execution {done.summary['executionId']} ended FAILURE at node 'explode'" in (
        done.stderr
    )
    assert 'flow.py", line 4, in explode' in done.stderr
    assert "\x1b" not in done.stderr
    assert "\nerror: forged" not in done.stderr


def test_results_of_several_terminals_are_labelled_and_stay_json(cli):
    nodes = [node("in", "API_TRIGGER"), node("a", "RESULT_TERMINAL"), node("b", "RESULT_TERMINAL")]
    file = cli.write("s.json", session(chain(id="other"), workflow(nodes, "in>a in>b")))
    payload = cli.write("payload.json", {"text": "é\x1b\x9b\u202e"})
    done = cli.run("run", file, "--workflow", "flow", "--payload-file", payload)
    line = r'{"text":"é\u001b\u009b\u202e"}'
    assert sorted(done.stdout.splitlines()) == [f"a: {line}", f"b: {line}"]
    assert json.loads(line) == {"text": "é\x1b\x9b\u202e"}


def test_settings_come_from_arguments_before_the_file(cli):
    variables = {name: f"${{sys.yukta.var.{name}}}" for name in ("a", "h", "c")}
    nodes = [node("in", "CONSTANT_SOURCE", variables=variables), node("out", "RESULT_TERMINAL")]
    file = cli.write("s.json", session(workflow(nodes)))
    config = cli.write("my.properties", "yukta.var.a=file\nyukta.var.c=file\n")
    done = cli.run(
        "run", "--yukta.var.a=x=y", file, "-Dyukta.var.h=short", "--config", config, "--json"
    )
    assert done.results == {"out": [{"a": "x=y", "h": "short", "c": "file"}]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "choose with --workflow from: one, two"),
        (["--workflow", "three"], "no workflow 'three'; choose with --workflow from: one, two"),
        (["--payload", "{"], "--payload, line 1, column 2"),
        (["--paylod", "{}"], "--payload"),
        (["--yukta.logs.max-line=1"], "did you mean 'yukta.logs.max-lines'"),
    ],
)
def test_bad_usage_exits_with_2(cli, arguments, message):
    file = cli.write("s.json", session(chain(id="one"), chain(id="two")))
    done = cli.run("run", file, *arguments)
    assert (done.code, done.stdout) == (2, "")
    assert done.stderr.startswith("error: ")
    assert message in done.stderr


def test_a_warning_is_shown_once(cli):
    end = node("out", "OUTCOME_TERMINAL", outcome="RETRY", restartFrom="gone")
    done = cli.run("run", cli.write("s.json", session(workflow([node("in", "API_TRIGGER"), end]))))
    assert done.code == 0
    assert done.stderr == (
        "warning: workflow 'flow', node 'out', field 'restartFrom': there is no node 'gone'\n"
    )


def test_an_endless_run_streams_until_its_reader_leaves(cli):
    # Not a schedule, which would warn on stderr of each tick that a busy machine made it miss.
    file = cli.write(
        "flow.py",
        """
        import itertools, trio, yukta
        async def tick(_):
            for number in itertools.count(1):
                yield {"tick": number}
                await trio.sleep(0.01)
        flow = yukta.Workflow("w")
        flow.input.then(tick).output()
        """,
    )
    process = cli.on_pipes("run", file).process
    assert json.loads(process.stdout.readline())["tick"] == 1
    process.stdout.close()
    assert process.wait(30) == 1
    assert process.stderr.read() == b""
