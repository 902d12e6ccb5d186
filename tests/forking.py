"""A Python program as a real process, forked from one that has done Yukta's imports already.

Those take five times as long as most commands. The process ends as any interpreter does. The first
samples of the docs, the examples and one test of each command start cold, and would catch a fault
in the imports.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import os
import pickle
import runpy
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

IMPORTED = [
    "alembic.command",
    "alembic.config",
    "sqlalchemy.dialects.sqlite",
    "yukta.blocking",
    "yukta.cli.group",
    "yukta.cli.run",
    "yukta.opening",
    "yukta_http.app",
    "yukta_http.server",
    "yukta_plugins.remote_workers.worker",
    "yukta_plugins.sql_store.sqlite_file",
    "yukta_plugins.sql_store.store",
]


@functools.cache
def _forker():
    """The socket on which it takes orders. It ends when that is closed."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", __file__, str(theirs.fileno())]
        streams = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        process = subprocess.Popen(command, pass_fds=[theirs.fileno()], **streams)
    atexit.register(process.communicate)
    atexit.register(ours.close)
    return ours


class Forked:
    """The part of `subprocess.Popen` that the tests use. Its pipes are never buffered."""

    def __init__(self, command, *, env=os.environ, cwd=".", stdin=None, stdout=None, stderr=None):
        assert command[0] == sys.executable
        self.args, self.returncode = list(map(str, command[1:])), None
        self._line, their_line = socket.socketpair()
        with their_line, contextlib.ExitStack() as theirs:
            self.stdin, first = _ends(stdin, "wb", theirs)
            self.stdout, second = _ends(stdout, "rb", theirs)
            self.stderr, third = _ends(stderr, "rb", theirs)
            socket.send_fds(_forker(), [b"!"], [first, second, third, their_line.fileno()])
        self._line.sendall(pickle.dumps((self.args, os.path.realpath(cwd), dict(env))))
        self.pid = self._read_number()

    def _read_number(self):
        digits = self._line.recv(4, socket.MSG_WAITALL)
        assert digits, "the process that forks has ended"
        return int.from_bytes(digits, signed=True)

    def poll(self, patience=0):
        if self.returncode is None and select.select([self._line], [], [], patience)[0]:
            with self._line:
                self.returncode = self._read_number()
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def communicate(self, input, timeout):
        """*input* has to fit into a pipe."""
        if self.stdin:
            with self.stdin, contextlib.suppress(BrokenPipeError):
                self.stdin.write(input)
        read = {pipe: b"" for pipe in (self.stdout, self.stderr) if pipe}
        unfinished, deadline = list(read), time.monotonic() + timeout
        while unfinished:
            assert time.monotonic() < deadline, read
            for pipe in select.select(unfinished, [], [], 1)[0]:
                read[pipe] += (data := pipe.read(65536))
                if not data:
                    unfinished.remove(pipe)
        self.wait(timeout)
        return read.get(self.stdout), read.get(self.stderr)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pipe in filter(None, (self.stdin, self.stdout, self.stderr)):
            pipe.close()
        self.wait()


def run_program(*arguments, popen=Forked, cwd="."):
    """The exit code, stdout and stderr of `python ARGUMENTS`, whose stdin is empty."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with popen([sys.executable, *arguments], cwd=cwd, **pipes) as process:
        try:
            stdout, stderr = process.communicate(b"", 60)
        finally:
            process.kill()
    return process.returncode, stdout.decode(), stderr.decode()


def _ends(stream, our_mode, theirs):
    """Our file, if *stream* asks for a pipe, and the descriptor for the process."""
    if stream is None:
        theirs.callback(os.close, null := os.open(os.devnull, os.O_RDWR))
        return None, null
    if stream != subprocess.PIPE:
        return None, stream if isinstance(stream, int) else stream.fileno()
    near, far = os.pipe() if our_mode == "rb" else reversed(os.pipe())
    theirs.callback(os.close, far)
    return os.fdopen(near, our_mode, buffering=0), far


def _import_all():
    from yukta.registry import Registry

    for name in IMPORTED:
        importlib.import_module(name)
    Registry().node_types()


def _await_order(orders):
    """Returns only in a new process, with what that is to run."""
    while descriptors := socket.recv_fds(orders, 1, 4)[1]:
        if not os.fork():
            orders.close()
            return _fork_and_watch(*descriptors)
        for each in descriptors:
            os.close(each)
        os.waitpid(-1, os.WNOHANG)  # one that has ended, if any has
    os._exit(0)


def _fork_and_watch(*descriptors):
    """Only a parent learns an exit code, so each process has one that passes it on."""
    *streams, line = descriptors
    with socket.socket(fileno=line) as line, line.makefile("rb") as reader:
        order = pickle.load(reader)
        pid = os.fork()
        for number, stream in enumerate(streams):
            if not pid:
                os.dup2(stream, number)
            os.close(stream)
        if not pid:
            return order
        line.sendall(pid.to_bytes(4))
        ending = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        code = ending.si_status if ending.si_code == os.CLD_EXITED else -ending.si_status
        line.sendall(code.to_bytes(4, signed=True))
        line.recv(1)  # the id stays taken for as long as a signal may be sent to it
    os.wait()
    os._exit(0)


def _run(arguments, folder, environment):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    if arguments[0] == "-m":
        sys.argv, sys.path[:0] = arguments[1:], [folder]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[:0] = arguments, [str(Path(arguments[0]).resolve().parent)]
        runpy.run_path(arguments[0], run_name="__main__")


if __name__ == "__main__":
    gc.disable()
    _import_all()
    gc.freeze()
    gc.enable()
    _run(*_await_order(socket.socket(fileno=int(sys.argv[1]))))
