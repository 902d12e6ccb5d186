"""Passing runs that are held for want of code to an engine that has it."""

import contextlib
from typing import TYPE_CHECKING

import msgspec

from yukta.cluster.mail import Gone
from yukta.errors import YuktaError
from yukta.journal import Outline
from yukta.values import Json

if TYPE_CHECKING:
    from yukta.cluster.membership import Cluster
    from yukta.runtime.run import Run
    from yukta.runtime.runtime import Runtime


def _key(run: "Run") -> tuple[str, str]:
    return run.record.outline.session_id, run.record.outline.hash


class Handover:
    def __init__(self, runtime: "Runtime", cluster: "Cluster") -> None:
        self._runtime, self._cluster = runtime, cluster
        cluster.mail.errands |= {"can run": self._can_run, "adopt": cluster.adopt}
        cluster.mail.errands["has code"] = self.offer_to

    def _can_run(self, outlines: list[Json]) -> list[bool]:
        runtime = self._runtime
        is_able = self._cluster.is_active and not runtime.closing
        read = msgspec.convert(outlines, list[Outline])
        return [is_able and runtime.recovery.can_run(outline) for outline in read]

    def offer_soon(self) -> None:
        for id in self._cluster.others if self._runtime.recovery.held_trees() else ():
            self._runtime.spawn(self.offer_to, id)

    def ask_for_runs(self) -> None:
        """Call when this engine has new code, or has just become able to own runs."""
        for id in self._cluster.others:
            self._cluster.mail.tell(id, "has code", self._cluster.sharing.engine_id)

    async def offer_to(self, engine_id: str) -> None:
        runtime, cluster = self._runtime, self._cluster
        trees = runtime.recovery.held_trees()
        if not (outlines := {_key(run): run.record.outline for tree in trees for run in tree}):
            return
        with contextlib.suppress(Gone, YuktaError):
            verdicts = await cluster.mail.ask(engine_id, "can run", list(outlines.values()))
            runnable = {key for key, can in zip(outlines, verdicts, strict=True) if can}
            await runtime.committed()  # what they bring with them must be stored
            trees = runtime.recovery.held_trees()
            runs = [run for tree in trees if runnable >= set(map(_key, tree)) for run in tree]
            if runs and engine_id in cluster.others:
                for run in runs:
                    cluster.sharing.offer(run.record.id, engine_id)
                cluster.elsewhere.give_up(runs)
                await cluster.mail.ask(engine_id, "adopt")
