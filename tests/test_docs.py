"""The generated pages are current, and every `python` block of the docs runs as a script.

A `text` block right after one is its exact output. A fragment is fenced as `py`, and is not run.
A block that defines tests is run by pytest.
"""

import re
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.forking import Forked, run_program
from yukta import hookspecs

ROOT = Path(__file__).parents[1]
# What a user has, without the plugins of our own tests, which take long to import.
LEAN_PYTEST = ["-q", "-p", "no:cacheprovider", "--disable-plugin-autoload", "-p", "yukta_pytest"]


def scripts():
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
        popen = subprocess.Popen if page.name in ("README.md", "tutorial.md") else Forked
        for token, following in zip(tokens, [*tokens[1:], None], strict=True):
            if is_block(token, "python"):
                output = following.content if is_block(following, "text") else None
                yield pytest.param(
                    token.content, output, popen, id=f"{page.name}:{token.map[0] + 1}"
                )


def is_block(token, language):
    return token is not None and token.type == "fence" and token.info.strip() == language


def run_python(*arguments, folder, popen=subprocess.Popen):
    code, stdout, stderr = run_program(*arguments, popen=popen, cwd=folder)
    assert code == 0, stdout + stderr
    return stdout


def run_sample(code, folder, popen):
    (folder / "example.py").write_text(code, encoding="utf-8")
    runner = ["-m", "pytest", *LEAN_PYTEST] if re.search(r"(?m)^def test_", code) else []
    return run_python(*runner, "example.py", folder=folder, popen=popen)


@pytest.mark.parametrize(("code", "output", "popen"), list(scripts()))
def test_example_runs(code, output, popen, tmp_path):
    printed = run_sample(code, tmp_path, popen)
    if output is not None:
        assert printed == output


@pytest.mark.parametrize("hook", [name for name in dir(hookspecs) if name.startswith("yukta_")])
def test_each_hook_has_a_section_with_a_sample(hook):
    sections = (ROOT / "docs/plugins.md").read_text("utf-8").split("\n## ")
    [section] = [each for each in sections if each.startswith(f"`{hook}(")]
    assert "```python" in section and f"def {hook}(" in section


def test_generated_pages_are_current(tmp_path):
    run_python(ROOT / "docs/generate.py", tmp_path, folder=tmp_path)
    for name in ("nodes.md", "settings.md", "routes.md"):
        page, fresh = ((each / name).read_text("utf-8") for each in (ROOT / "docs", tmp_path))
        assert page == fresh, f"docs/{name} is stale; run `make docs`"
