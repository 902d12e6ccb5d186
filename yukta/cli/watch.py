"""Attending a run until it is over: its progress, log, results and approvals."""

import click
import trio

from yukta.cli.family import Family
from yukta.cli.interrupts import Interrupts
from yukta.cli.output import hanging
from yukta.cli.prompts import POLL_SECONDS, Prompts, Unanswered
from yukta.cli.results import Results
from yukta.cli.screen import Screen
from yukta.engine import Engine
from yukta.execution import Execution
from yukta.session import Session
from yukta.status import StopMode

_REDRAW_SECONDS = 0.1


class Watch:
    def __init__(
        self, engine: Engine, session: Session, run: Execution, screen: Screen, results: Results
    ) -> None:
        self._engine, self._session, self._run = engine, session, run
        self._screen, self._results = screen, results
        self.stopped_by: click.ClickException | None = None
        self.left_unfinished = False

    async def until_over(self, interrupts: Interrupts) -> None:
        async with trio.open_nursery() as readers:

            def follow_log(run: Execution) -> None:
                readers.start_soon(self._follow_log, run)

            family = Family(self._engine, self._session, self._run.id, follow_log)
            follow_log(self._run)
            self._results.follow(readers)
            async with trio.open_nursery() as attendants:
                self._attending = attendants.cancel_scope
                attendants.start_soon(self._redraw)
                attendants.start_soon(self._find_children, family)
                attendants.start_soon(self._ask, family)
                attendants.start_soon(self._stop_when_interrupted, interrupts)
                await self._run.wait()
                attendants.cancel_scope.cancel()
            if self.left_unfinished:
                readers.cancel_scope.cancel()
            await family.look_for_children()
        await self._print_results()
        self._screen.conclude(await self._run.progress())

    async def _follow_log(self, run: Execution) -> None:
        prefix = "" if run is self._run else f"{run.workflow_id}/"
        async for line in run.logs():
            while self._screen.held:  # meanwhile the lines wait in the store, which caps them
                await trio.sleep(POLL_SECONDS)
            time = line.time.astimezone().time().isoformat("seconds")
            self._screen.say(
                hanging(f"{time} {line.level:<5} {prefix}{line.node_id}: {line.text}") + "\n"
            )

    async def _redraw(self) -> None:
        while True:
            progress = await self._run.progress()
            await self._print_results()
            self._screen.draw(progress)
            await trio.sleep(_REDRAW_SECONDS)

    async def _print_results(self) -> None:
        if self._results.due and not self._screen.held:
            self._screen.clear()
            await self._results.print_due()

    async def _find_children(self, family: Family) -> None:
        while True:
            await family.look_for_children()
            await trio.sleep(_REDRAW_SECONDS)

    async def _ask(self, family: Family) -> None:
        try:
            await Prompts(self._session, family, self._screen).serve()
        except Unanswered as error:
            await self._stop(error)

    async def _stop_when_interrupted(self, interrupts: Interrupts) -> None:
        await self._stop(await interrupts.wait())

    async def _stop(self, reason: click.ClickException) -> None:
        self.stopped_by = self.stopped_by or reason
        if not self._engine.durable:
            return await self._run.stop(StopMode.CANCEL)
        self.left_unfinished = True
        self._screen.say(f"Run {self._run.id} stays in the store, and goes on at its next open.\n")
        return self._attending.cancel()
