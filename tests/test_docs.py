"""The generated pages are current, and every `python` block of the docs runs as a script.

A `text` block right after one is its exact output. A fragment is fenced as `py`, and is not run.
"""

import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]


def scripts():
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
        for token, following in zip(tokens, [*tokens[1:], None], strict=True):
            if is_block(token, "python"):
                output = following.content if is_block(following, "text") else None
                yield pytest.param(token.content, output, id=f"{page.name}:{token.map[0] + 1}")


def is_block(token, language):
    return token is not None and token.type == "fence" and token.info.strip() == language


def run_python(*arguments, folder):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=60,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(("code", "output"), list(scripts()))
def test_example_runs(code, output, tmp_path):
    (tmp_path / "example.py").write_text(code, encoding="utf-8")
    printed = run_python("example.py", folder=tmp_path)
    if output is not None:
        assert printed == output


def test_generated_pages_are_current(tmp_path):
    run_python(ROOT / "docs/generate.py", tmp_path, folder=tmp_path)
    for name in ("nodes.md", "settings.md", "routes.md"):
        page, fresh = ((each / name).read_text("utf-8") for each in (ROOT / "docs", tmp_path))
        assert page == fresh, f"docs/{name} is stale; run `make docs`"
