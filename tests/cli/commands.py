"""Running `yukta` as a real process, on pipes or on a terminal."""

import json
import os
import pty
import select
import subprocess
import sys
import termios
import textwrap
import time
from contextlib import ExitStack, suppress

import attrs

PATIENCE = 30


@attrs.frozen
class Done:
    code: int
    stdout: str
    stderr: str

    @property
    def summary(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)

    @property
    def results(self):
        assert self.code == 0, self.stderr
        return self.summary["results"]


class Command:
    def __init__(self, folder, popen=subprocess.Popen):
        self.folder, self.popen = folder, popen
        self.environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "24"}
        self._exits = ExitStack()

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        text = textwrap.dedent(content) if isinstance(content, str) else json.dumps(content)
        path.write_text(text, encoding="utf-8")
        return name

    def _start(self, arguments, **streams):
        command = [sys.executable, "-m", "yukta", *arguments]
        process = self.popen(command, cwd=self.folder, env=self.environment, **streams)
        self._exits.enter_context(process)
        self._exits.callback(process.kill)
        return process

    def run(self, *arguments, stdin=""):
        return self.on_pipes(*arguments).finish(stdin)

    def on_pipes(self, *arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = self._start(arguments, **pipes)
        return Running(process, process.stdin.fileno(), process.stderr.fileno())

    def on_terminal(self, *arguments):
        """Stdout stays a pipe, to show that nothing but results goes there."""
        ours, theirs = pty.openpty()
        self._exits.callback(os.close, ours)
        termios.tcsetwinsize(theirs, (24, 100))
        process = self._start(arguments, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE)
        os.close(theirs)
        return Running(process, ours, ours)

    def close(self):
        self._exits.close()


class Running:
    def __init__(self, process, keyboard, display):
        self.process, self._keyboard, self._display = process, keyboard, display
        self._shown, self._matched = b"", 0
        self._deadline = time.monotonic() + 3 * PATIENCE  # a live view never falls silent

    def _read(self):
        assert time.monotonic() < self._deadline, self._shown[-2000:]
        assert select.select([self._display], [], [], PATIENCE)[0], self._shown
        with suppress(OSError):  # how Linux reports a terminal that nobody has open
            self._shown += (data := os.read(self._display, 65536))
            return bool(data)
        return False

    def expect(self, text):
        while (found := self._shown.find(text.encode(), self._matched)) < 0:
            assert self._read(), self._shown
        self._matched = found + len(text.encode())

    def type(self, text):
        os.write(self._keyboard, text.encode())

    def finish(self, stdin=""):
        if self.process.stderr is None:
            while self._read():
                pass
        stdout, stderr = self.process.communicate(stdin.encode(), PATIENCE)
        stderr = self._shown + (stderr or b"")
        return Done(self.process.returncode, stdout.decode(), stderr.decode())
