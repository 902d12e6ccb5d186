"""One output stream of a program: logged line by line, and kept up to its caps."""

import codecs
import io
from collections.abc import Callable

# No payload is larger, so even without a cap there is no use in keeping more.
_MOST_BYTES = 64 * 2**20
_LINE_ENDINGS = (b"\n", b"\r\n", b"\r")


class Capture:
    """Masking finds a secret only in a whole line, so part of a line is never logged.

    It is kept only with *keep_cut_line*, which is for programs that were given no secret.
    """

    def __init__(
        self, log: Callable[[str], None], max_lines: int, max_bytes: int, *, keep_cut_line: bool
    ) -> None:
        self._log, self._keep_cut_line = log, keep_cut_line
        self._lines_left = max_lines or _MOST_BYTES
        self._bytes_left = min(max_bytes or _MOST_BYTES, _MOST_BYTES)
        utf8 = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
        self._blocks: list[str] = []  # each of one or more whole lines
        self._open_line = io.StringIO()
        self._overflow = b""  # the first bytes past the cap: enough to tell a mere line ending
        self.truncated = False

    @property
    def full(self) -> bool:
        return not (self._lines_left and self._bytes_left)

    @property
    def text(self) -> str:
        return "\n".join(self._blocks)

    def feed(self, data: bytes) -> None:
        if not self._lines_left:
            self.truncated = True
            return
        kept = data[: self._bytes_left]
        self._bytes_left -= len(kept)
        self._overflow = (self._overflow + data[len(kept) : len(kept) + 3])[:3]
        self._take(self._decoder.decode(kept))

    def close(self, *, interrupted: bool) -> None:
        """*interrupted* says that the program may have been stopped in the middle of a line."""
        cut = bool(self._overflow) and not self._overflow.startswith(_LINE_ENDINGS)
        self.truncated |= bool(self._overflow) and self._overflow not in _LINE_ENDINGS
        if not cut:  # or else the bytes held back are the start of a character
            self._take(self._decoder.decode(b"", final=True))
        if not (line := self._open_line.getvalue()):
            return
        if not (cut or interrupted):
            self._take("\n")
        elif self._keep_cut_line:
            self._blocks.append(line)
        else:
            self.truncated = True

    def _take(self, text: str) -> None:
        *lines, rest = text.split("\n", self._lines_left)
        if lines:
            lines[0], self._open_line = self._open_line.getvalue() + lines[0], io.StringIO()
            self._lines_left -= len(lines)
            self._blocks.append("\n".join(lines))
            for line in lines:
                self._log(line)
        if self._lines_left:
            self._open_line.write(rest)
        elif rest:
            self.truncated = True
