"""A PostgreSQL server on loopback."""

import contextlib
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import attrs
import pytest

from tests.ports import reserved_port

USER, PASSWORD = "tester", "pa55word-of-the-tester"
_SERVER = pytest.StashKey()
_numbers = itertools.count(1)


@attrs.frozen
class Database:
    """`USER` is a superuser, and has to give `PASSWORD`."""

    port: int
    name: str = "postgres"
    schema: str = "public"
    restart: object = None
    """Crashes the server, and returns once it has recovered."""

    @property
    def url(self):
        options = f"options=-csearch_path%3D{self.schema}"
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{self.name}?{options}"

    @property
    def store(self):
        return f"{self.url.partition('?')[0]}?schema={self.schema}"

    def execute(self, sql, *values):
        """The rows, if there are any, from a connection of its own."""
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(sql, values or None)
            return cursor.fetchall() if cursor.description else None


def _programs():
    """Debian keeps them off the PATH."""
    debian = sorted(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3])
    )
    if initdb := (debian[-1] if debian else shutil.which("initdb")):
        return Path(initdb).resolve().parent
    give_up = pytest.fail if os.environ.get("YUKTA_TEST_NO_SKIPS") else pytest.skip
    return give_up("needs PostgreSQL's initdb and pg_ctl: apt-get install postgresql")


def start_postgres(add_cleanup, fsync="off"):
    programs, folder = _programs(), Path(tempfile.mkdtemp(prefix="yukta-postgres-"))
    add_cleanup(lambda: shutil.rmtree(folder))
    (folder / "password").write_text(PASSWORD)
    as_owner = ["runuser", "-u", "postgres", "--"] if os.geteuid() == 0 else []
    if as_owner:  # the programs refuse root
        for path in (folder, folder / "password"):
            shutil.chown(path, "postgres")

    def run(program, *arguments):
        command = [*as_owner, programs / program, "-D", "data", *arguments]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    login = ["-U", USER, "--pwfile=password", "--auth=scram-sha-256"]
    run("initdb", *login, "--no-sync", "--no-locale", "--encoding=UTF8")
    add_cleanup((held := contextlib.ExitStack()).close)
    port = held.enter_context(reserved_port())
    options = f"-h 127.0.0.1 -p {port} -k '' -c fsync={fsync} -c timezone=UTC -c jit=off"
    run("pg_ctl", "--wait", "--log=log", "-o", options, "start")
    add_cleanup(lambda: run("pg_ctl", "--mode=immediate", "stop"))
    crash = "--wait", "--log=log", "--mode=immediate", "restart"
    return Database(port, restart=lambda: run("pg_ctl", *crash))


@pytest.fixture
def postgres(pytestconfig):
    """A new, empty schema on the test session's one server."""
    # A session fixture would run again for each module that imports it.
    if _SERVER not in pytestconfig.stash:
        pytestconfig.stash[_SERVER] = start_postgres(pytestconfig.add_cleanup)
    database = attrs.evolve(pytestconfig.stash[_SERVER], schema=f"test_{next(_numbers)}")
    database.execute(f"CREATE SCHEMA {database.schema}")
    return database
