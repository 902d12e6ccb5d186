from tests.helpers import chain, node, session, workflow

WITH_SIBLING = """
    import yukta
    from steps import {0}
    flow = yukta.Workflow("w")
    flow.input.then({0}).output()
"""


def test_every_problem_of_every_file_is_listed(cli):
    faulty = chain(node("wait", "DELAY", delayMs=-1), node("what", "DELAYY"))
    files = [
        cli.write("faulty.json", session(faulty)),
        "missing.json",
        cli.write("text.json", '"good.json"'),
        cli.write("syntax.py", "def ("),
        cli.write("empty.py", ""),
        cli.write("exits.py", "raise SystemExit(0)"),
        cli.write("loose.py", "import yukta\nflow = yukta.Workflow('w')"),
        cli.write("good.json", session(chain())),
    ]
    done = cli.run("validate", *files)
    assert (done.code, done.stdout) == (1, "good.json: valid\n")
    for expected in [
        "faulty.json: workflow 'flow', node 'wait', field 'delayMs': must be > 0",
        "faulty.json: workflow 'flow', node 'what', field 'type': Plugin not found",
        "cannot read missing.json",
        "text.json must hold a JSON object",
        "syntax.py failed to load",
        "empty.py defines no yukta.Workflow",
        "exits.py failed to load",
        "loose.py: workflow 'w', node 'input': leads nowhere",
    ]:
        assert f"error: {expected}" in done.stderr


def test_a_file_with_only_warnings_is_valid_and_can_be_drawn(cli):
    end = node("out", "OUTCOME_TERMINAL", outcome="RETRY", restartFrom="gone")
    file = cli.write("s.json", session(workflow([node("in", "API_TRIGGER"), end])))
    done = cli.run("validate", file, "--mermaid")
    assert done.code == 0
    assert done.stdout.startswith("flowchart TD\n")
    assert "n0 --> n1" in done.stdout
    assert done.stderr.startswith("warning: s.json: workflow 'flow', node 'out'")
    assert done.stderr.count("warning") == 1


def test_each_python_file_gets_its_own_siblings(cli):
    for name in ("a", "b"):
        cli.write(f"{name}/steps.py", f"def {name}(value): return value")
        cli.write(f"{name}/flow.py", WITH_SIBLING.format(name))
    done = cli.run("validate", "a/flow.py", "b/flow.py")
    assert (done.code, done.stdout) == (0, "a/flow.py: valid\nb/flow.py: valid\n")
