"""Printing a run's results: line by line as they come, or as one JSON object at the end."""

from typing import Self, TextIO

import trio

from yukta.cli.output import json_text, one_line
from yukta.engine import Engine
from yukta.errors import Conflict, ExecutionFailed
from yukta.execution import Execution
from yukta.nodes import Role
from yukta.values import Json


class Results:
    def __init__(self, run: Execution, terminals: list[str], stdout: TextIO, as_json: bool) -> None:
        self._run, self._stdout, self._as_json = run, stdout, as_json
        self._unprinted: dict[str, list[Json]] = {terminal: [] for terminal in terminals}
        self.failure: ExecutionFailed | Conflict | None = None

    @classmethod
    async def of(cls, engine: Engine, run: Execution, stdout: TextIO, as_json: bool) -> Self:
        types = {each.type for each in engine.catalogue() if each.role is Role.TERMINAL}
        nodes = (await run.progress()).nodes.values()
        return cls(run, [node.node_id for node in nodes if node.type in types], stdout, as_json)

    def follow(self, nursery: trio.Nursery) -> None:
        for terminal in self._unprinted:
            nursery.start_soon(self._follow, terminal)

    async def _follow(self, terminal: str) -> None:
        try:
            async for payload in self._run.stream(terminal):
                self._unprinted[terminal].append(payload)
        except (ExecutionFailed, Conflict) as error:
            self.failure = error

    @property
    def due(self) -> bool:
        return not self._as_json and any(self._unprinted.values())

    async def print_due(self) -> None:
        lines = []
        for terminal, payloads in self._unprinted.items():
            label = f"{one_line(terminal)}: " if len(self._unprinted) > 1 else ""
            lines += [f"{label}{json_text(payload)}\n" for payload in payloads]
            payloads.clear()
        await self._write("".join(lines))

    async def print_summary(self) -> None:
        # Results with a gap in them must not pass for whole ones.
        if self._as_json and not isinstance(self.failure, Conflict):
            status = (await self._run.progress()).status
            summary = {"executionId": self._run.id, "status": status, "results": self._unprinted}
            await self._write(json_text(summary) + "\n")

    async def _write(self, text: str) -> None:
        def write() -> None:
            self._stdout.write(text)
            self._stdout.flush()

        # In a thread, because a slow reader must not stall the run until its nodes time out.
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(write)
