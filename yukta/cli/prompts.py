"""Asking for the decisions that a run waits for, on a terminal or from piped stdin."""

import os
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress

import click
import msgspec
import trio

from yukta.cli.family import Family
from yukta.cli.output import hanging, json_text, one_line
from yukta.cli.screen import Screen
from yukta.errors import Conflict, Invalid, NotFound
from yukta.execution import Approval
from yukta.session import Session

POLL_SECONDS = 0.05
_MAX_PAYLOAD_CHARS, _MAX_ANSWER_BYTES, _ONE_LINE_CHARS = 20_000, 4096, 76


class Unanswered(click.ClickException):
    def __init__(self, approval: Approval, reason: str) -> None:
        super().__init__(f"{_title(approval)} got no answer, so the run was stopped: {reason}")


class Prompts:
    def __init__(self, session: Session, family: Family, screen: Screen) -> None:
        self._session, self._family, self._screen = session, family, screen
        self._typed = os.isatty(0)
        self._reading: Future[bytes] | None = None
        self._owed = 0  # piped lines that belong to questions which have expired

    async def serve(self) -> None:
        """Ask about each approval, the oldest first, until cancelled. Raises `Unanswered`."""
        while True:
            await trio.sleep(POLL_SECONDS)
            approvals = await self._session.approvals()
            if any(approval.execution_id not in self._family for approval in approvals):
                await self._family.look_for_children()
            for approval in approvals:
                if approval.execution_id in self._family and await self._is_open(approval):
                    with self._screen.holding(self._typed):
                        await self._ask(approval)

    async def _ask(self, approval: Approval) -> None:
        tell = self._screen.tell
        if self._typed:
            self._forget_typing()
        tell(f"{one_line(_title(approval))} waits with:\n  {_payload_text(approval)}\n")
        while True:
            tell(f"Answer {one_line(_choices(approval))}:" + (" " if self._typed else "\n"))
            decision = None
            try:
                decision = await self._next_decision(approval)
            finally:
                if self._typed and decision is None:
                    tell("\n")
                    self._forget_typing()
            if decision is None:
                break
            try:
                await approval.answer(decision)
            except Invalid as error:
                # The next piped line was meant for the next question, not for a second try.
                if not self._typed:
                    raise Unanswered(approval, str(error)) from None
                tell(f"{one_line(str(error))}\n")
            except Conflict:
                break
            else:
                return tell("" if self._typed else f"  {one_line(decision)}\n")
        return tell("That approval is no longer open: it expired, or was settled elsewhere.\n")

    async def _next_decision(self, approval: Approval) -> str | None:
        """None if the approval closes first."""
        while (line := await self._next_line(approval)) is not None:
            if not line:
                raise Unanswered(approval, "stdin has ended; pipe in one decision a line")
            decision = line.decode("utf-8-sig", "replace").strip()
            if decision and self._owed:
                self._owed -= 1
                self._screen.tell(f"  {decision!r} came too late for an earlier approval\n")
            elif decision or self._typed:
                return decision
        self._owed += not self._typed
        return None

    async def _next_line(self, approval: Approval) -> bytes | None:
        # A read cannot be taken back, so one that outlasts its question serves the next.
        reading = self._reading = self._reading or _read_line()
        pause = 0.0001
        while not reading.done():
            if not await self._is_open(approval):
                return None
            await trio.sleep(pause := min(2 * pause, POLL_SECONDS))
        self._reading = None
        return reading.result()

    async def _is_open(self, approval: Approval) -> bool:
        try:
            await self._session.approval(approval.id)
        except NotFound:
            return False
        return True

    def _forget_typing(self) -> None:
        """What was typed before a question was shown is no answer to it."""
        if self._reading is not None and self._reading.done():
            self._reading = None
        if sys.platform != "win32":
            import termios

            with suppress(termios.error):  # the terminal has hung up
                termios.tcflush(0, termios.TCIFLUSH)


def _read_line() -> Future[bytes]:
    """The next line of stdin, or no bytes if there is none."""

    def read() -> bytes:
        # Unbuffered: a thread that is left in a buffered read makes Python abort at exit.
        with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as stdin:
            return stdin.readline(_MAX_ANSWER_BYTES)
        return b""

    line: Future[bytes] = Future()
    threading.Thread(target=lambda: line.set_result(read()), daemon=True).start()
    return line


def _title(approval: Approval) -> str:
    place = f"workflow {approval.workflow_id!r}, node {approval.node_id!r}"
    return f"Approval {approval.name!r} ({place})"


def _choices(approval: Approval) -> str:
    others = ("any other word, which passes it on",) if approval.decisions is None else ()
    *first, last = dict.fromkeys(("approve", "reject", *(approval.decisions or others)))
    return f"{', '.join(first)} or {last}"


def _payload_text(approval: Approval) -> str:
    text = json_text(approval.payload)
    if (hidden := len(text) - _MAX_PAYLOAD_CHARS) > 0:
        return f"{text[:_MAX_PAYLOAD_CHARS]}... ({hidden} more characters)"
    return hanging(msgspec.json.format(text, indent=2 if len(text) > _ONE_LINE_CHARS else 0))
