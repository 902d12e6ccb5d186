"""Stderr during a run. This is the plain kind; on a terminal, `live` adds the progress view."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from yukta.progress import Progress


class Screen:
    """Text given to it must be printable already."""

    def __init__(self) -> None:
        self._stderr = sys.stderr
        self.held = False

    def tell(self, text: str) -> None:
        """Show *text* now."""
        self._stderr.write(text)
        self._stderr.flush()

    def say(self, text: str) -> None:
        """Show *text* by the next `draw`."""
        self.tell(text)

    @contextmanager
    def holding(self, wanted: bool) -> Iterator[None]:
        """Keep still while someone types."""
        self.clear()
        self.held = wanted
        try:
            yield
        finally:
            self.held = False

    def clear(self) -> None:
        """Take the progress view away, so that something else can be written."""

    def draw(self, progress: Progress) -> None:
        """Bring the progress view up to date."""

    def conclude(self, progress: Progress) -> None:
        """Leave the progress view as the run ended."""


def open_screen() -> AbstractContextManager[Screen]:
    if not sys.stderr.isatty() or os.environ.get("TERM") in ("dumb", "unknown"):
        return nullcontext(Screen())
    from yukta.cli.live import open_live_screen  # rich is slow to import

    return open_live_screen()
