"""`make soak`: a mixed load on a `yukta serve` of its own, which is killed again and again."""

import argparse
import contextlib
import math
import random
import shutil
import signal
import sys
import tempfile
import traceback
import uuid
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import trio

from tests.soak.case import Case
from tests.soak.cases import CASES
from tests.soak.client import Client
from tests.soak.flatness import judge_use, long_enough, quarters
from tests.soak.ledger import judge_effects
from tests.soak.server import Server

_MOST_AT_ONCE, _SHOWN_VIOLATIONS = 60, 30
_REST_SECONDS = 12  # trio keeps an idle thread for ten


class Soak:
    def __init__(self, options, folder, store):
        self._options, self._folder = options, folder
        self.counts, self.violations = Counter(), []
        self.server = Server(folder, store, options.sabotage)
        self._client = Client(self.server, self.counts)
        self._places = trio.Semaphore(_MOST_AT_ONCE)
        self._effects, self._run_ids, self._patiences = {}, set(), set()
        (folder / "mended").mkdir()

    async def run(self):
        began = datetime.now(UTC).isoformat()
        try:
            await self.server.start()
            self.fresh = self.server.lives[0].measure()
            async with trio.open_nursery() as cases:
                with trio.move_on_after(self._options.seconds) as load:
                    async with trio.open_nursery() as nursery:
                        nursery.start_soon(self.server.keep_measuring)
                        nursery.start_soon(self._keep_killing, load.deadline)
                        await self._keep_starting(cases)
            with trio.fail_after(self._options.patience + _REST_SECONDS):
                await self._judge_runs(began)
                life = await self.server.life()
                while life.idle_connections:
                    life.idle_connections.pop().close()
                await trio.sleep(_REST_SECONDS)
            self.at_rest = life.measure()
        finally:
            self.server.kill()
        self.violations += judge_effects(self._folder / "ledger", self._effects, self.counts)
        self.violations += judge_use(self.server.lives, self.fresh, self.at_rest)
        for number, life in enumerate(self.server.lives, 1):
            self.violations += (f"life {number} logged: {line}" for line in life.complaints())

    async def _keep_killing(self, end):
        interval, due = self._options.kill_every, trio.current_time()
        while interval and (due := due + interval) < end - interval / 2:
            await trio.sleep_until(due)
            self.counts["kills"] += 1
            self.counts["cases in progress at a kill"] += _MOST_AT_ONCE - self._places.value
            left = {scope: scope.deadline - trio.current_time() for scope in self._patiences}
            for scope in left:  # only the time in which the server serves counts against a case
                scope.deadline = math.inf
            with trio.CancelScope(shield=True):
                await self.server.crash()
            for scope, seconds in left.items():
                scope.deadline = trio.current_time() + seconds
            due = max(due, trio.current_time() - interval / 4)  # a slow start must leave some life

    async def _keep_starting(self, nursery):
        numbers, prefix = random.Random(self._options.seed), uuid.uuid4().hex[:6]
        while True:
            await trio.sleep(numbers.expovariate(self._options.rate))
            await self.server.life()
            await self._places.acquire()
            self.counts["cases"] += 1
            play = numbers.choice(CASES)
            tag = f"{prefix}-{self.counts['cases']}-{play.__name__}"
            nursery.start_soon(self._play, play, tag, random.Random(numbers.random()))

    async def _play(self, play, tag, numbers):
        try:
            with trio.fail_after(self._options.patience) as patience:
                self._patiences.add(patience)
                async with trio.open_nursery() as readers:
                    await play(case := Case(self._client, tag, numbers, self._folder, readers))
            self._effects[tag] = case.effects
        except* trio.TooSlowError:
            self.violations.append(f"{tag}: stuck, with the runs {[run.id for run in case.runs]}")
        except* Exception as errors:
            self.violations += (f"{tag}: {each}" for each in _in_words(errors))
        self._run_ids.update(run.id for run in case.runs)
        self._patiences.discard(patience)
        self._places.release()

    async def _judge_runs(self, since):
        runs = {run["executionId"]: run for run in await self._client.all_runs(since=since)}
        self.violations += (f"run {id} was accepted, and is gone" for id in self._run_ids - {*runs})
        for id, run in runs.items():
            self.counts["child runs"] += bool(run["parentExecutionId"])
            if not (id in self._run_ids or run["parentExecutionId"]):
                self.violations.append(f"run {id} of {run['workflowId']} was never asked for")
            if not run["endTime"]:
                self.violations.append(f"run {id} of {run['workflowId']} is still {run['status']}")

    def report(self):
        print(*(f"{count:10,} {name}" for name, count in self.counts.items()), sep="\n")
        print("\nMedians of each life's second and last quarter:")
        print("life  memory, MiB      threads    descriptors")
        for number, life in long_enough(self.server.lives).items():
            pairs = zip(*quarters(life), strict=True)
            print(f"{number:4}", *(f"{early:5.1f} {late:5.1f}  " for early, late in pairs))
        if not long_enough(self.server.lives):
            print("No life was long enough to judge.")
        for name, use in (("At the start", self.fresh), ("At rest", self.at_rest)):
            print(f"{name}: {use[0]:.1f} MiB, {use.threads} threads, {use.descriptors} descriptors")
        cores = sum(life.cpu_seconds for life in self.server.lives) / self._options.seconds
        print(f"The server used {cores:.2f} cores.\n\n{len(self.violations)} violations")
        # The last ones too, since those about memory and logs come after all the rest.
        half, found = _SHOWN_VIOLATIONS // 2, self.violations
        for violation in [*found[:half], *found[half:][-half:]]:
            print(f"  {violation:.900}")


def _in_words(error):
    if isinstance(error, BaseExceptionGroup):
        return [words for each in error.exceptions for words in _in_words(each)]
    if isinstance(error, AssertionError):
        return [str(error)]
    return ["".join(traceback.format_exception(error, limit=-2, chain=False))]


def _options():
    parser = argparse.ArgumentParser(prog="make soak ARGS=", description=__doc__)
    add = parser.add_argument
    add("--seconds", type=float, default=600, help="of load")
    add("--kill-every", type=float, default=60, metavar="SECONDS", help="0 is never")
    add("--rate", type=float, default=12, help="cases a second")
    add("--patience", type=float, default=90, metavar="SECONDS", help="until a case is stuck")
    add("--seed", type=int, default=1)
    add(
        "--store", default="sqlite", help="sqlite or postgresql for a new one, or a store's address"
    )
    add("--sabotage", choices=("forget", "hang", "leak", "wrong"), help="to see the checks fail")
    options = parser.parse_args()
    if min(options.seconds, options.rate, options.patience) <= 0 or options.kill_every < 0:
        parser.error("times and the rate must be positive")
    if options.store == ":memory:" and options.kill_every:
        parser.error("a store in memory outlasts no kill; add --kill-every 0")
    if options.sabotage == "forget" and options.store != "sqlite":
        parser.error("--sabotage forget needs --store sqlite")
    return options


def _open_store(name, folder, stack):
    if name == "postgresql":
        from tests.postgres import start_postgres

        return start_postgres(stack.callback).store
    if name == "sqlite":
        return folder / "soak.db"
    return name if name == ":memory:" or "://" in name else Path(name).resolve()


def main():
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # to clean up
    options, folder = _options(), Path(tempfile.mkdtemp(prefix="yukta-soak-"))
    with contextlib.ExitStack() as stack:
        soak = Soak(options, folder, _open_store(options.store, folder, stack))
        trio.run(soak.run)
    soak.report()
    if soak.violations:
        print(f"The server's logs and the ledger are in {folder}")
    else:
        shutil.rmtree(folder)
    return bool(soak.violations)


sys.exit(main())
