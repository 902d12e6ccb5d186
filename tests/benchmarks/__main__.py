"""Measure Yukta and its peers side by side. Each figure is a median, from fresh processes."""

import argparse
import atexit
import contextlib
import functools
import json
import os
import statistics
import subprocess
import sys
import venv
from pathlib import Path

from tests.benchmarks.sharing import SERVER
from tests.benchmarks.workloads import WORKLOADS
from tests.postgres import start_postgres

ROOT = Path(__file__).parents[2]
PEERS = Path(os.environ.get("PEERS_DIR", ROOT.parent / "shared" / "bench"))
PEERS_VENV = Path(os.environ.get("PEERS_VENV", ROOT / ".venv-peers"))

# For each of our workloads: the peers to stand beside, each with the ratio to reach, if any.
COMPARISONS = {
    "chain10-memory": {"apache-hamilton": 4, "apache-burr": None, "langgraph": None},
    "chain10-memory, async def": {"apache-hamilton": None},
    "chain10-memory, plain def": {"langgraph": 2},
    "chain10-memory, MAPPER": {"chain10-memory": 0.5, "apache-hamilton": None},
    "fanout100": {"apache-hamilton": 3, "langgraph": None},
    "stream": {"bytewax": 1, "python": None},
    "stream, threaded source": {"python": None},
    "stream, async def": {"python": None},
    "chain10-durable": {"apache-burr": 1.3, "langgraph": None, "dbos": None, "python": None},
    "chain10-durable50": {"apache-burr": 4, "langgraph": None, "dbos": None},
    "chain10-durable, PostgreSQL": {"dbos": None},
    "chain10-durable50, PostgreSQL": {"dbos": 20},
    "chain10-memory, asyncio": {"langgraph": None},
    "startup": {"langgraph": 2.5},
    "waiting": {"apache-burr": None, "langgraph": None},
}
# The same, beside another workload of this folder. For a time, the ratio is the other's to ours.
BASELINES = {
    "bridge: stream, blocking": {"bridge: stream under trio": 0.5},
    "bridge: stream, asyncio": {"bridge: stream under trio": 0.5},
    "calls by HTTP_REQUEST": {"calls by bare httpx2": 0.7},
    "remote CPU-bound, two workers": {"remote CPU-bound, one worker": 1.6},
    "http starts": {"http bare route": 0.6},
    "http starts, ten steps": {"http bare route": None},
    "http history page, of 100,000": {"http history page, of 1,000": 0.8},
}
FLOORS = {"remote attempts": 2000}
CEILINGS = {"waiting": 5, "pause, p99": 10, "http 5,000 idle streams": 50}
CEILINGS |= {"cli: --help": 250}
CEILINGS |= {name: 2 for name in WORKLOADS if name.startswith("takeover")}
CEILINGS |= {"bridge: added to a blocking call": 200, "bridge: added to an asyncio call": 200}


@functools.cache
def peers_python():
    """An environment of their own, so that the peers' dependencies never meet ours."""
    python, ready = PEERS_VENV / "bin" / "python", PEERS_VENV / "ready"
    requirements = (PEERS / "requirements.txt").read_text()
    if not ready.exists() or ready.read_text() != requirements:
        print(f"Installing the peers into {PEERS_VENV} ...", flush=True)
        venv.create(PEERS_VENV, with_pip=True)
        install = [python, "-m", "pip", "install", "-q", "-r", PEERS / "requirements.txt"]
        subprocess.run(install, check=True)
        ready.write_text(requirements)
    return python


@functools.cache
def postgres_url():
    """A server of our own, which syncs its commits, for both sides."""
    cleanup = contextlib.ExitStack()
    atexit.register(cleanup.close)
    os.environ[SERVER] = start_postgres(cleanup.callback, fsync="on").url.partition("?")[0]
    return os.environ[SERVER]


def measure(*command):
    printed = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True)
    return json.loads(printed.stdout.splitlines()[-1])


def measure_ours(name):
    return measure(sys.executable, "-m", "tests.benchmarks.workloads", name)


@functools.cache
def measure_peer(workload, peer, _round, *options):
    if peer in WORKLOADS:
        return measure_ours(peer)["value"]
    return measure(peers_python(), PEERS / "peers.py", workload, peer, *options)["value"]


def shown(value):
    return f"{value:>12,.{0 if value > 100 else 2}f}"


def compare(name, peers, rounds):
    """Print one workload's figures, and return how many targets it missed."""
    ours, theirs = [], {peer: [] for peer in peers}
    options = ("--postgres", postgres_url()) if "PostgreSQL" in name else ()
    for round in range(rounds):  # by turns, so that a slow minute hits both sides
        ours.append(measure_ours(name))
        for peer, values in theirs.items():
            values.append(measure_peer(name.partition(",")[0], peer, round, *options))
    value, missed = statistics.median(row["value"] for row in ours), 0
    print(f"{name:<34}{shown(value)} {ours[0]['unit']}", flush=True)
    if name in CEILINGS:
        missed += value >= CEILINGS[name]
        print(f"    target under {CEILINGS[name]}: {'MISSED' if missed else 'met'}")
    if name in FLOORS:
        missed += value < FLOORS[name]
        print(f"    target {FLOORS[name]:,}: {'MISSED' if missed else 'met'}")
    for peer, target in peers.items():
        other = statistics.median(theirs[peer])
        ratio = other / value if ours[0]["unit"] in ("s", "ms", "µs") else value / other
        met = target is None or ratio >= target
        verdict = "" if target is None else f"   target {target}x: {'met' if met else 'MISSED'}"
        print(f"    {peer:<30}{shown(other)}   {ratio:.2f}x{verdict}", flush=True)
        missed += not met
    return missed


def main():
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("only", nargs="*", help="run the workloads whose names contain one of these")
    cli.add_argument("--rounds", type=int, default=3)
    arguments = cli.parse_args()
    has_peers = (PEERS / "peers.py").exists()
    if not has_peers:
        print(f"Skipping the peers: there is no peers.py in {PEERS} (set PEERS_DIR).")
    names = [name for name in WORKLOADS if any(part in name for part in arguments.only or [""])]
    peers = (COMPARISONS if has_peers else {}) | BASELINES
    names = [name for name in names if not any(name in each for each in BASELINES.values())]
    missed = sum(compare(name, peers.get(name, {}), arguments.rounds) for name in names)
    sys.exit(f"{missed} targets missed" if missed else 0)


main()
