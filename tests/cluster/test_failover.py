"""Real processes under load. Every accepted run ends right, and no state is counted twice."""

import os
import signal
import time
from collections import Counter, defaultdict

import pytest
import trio

import yukta
from tests.cluster import under_load
from tests.cluster.under_load import STEPS, notes
from tests.journal import crashing

SHORT_LEASE = {"yukta.ha.lease": "2s"}  # it is renewed in time after a stall of a second
LEADING = SHORT_LEASE | {"yukta.ha.mode": "postgres"}


def until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Fleet:
    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def start(self, store, settings, at_once=8, wait=True):
        self.store = store
        process = crashing.spawn(under_load.work, self.folder, store, settings, at_once)
        self.processes.append(process)
        if wait:
            until(lambda: len(notes(self.folder, "ready")) == len(self.processes))
        return process

    def count(self, name, process):
        return sum(line[0] == str(process.pid) for line in notes(self.folder, name))

    def await_more(self, name, process, more=20):
        wanted = self.count(name, process) + more
        until(lambda: self.count(name, process) >= wanted)

    def finish(self):
        """Returns how many attempts were repeated."""
        (self.folder / "stop").touch()
        for process in self.processes:
            process.join(60)
            assert process.exitcode in (0, -signal.SIGKILL)
        assert {status for _, status in notes(self.folder, "seen")} == {"SUCCESS"}
        trio.run(self._check_results)
        keys, attempts = defaultdict(set), Counter()
        for id, step, _, key in notes(self.folder, "effects"):
            keys[id, step].add(key)
            attempts[id, step] += 1
        assert {len(each) for each in keys.values()} == {1}
        return attempts.total() - len(attempts)

    async def _check_results(self):
        async with yukta.open_engine(self.store) as engine:
            ids, counts = [], []
            while page := await engine.executions(before=ids[-1] if ids else None):
                ids += (each.execution_id for each in page)
            assert set(ids) >= {id for _, id, _ in notes(self.folder, "accepted")}
            for id in ids:
                run = await engine.execution(id)
                last = await run.last_results()
                assert last["sum"] == run.payload + STEPS
                assert (await run.progress()).result_count == 2
                counts.append(last["count"]["value"])
            assert sorted(counts) == list(range(1, len(ids) + 1))


@pytest.fixture
def fleet(tmp_path):
    yield (fleet := Fleet(tmp_path))
    for process in fleet.processes:
        process.kill()


def test_four_processes_with_200_runs_share_a_new_store(fleet, store):
    if not isinstance(store, str):
        store = fleet.folder / "new.db"
    processes = [fleet.start(store, {}, at_once=50, wait=False) for _ in range(4)]
    until(lambda: all(fleet.count("accepted", each) > 50 for each in processes))
    assert fleet.finish() == 0
    assert notes(fleet.folder, "refusals") == []


def test_the_runs_of_a_killed_engine_are_adopted(fleet, store):
    first, second = (fleet.start(store, SHORT_LEASE) for _ in range(2))
    fleet.await_more("accepted", first)
    first.kill()
    fleet.await_more("accepted", second)
    fleet.finish()
    left = {id for pid, id, _ in notes(fleet.folder, "accepted") if pid == str(first.pid)}
    assert left - {id for id, _ in notes(fleet.folder, "seen")}


def test_a_standby_refuses_starts_until_the_leader_is_killed(fleet, postgres):
    leader, standby = (fleet.start(postgres.store, LEADING) for _ in range(2))
    assert [role for _, role in notes(fleet.folder, "ready")] == ["active", "standby"]
    fleet.await_more("accepted", leader)
    assert fleet.count("accepted", standby) == 0
    assert {reason for _, reason in notes(fleet.folder, "refusals")} == {"standby"}
    leader.kill()
    fleet.await_more("accepted", standby)
    assert fleet.finish() <= 8


def test_a_leader_that_was_frozen_past_its_lease_commits_nothing(fleet, postgres):
    leader, standby = (fleet.start(postgres.store, LEADING) for _ in range(2))
    fleet.await_more("accepted", leader)
    os.kill(leader.pid, signal.SIGSTOP)
    fleet.await_more("accepted", standby)
    os.kill(leader.pid, signal.SIGCONT)
    fleet.await_more("refusals", leader)
    standby.kill()
    fleet.await_more("accepted", leader)
    assert fleet.finish() <= 16


def test_a_restart_of_postgres_loses_nothing(fleet, postgres):
    processes = [fleet.start(postgres.store, {}) for _ in range(2)]
    for _ in range(2):
        fleet.await_more("accepted", processes[0])
        postgres.restart()
    for process in processes:
        fleet.await_more("accepted", process)
    assert fleet.finish() == 0
