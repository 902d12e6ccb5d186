"""Time each scenario at two sizes, on every store and through every interface.

Ten times the size should cost at most about ten times the time and memory.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from tests.postgres import start_postgres
from tests.scale import graphs, runs, server, serving, streams  # noqa: F401, for their scenarios
from tests.scale.harness import SCENARIOS, measure

STORES = "memory", "sqlite", "postgres"
STEEP = 15  # leaves room for noise, and for the caches that the larger size outgrows
NOISE_SECONDS, NOISE_BYTES = 0.005, 4 << 20


def in_own_process(*cell):
    command = [sys.executable, "-m", "tests.scale", "--cell", json.dumps(cell)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def growth(small, large, noise):
    factor = large / max(small, noise / 10)
    return f"x{factor:.1f}{' STEEP' * (factor > STEEP and large > noise * STEEP)}"


def row(name, place_of_store, interface, by_cpu):
    size = SCENARIOS[name][1]
    small, large = (
        in_own_process(name, n, place_of_store(), interface, by_cpu) for n in (size // 10, size)
    )
    times = (
        f"{part} {1000 * seconds:,.1f} ms {growth(small['seconds'][part], seconds, NOISE_SECONDS)}"
        for part, seconds in large["seconds"].items()
    )
    memory = (
        f"{large['bytes'] >> 20} MiB {growth(small['bytes'], large['bytes'], 10 * NOISE_BYTES)}"
    )
    return "; ".join((*times, memory))


def main():
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("only", nargs="*", help="run the scenarios whose names contain one of these")
    cli.add_argument("--store", action="append", choices=STORES)
    cli.add_argument("--through", action="append", help="an interface, such as trio or rest")
    cli.add_argument("--cpu", action="store_true", help="CPU time, which other load spoils less")
    cli.add_argument("--cell", help=argparse.SUPPRESS)
    arguments = cli.parse_args()
    if arguments.cell:
        *_, interface, _ = cell = json.loads(arguments.cell)
        on_its_own = server.measure if interface in server.INTERFACES else measure
        return print(json.dumps(on_its_own(*cell)))
    stores, steep = arguments.store or STORES, 0
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database = "postgres" in stores and start_postgres(stack.callback, fsync="on").url
        places = {
            "memory": lambda: ":memory:",
            "sqlite": lambda: str(folder / f"{uuid.uuid4()}.db"),
            "postgres": lambda: f"{database.partition('?')[0]}?schema=s{uuid.uuid4().hex}",
        }
        for name, (_, size, interfaces, _) in SCENARIOS.items():
            chosen = [each for each in interfaces if each in (arguments.through or interfaces)]
            if chosen and any(part in name for part in arguments.only or [""]):
                print(f"{name}, {size:,}")
                for store in stores:
                    for interface in chosen:
                        line = row(name, places[store], interface, arguments.cpu)
                        steep += "STEEP" in line
                        print(f"  {store:<9}{interface:<9}{line}", flush=True)
    return sys.exit(f"{steep} rows grow too steeply" if steep else 0)


main()
