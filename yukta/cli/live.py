"""A terminal whose last lines show the run's progress, while all else scrolls above them."""

import codecs
import io
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

from rich.console import Console
from rich.live import Live

from yukta.cli.output import printable
from yukta.cli.progress_view import progress_view
from yukta.cli.screen import Screen
from yukta.progress import Progress


class _LiveScreen(Screen):
    def __init__(self, live: Live) -> None:
        super().__init__()
        self._live, self._drawn = live, False
        self._unshown: deque[str] = deque()  # threads add to it
        self._open_line = ""

    def tell(self, text: str) -> None:
        self._erase()
        super().tell(text)

    def say(self, text: str) -> None:
        self._unshown.append(text)

    def _erase(self) -> None:
        if self._drawn:
            self._drawn = False
            self._live.update("", refresh=True)

    def clear(self) -> None:
        self._erase()
        self._show_lines()

    def _show_lines(self) -> None:
        text = "".join(self._unshown.popleft() for _ in range(len(self._unshown)))
        # The view would overwrite half a line, so that waits for its end.
        lines, newline, self._open_line = (self._open_line + text).rpartition("\n")
        if newline:
            self.tell(lines + newline)

    def draw(self, progress: Progress) -> None:
        if not self.held:
            self._show_lines()
            self._drawn = True
            self._live.update(progress_view(progress, self._live.console.height), refresh=True)

    def conclude(self, progress: Progress) -> None:
        self.close()
        self._live.console.print(progress_view(progress, self._live.console.height))

    def close(self) -> None:
        self.clear()
        if self._open_line:
            self.say("\n")
            self._show_lines()
        self._live.stop()


class _Printed(io.RawIOBase):
    """Takes what a workflow's own code prints."""

    name = "<stderr>"

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._decode = say, codecs.getincrementaldecoder("utf-8")("replace").decode

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: Any) -> int:
        self._say(printable(self._decode(bytes(data))))
        return len(data)


@contextmanager
def open_live_screen() -> Iterator[Screen]:
    console = Console(file=sys.stderr, markup=False, emoji=False, highlight=False)
    live = Live(
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    screen = _LiveScreen(live)
    printed = io.TextIOWrapper(
        _Printed(screen.say), "utf-8", "backslashreplace", newline="\n", write_through=True
    )
    live.start()
    console.show_cursor()  # prompts need it
    try:
        with redirect_stdout(printed), redirect_stderr(printed):
            yield screen
    finally:
        screen.close()
