"""`make fuzz`: each target in turn, guided by coverage, under caps on time and memory."""

import argparse
import random
import re
import subprocess
import sys
from pathlib import Path

from tests.fuzz.worker import TARGETS, describe, try_input

_MEGABYTES, _HUNG_SECONDS, _SEEDS = 1024, 30, 200


def fuzz(name, options):
    """Returns whether it found no fault."""
    folder = options.folder / name
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    for old in folder.glob("fault-*"):
        old.unlink()
    numbers = random.Random(options.seed)
    for index in range(_SEEDS):
        (corpus / f"seed-{index}").write_bytes(numbers.randbytes(numbers.randint(20, 400)))
    flags = {
        "max_total_time": options.seconds,
        "timeout": _HUNG_SECONDS,
        "rss_limit_mb": _MEGABYTES,
        "max_len": 1024,
        "seed": options.seed,
        "print_final_stats": 1,
        "artifact_prefix": folder / "fault-",
    }
    command = [sys.executable, "-m", "tests.fuzz.worker", name, folder, corpus]
    command += [f"-{flag}={value}" for flag, value in flags.items()]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    stats = dict(re.findall(r"stat::(\w+): *(\d+)", done.stderr))
    edges = ["0", *re.findall(r"cov: (\d+)", done.stderr)][-1]
    faults = sorted(folder.glob("fault-*.txt"))
    print(
        f"{name:13} {int(stats.get('number_of_executed_units', 0)):9,} inputs, {edges:>5} edges, "
        f"{stats.get('peak_rss_mb', '?'):>4} MB at most, {len(faults)} faults",
        flush=True,
    )
    for path in faults:
        print(f"\n{path.with_suffix('')}\n{path.read_text()}")
    if done.returncode:
        print(done.stderr[-3000:])
    return not (faults or done.returncode)


def main():
    parser = argparse.ArgumentParser(prog="make fuzz ARGS=", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folder", type=Path, default=Path(".fuzz"), help="for inputs and faults")
    parser.add_argument("--replay", type=Path, metavar="FAULT", help="try this one file again")
    options = parser.parse_args()
    if unknown := set(options.targets) - TARGETS.keys():
        parser.error(f"no target {unknown.pop()!r}; there are {', '.join(TARGETS)}")
    if options.seconds < 1:
        parser.error("--seconds must be at least 1")
    if options.replay:
        shown, error = try_input(options.replay.parent.name, options.replay.read_bytes())
        print(describe(shown, error) if error else f"{shown!a:.3000}\nno fault")
        return bool(error)
    return False in [fuzz(name, options) for name in options.targets or TARGETS]


sys.exit(main())
