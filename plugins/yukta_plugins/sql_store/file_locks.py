"""Locks on files, which the system frees when their process dies."""

import contextlib
import fcntl
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO

# A forked child would otherwise keep a lock after this process has died.
_locks: "weakref.WeakSet[IO[bytes]]" = weakref.WeakSet()
os.register_at_fork(after_in_child=lambda: [lock.close() for lock in list(_locks)])


@contextlib.contextmanager
def held(path: Path) -> Iterator[None]:
    path.touch(mode=0o600)
    with path.open("ab") as lock:
        _locks.add(lock)
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def is_free(path: Path) -> bool:
    try:
        with path.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True
