"""Installs Yukta as a wheel, as an sdist and from git, and uses each: `make check-install`.

The wheel and the sdist hold the working tree, and the git install its last commit.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import venv
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHIPPED = ["yukta", "yukta_http", "yukta_pytest.py", "plugins/yukta_plugins"]
JUNK = re.compile(
    r"/(pyvenv\.cfg|site-packages|__pycache__|node_modules|dist|\.(?!gitignore$)[^/]+)(/|$)"
    r"|(\.(pyc|log|orig|db-wal|db-shm)|~)$|^(?!.*/tests/journal/formats/).*\.db$"
)
OF_EXTRAS = re.compile(
    r"quart|flask|werkzeug|hypercorn|starlette|fastapi|uvicorn|http|requests|urllib3|prometheus"
    r"|openai|anthropic|mcp|psycopg|asyncpg|nats|quickjs|opentelemetry",
    re.IGNORECASE,
)
CATALOGUE = """
import yukta.blocking
with yukta.blocking.open_engine(":memory:") as engine:
    print(*(each.type for each in engine.catalogue()))
"""
COUNTING = {
    "workflowId": "count",
    "nodes": [
        {"nodeId": "in", "type": "API_TRIGGER"},
        {"nodeId": "count", "type": "WORD_COUNT"},
        {"nodeId": "out", "type": "RESULT_TERMINAL"},
    ],
    "edges": [{"source": "in", "target": "count"}, {"source": "count", "target": "out"}],
}


def require(condition: object, fault: str) -> None:
    if not condition:
        sys.exit(f"check-install: {fault}")


def run(
    *command: str | Path, folder: Path, fails: bool = False
) -> subprocess.CompletedProcess[str]:
    # Neither the checkout nor the developer's own settings may reach the install.
    kept = {key: v for key, v in os.environ.items() if not key.startswith(("PYTHONPATH", "YUKTA_"))}
    done = subprocess.run(
        command, cwd=folder, env=kept, input="", capture_output=True, text=True, timeout=600
    )
    told = f"{' '.join(map(str, command))} exited with {done.returncode} in {folder}"
    require(bool(done.returncode) == fails, f"{told}\n{done.stdout}{done.stderr}")
    return done


class Install:
    """A new virtual environment, in a folder outside the checkout."""

    def __init__(self, folder: Path, source: str | Path) -> None:
        self.folder, self.name, home = folder, folder.name, folder / "venv"
        venv.create(home, symlinks=True)
        self.python, self.yukta = home / "bin/python", home / "bin/yukta"
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(home)}))
        self.add(source)

    def add(self, *sources: str | Path) -> None:
        pip = sys.executable, "-m", "pip", "--python", self.python, "--disable-pip-version-check"
        options = "--no-compile", "--constraint", ROOT / "requirements-dev.txt"
        run(*pip, "install", *options, *sources, folder=self.folder)

    def results(self, *arguments: str) -> dict[str, list[object]]:
        done = run(self.yukta, "run", *arguments, "--json", folder=self.folder)
        results: dict[str, list[object]] = json.loads(done.stdout)["results"]
        return results

    def check_contents(self, commit: str) -> None:
        listed = run("git", "ls-tree", "-rz", "--name-only", commit, *SHIPPED, folder=ROOT)
        names = [name for name in listed.stdout.split("\0") if (ROOT / name).is_file()]
        missing = [n for n in names if not (self.packages / n.removeprefix("plugins/")).is_file()]
        require(names and not missing, f"the {self.name} install lacks {missing}")
        installed = {each.name: each for each in distributions(path=[str(self.packages)])}
        extras = sorted(filter(OF_EXTRAS.search, installed))
        require(not extras, f"the base {self.name} install pulls in {extras}")
        fixtures = installed["yukta"].entry_points.select(group="pytest11")
        require(fixtures, f"the {self.name} install has no pytest plugin")

    def check_demo(self) -> None:
        shutil.copy(ROOT / "examples/invoices.py", self.folder)
        results = self.results("invoices.py", "--store", "demo.db")
        counts = {terminal: len(payloads) for terminal, payloads in results.items()}
        require(counts == {"billed": 3, "refused": 1}, f"the {self.name} demo gave {results}")
        require((self.folder / "demo.db").is_file(), f"the {self.name} demo made no SQLite store")

    def check_serve_names_its_extra(self) -> None:
        told = run(
            self.yukta, "serve", "--store", ":memory:", folder=self.folder, fails=True
        ).stderr
        require("yukta[http]" in told and "Traceback" not in told, f"yukta serve said: {told}")

    def check_example_plugin(self) -> None:
        def catalogue() -> list[str]:
            return run(self.python, "-c", CATALOGUE, folder=self.folder).stdout.split()

        require("WORD_COUNT" not in catalogue(), "WORD_COUNT is there before its plugin")
        plugin = Path(shutil.copytree(ROOT / "examples/plugin", self.folder / "plugin"))
        self.add(f"{plugin}[test]")
        tests = shutil.move(plugin / "tests", self.folder / "plugin-tests")
        shutil.rmtree(plugin)  # so that only the installed copy can be imported
        require("WORD_COUNT" in catalogue(), "the example plugin is not in the catalogue")
        session = {"sessionId": "words", "workflows": {"count": COUNTING}}
        (self.folder / "words.json").write_text(json.dumps(session))
        results = self.results("words.json", "--payload", '"to be or not"')
        require(results == {"out": [{"words": 4}]}, f"WORD_COUNT gave {results}")
        run(self.python, "-m", "pytest", tests, folder=self.folder)


def check_sdist(sdist: Path) -> None:
    with tarfile.open(sdist) as archive:
        junk = list(filter(JUNK.search, archive.getnames()))
    require(not junk, f"the sdist holds {len(junk)} files that do not belong, such as {junk[:5]}")


def check_install(folder: Path, source: str | Path, commit: str) -> None:
    install = Install(folder, source)
    install.check_contents(commit)
    install.check_demo()
    install.check_serve_names_its_extra()
    if install.name == "wheel":
        install.check_example_plugin()
    print(f"{install.name}: works", flush=True)


def main(scratch: Path) -> None:
    commit = run("git", "rev-parse", "HEAD", folder=ROOT).stdout.strip()
    run(sys.executable, "-m", "build", "--sdist", "--wheel", "-o", scratch, ROOT, folder=scratch)
    [wheel], [sdist] = scratch.glob("*.whl"), scratch.glob("*.tar.gz")
    check_sdist(sdist)
    # Some versions of pip refuse a file URL that has no host.
    repository = ROOT.as_uri().replace("file://", "git+file://localhost", 1)
    sources: dict[str, str | Path] = {
        "wheel": wheel,
        "sdist": sdist,
        "git": f"{repository}@{commit}",
    }
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: check_install(scratch / name, sources[name], commit), sources))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="yukta-install-") as folder:
        main(Path(folder))
