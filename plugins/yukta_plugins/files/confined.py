"""Files that cannot lie outside a folder, even if links change while they are opened."""

import errno
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import attrs

from yukta.plugin import BadInput, NodeError

_CHUNK = 2**20


def real(path: str | Path) -> Path:
    # Before Python 3.13, Path.resolve raises RuntimeError on a loop of links.
    return Path(os.path.realpath(path))


@attrs.frozen
class ConfinedFile:
    """A regular file, or the place for one, below `base`."""

    base: Path
    path: Path

    @classmethod
    def locate(cls, base: Path, name: str) -> "ConfinedFile":
        """*base* holds no links. Raises `BadInput` unless *name* stays inside it."""
        if "\0" in name or name.rpartition("/")[2] in ("", ".", ".."):
            raise BadInput("the path does not name a file")
        written = base / name
        if not (folder := real(written.parent)).is_relative_to(base):
            raise BadInput("the path leaves baseDir")
        return cls(base, folder / written.name)

    def read(self, max_bytes: int) -> bytearray:
        with self._folder(create=False) as folder, self._open(folder, os.O_RDONLY) as file:
            data, size = bytearray(), os.fstat(file).st_size
            # The size is only a forecast: the file may grow.
            while size <= max_bytes and (chunk := os.read(file, _CHUNK)):
                data += chunk
                size = max(size, len(data))
        if size > max_bytes:
            raise NodeError(f"the file is larger than {max_bytes} bytes (maxBytes)")
        return data

    def append(self, data: bytes) -> None:
        """One write in append mode, so that concurrent writers cannot interleave."""
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
        with self._folder(create=True) as folder, self._open(folder, flags) as file:
            _write_durably(file, data)

    def overwrite(self, data: bytes) -> None:
        """Readers see the old content or the new, and a failure leaves the old."""
        with self._folder(create=True) as folder:
            old, draft = self._status(folder), f".yukta-{uuid.uuid4().hex}.tmp"
            # A rename would pass over the old file's write protection.
            if old and not os.access(self.path.name, os.W_OK, dir_fd=folder):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
            flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666
            try:
                with _closing(os.open(draft, flags, mode, dir_fd=folder)) as file:
                    if old:
                        with suppress(PermissionError):
                            os.fchown(file, old.st_uid, old.st_gid)
                        os.fchmod(file, old.st_mode & 0o777)
                    _write_durably(file, data)
                os.replace(draft, self.path.name, src_dir_fd=folder, dst_dir_fd=folder)
            except BaseException:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=folder)
                raise
            os.fsync(folder)

    @contextmanager
    def _folder(self, *, create: bool) -> Iterator[int]:
        """The file's folder, reached from the base one step at a time and through no link."""
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        if create:
            self.base.mkdir(parents=True, exist_ok=True)
        folder = os.open(self.base, flags)
        try:
            for name in self.path.parent.relative_to(self.base).parts:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                parent, folder = folder, os.open(name, flags, dir_fd=folder)
                os.close(parent)
            yield folder
        finally:
            os.close(folder)

    def _status(self, folder: int) -> os.stat_result | None:
        try:
            return _regular(os.stat(self.path.name, dir_fd=folder, follow_symlinks=False))
        except FileNotFoundError:
            return None

    @contextmanager
    def _open(self, folder: int, flags: int) -> Iterator[int]:
        # Look first, as merely opening a device can have effects; then again, in case of a swap.
        self._status(folder)
        flags |= os.O_NOFOLLOW | os.O_NONBLOCK
        with _closing(os.open(self.path.name, flags, 0o666, dir_fd=folder)) as file:
            _regular(os.fstat(file))
            yield file


def _regular(status: os.stat_result) -> os.stat_result:
    if stat.S_ISLNK(status.st_mode):
        raise BadInput("the path names a symbolic link")
    if not stat.S_ISREG(status.st_mode):
        raise BadInput("the path names something other than a regular file")
    return status


@contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _write_durably(file: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(file, rest) :]
    # Once the outcome is committed the write is never repeated, so it must be on disk by then.
    os.fsync(file)
