"""Our stores keep to the contract, and each of its checks catches a store that does not."""

import shutil

import msgspec
import pytest
import trio

import yukta
from yukta.journal import Feed, MemoryStore, SharingSettings
from yukta.journal.memory import MemoryRunFile
from yukta.testing import STORE_CHECKS, check_store
from yukta_plugins.sql_store.link import FileLink, ServerLink
from yukta_plugins.sql_store.postgres_server import PostgresServer
from yukta_plugins.sql_store.sqlite_file import SqliteFile
from yukta_plugins.sql_store.store import SqlRunFile, SqlStore
from yukta_plugins.sql_store.writes import Writes


def memory(folder):
    return MemoryStore()


@pytest.fixture
def sqlite(empty_database):
    def make(folder):
        if not (path := folder / "yukta.db").exists():
            shutil.copy(empty_database, path)
        return SqlStore(FileLink(SqliteFile(path, False)), SharingSettings())

    return make


@pytest.mark.parametrize("check", STORE_CHECKS)
def test_the_memory_store(check):
    check_store(memory, check)


@pytest.mark.parametrize("check", STORE_CHECKS)
def test_the_sqlite_store(sqlite, check):
    check_store(sqlite, check)


@pytest.mark.parametrize("check", STORE_CHECKS)
def test_the_postgres_store(postgres, check):
    def make(folder):
        return SqlStore(ServerLink(PostgresServer(postgres.store, {}, True, 15)), SharingSettings())

    check_store(make, check)


def nothing(real):
    return lambda *_: None


def ignoring(**fields):
    return lambda real: lambda self, query: real(self, msgspec.structs.replace(query, **fields))


def answering(answer):
    async def method(*_):
        return answer

    return lambda real: method


def losing_late_writes(real):
    async def commit(self):
        await real(self)
        await trio.lowlevel.checkpoint()
        await trio.lowlevel.checkpoint()
        self.queue = Writes()

    return commit


def without_journals(real):
    def append(self, feed, chunk, keep=None):
        if feed is not Feed.JOURNAL:
            real(self, feed, chunk, keep)

    return append


def keeping_all(real):
    return lambda self, feed, chunk, keep=None: real(self, feed, chunk)


def of_all_sessions(real):
    return lambda self, id, limit, sessions=None: real(self, id, limit, sessions or None)


def of_every_feed(real):
    return lambda self, _: [real(self, feed) for feed in Feed]


FAULTS = [
    ("documents", MemoryStore, "delete_documents", nothing, "removes every kind"),
    ("records", SqlRunFile, "finish", nothing, "the record as it was saved"),
    ("keys", SqlStore, "release_key", nothing, "release_key frees the key"),
    ("feeds", MemoryRunFile, "append", keeping_all, "drops old chunks in time"),
    ("listings", MemoryStore, "list_runs", ignoring(text=None), "'text'"),
    ("listings", MemoryStore, "list_runs", ignoring(since=None), "'since'"),
    ("listings", MemoryStore, "list_runs", ignoring(until=None), "'until'"),
    ("live_status", SqlRunFile, "update", nothing, "update saves the new status"),
    ("audit", MemoryStore, "list_audit", of_all_sessions, "empty list of sessions"),
    ("claims", MemoryRunFile, "append", without_journals, "each with its journal"),
    ("pruning", MemoryStore, "prune", answering(False), r"prune\(40, None\)"),
    ("pruning", MemoryStore, "prune", answering(True), "must return False"),
    ("expiry", MemoryRunFile, "drop", of_every_feed, "only the feed that it is given"),
    ("writes_during_a_commit", SqlStore, "commit", losing_late_writes, "before any await"),
    ("reopening", MemoryStore, "durable", lambda real: True, "all that was committed"),
    ("engine_run", MemoryStore, "durable", lambda real: True, "a known key gives the first run"),
    ("engine_run", SqlRunFile, "append", without_journals, "the run's results"),
]


@pytest.mark.parametrize(("check", "cls", "member", "fault", "told"), FAULTS)
def test_a_broken_store_is_told_what_to_mend(sqlite, monkeypatch, check, cls, member, fault, told):
    monkeypatch.setattr(cls, member, fault(getattr(cls, member)))
    with pytest.raises(AssertionError, match=f"fails the check '{check}': .*{told}"):
        check_store(sqlite if cls in (SqlStore, SqlRunFile) else memory, check)


def test_every_check_has_been_seen_to_fail():
    assert {check for check, *_ in FAULTS} == set(STORE_CHECKS)


def test_without_a_name_all_checks_run_and_an_error_names_its_check():
    class Unfinished(MemoryStore):
        async def expire(self, feed, ended_before, keep):
            raise NotImplementedError

    with pytest.raises(AssertionError, match="'expiry': NotImplementedError"):
        check_store(lambda folder: Unfinished())


def test_a_misspelt_check_is_refused():
    with pytest.raises(yukta.Invalid, match="did you mean 'feeds'"):
        check_store(memory, "feed")
