import subprocess

import pytest

from tests.helpers import chain, session

PLUGINS = {
    "greeter": """
        import click, yukta
        @yukta.hookimpl
        def yukta_commands():
            hello = click.Command("hello", help="Greet.", callback=lambda: print("hi"))
            return [hello, yukta.Lazy("unimportable:late", "late", help="Come late.")]
    """,
    "unimportable": "raise ImportError('no driver')",
    "raising": """
        import yukta
        @yukta.hookimpl
        def yukta_commands():
            raise RuntimeError("no commands")
    """,
}


@pytest.fixture
def installed(cli):
    for name, code in PLUGINS.items():
        cli.write(f"{name}.py", code)
    entries = "".join(f"{name} = {name}\n" for name in PLUGINS)
    cli.write("extras-1.dist-info/METADATA", "Name: extras\nVersion: 1\n")
    cli.write("extras-1.dist-info/entry_points.txt", f"[yukta]\n{entries}")
    cli.environment["PYTHONPATH"] = str(cli.folder)
    cli.popen = subprocess.Popen  # plugins are found as an interpreter starts
    return cli


def test_plugins_add_commands_and_broken_ones_are_only_named(installed):
    listed = installed.run("--help").stdout
    assert "Greet." in listed
    assert "Come late." in listed
    late = installed.run("late")
    assert late.code == 1
    assert late.stderr.endswith("the command 'late' failed to load: ImportError('no driver')\n")
    done = installed.run("hello")
    assert (done.code, done.stdout) == (0, "hi\n")
    assert "no driver" in done.stderr
    assert "no commands" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_broken_plugin_stops_no_run(installed):
    done = installed.run("run", installed.write("s.json", session(chain())))
    assert (done.code, done.stdout) == (0, "{}\n")
    assert done.stderr.count("no driver") == 1


def test_help_for_a_built_in_command_imports_no_plugin_and_no_rich(installed):
    installed.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    done = installed.run("run", "--help")
    assert "--payload" in done.stdout
    assert "yukta.cli.watch" in done.stderr
    assert "no driver" not in done.stderr
    assert "rich.console" not in done.stderr
