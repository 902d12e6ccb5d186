"""One run of a program: starting it, serving its pipes, and waiting for its end."""

import errno
import os
import subprocess
from collections.abc import Callable
from contextlib import suppress

import attrs
import trio

from yukta.plugin import BadInput
from yukta_plugins.process.capture import Capture
from yukta_plugins.process.tree import end_tree

# How long the pipes may stay open after the program's end, held by something that it started.
_LINGER_SECONDS = 0.5
# Small reads keep the logging between two checkpoints short. A large one empties any pipe.
_SMALL_READ, _LARGE_READ = 4096, 2**20


@attrs.frozen(kw_only=True)
class Child:
    name: str
    arguments: list[str] = attrs.field(repr=False)
    environment: dict[str, str] = attrs.field(repr=False)
    directory: str | None
    stdin: bytes | None = attrs.field(repr=False)
    timeout: float

    async def run(
        self, stdout: Capture, stderr: Capture | None, heartbeat: Callable[[], None]
    ) -> int | None:
        """The exit code, or None after a timeout. Without *stderr*, both streams are *stdout*.

        If it is cancelled or times out, it returns only when the program's whole tree has ended.
        """
        process = await self._start(merge_streams=stderr is None)
        outputs = [
            _Output(pipe, capture, heartbeat)
            for pipe, capture in ((process.stdout, stdout), (process.stderr, stderr))
            if isinstance(pipe, trio.lowlevel.FdStream) and capture is not None
        ]
        try:
            async with trio.open_nursery() as pipes:
                if process.stdin is not None and self.stdin is not None:
                    pipes.start_soon(_send, process.stdin, self.stdin)
                for output in outputs:
                    pipes.start_soon(output.follow)
                with trio.move_on_after(self.timeout) as limit:
                    await process.wait()
                if limit.cancelled_caught:
                    await end_tree(process)
                pipes.cancel_scope.deadline = trio.current_time() + _LINGER_SECONDS
            for output in outputs:
                output.finish(timed_out=limit.cancelled_caught)
        except BaseException:
            await end_tree(process)
            raise
        finally:
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                await trio.aclose_forcefully(stream)
        if limit.cancelled_caught or (code := process.returncode) is None:
            return None
        return code if code >= 0 else 128 - code  # as a shell reports a signal

    async def _start(self, merge_streams: bool) -> trio.Process:
        # The system's own errors are not passed on, as they quote what may be message data.
        if any("\0" in text for text in (*self.arguments, *self.environment.values())):
            raise BadInput("an argument or a variable holds a NUL character")
        if self.directory is not None and "\0" in self.directory:
            raise BadInput("workingDir holds a NUL character")
        try:
            return await trio.lowlevel.open_process(
                self.arguments,
                stdin=subprocess.DEVNULL if self.stdin is None else subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if merge_streams else subprocess.PIPE,
                cwd=self.directory,
                env=self.environment,
                start_new_session=True,
            )
        except OSError as error:
            if error.errno == errno.E2BIG:
                too_long = "the arguments and variables are too long for the system"
                raise BadInput(f"{too_long}; pass large data with inputMode STDIN") from None
            in_directory = self.directory is not None and error.filename == self.directory
            step = "enter workingDir" if in_directory else f"start {self.name!r}"
            raise OSError(error.errno, f"cannot {step}: {error.strerror}") from None


@attrs.define
class _Output:
    pipe: trio.lowlevel.FdStream
    capture: Capture
    heartbeat: Callable[[], None]
    ended: bool = False

    async def follow(self) -> None:
        """Reads on past the caps, or the program would block."""
        while data := await self.pipe.receive_some(2**16 if self.capture.full else _SMALL_READ):
            self.heartbeat()
            self.capture.feed(data)
        self.ended = True

    def finish(self, *, timed_out: bool) -> None:
        if not self.ended:
            # On a busy loop, the program's own last output may still be in the pipe.
            with suppress(BlockingIOError):
                if data := os.read(self.pipe.fileno(), _LARGE_READ):
                    self.capture.feed(data)
        self.capture.close(interrupted=timed_out)


async def _send(pipe: trio.abc.SendStream, data: bytes) -> None:
    with suppress(trio.BrokenResourceError):  # a program need not read its input
        async with pipe:
            await pipe.send_all(data)
