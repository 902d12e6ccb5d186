"""Real processes, really killed."""

import ast
import random
import re
import signal
import time
from collections import Counter, defaultdict

import pytest

from tests.journal import crashing


@pytest.fixture(params=["sqlite", "postgres"])
def folder(request, database):
    (database.parent / "effects").touch()
    store = request.getfixturevalue("postgres").store if request.param == "postgres" else database
    (database.parent / "store").write_text(str(store))
    return database.parent


def effects(folder):
    return [line.split() for line in (folder / "effects").read_text().splitlines()]


def packed(folder):
    return len(set(re.findall(rb" pack (\d+) ", (folder / "effects").read_bytes())))


def exit_code(program, *arguments):
    process = crashing.spawn(program, *arguments)
    process.join(60)
    process.kill()
    return process.exitcode


def test_a_run_survives_being_killed_at_random_points(folder):
    dice, kills, ids = random.Random(7), 0, set()
    wanted_kills = 10 if "://" in (folder / "store").read_text() else 50
    items = 16 * wanted_kills
    while kills < wanted_kills and not (folder / "results").exists():
        # Each life gets somewhere: five deaths on one message would rightly abort the run.
        wanted = packed(folder) + 1
        process = crashing.spawn(crashing.orders, folder, items, 15 * (kills + 1))
        while process.is_alive() and packed(folder) < wanted:
            time.sleep(0.001)
        time.sleep(dice.random() / 150)
        process.kill()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        kills += process.exitcode != 0
    assert exit_code(crashing.orders, folder, items, items) == 0
    _, results = ast.literal_eval((folder / "results").read_text())
    assert kills == wanted_kills
    assert results == [sum(range(n, n + 4)) * 10 for n in range(0, items, 4)]

    keys, repeats = defaultdict(set), Counter()
    for pid, node, value, key in effects(folder):
        repeats[pid, node] += (node, value) in keys
        keys[node, value].add(key)
        ids.add(key)
    assert len(keys) == len(ids) == items + items // 4
    assert sum(repeats.values()) > 0 or wanted_kills < 50
    # A process repeats at most the attempts that were in flight: as many as the node has slots.
    assert all(count <= {"charge": 3, "pack": 1}[node] for (_, node), count in repeats.items())


def test_a_run_that_keeps_killing_its_process_is_aborted_and_spares_the_others(folder):
    codes = [exit_code(crashing.poison, folder) for _ in range(6)]
    assert codes == [-signal.SIGKILL] * 5 + [0]
    assert (folder / "results").read_text() == "SUCCESS ABORTED"


def test_an_undo_that_keeps_killing_its_process_is_given_up(folder):
    assert [exit_code(crashing.deadly_undo, folder) for _ in range(6)] == [-signal.SIGKILL] * 5 + [
        0
    ]
    assert "undoFailed" in (folder / "results").read_text()


def test_sigterm_loses_nothing_and_uses_up_no_retry(folder):
    assert [exit_code(crashing.terminated, folder) for _ in range(2)] == [-signal.SIGTERM, 0]
    assert [attempt for _, _, attempt, _ in effects(folder)] == ["1", "2", "2"]
    assert (folder / "results").read_text() == "done"


@pytest.mark.parametrize("folder", ["sqlite"], indirect=True)
def test_a_full_disk_refuses_starts_and_runs_go_on_when_there_is_room(folder):
    assert exit_code(crashing.full_disk, folder) == 0
    stalled_at, refusal, status, results, calls, runs = ast.literal_eval(
        (folder / "results").read_text()
    )
    assert stalled_at < 100
    assert "yukta.db failed" in refusal
    assert (status, results, calls, runs) == ("RUNNING", 100, list(range(100)), 1)
