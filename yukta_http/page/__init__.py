"""The files of the web page, as they are sent."""

import functools
import hashlib
from pathlib import Path

import attrs

_FOLDER = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


@attrs.frozen
class Files:
    by_name: dict[str, tuple[bytes, str]]
    """The content and its media type."""
    edition: str
    """A digest of them all. As a part of their addresses, it lets a browser keep them for good."""


@functools.cache
def read_files() -> Files:
    by_name = {
        path.relative_to(_FOLDER).as_posix(): (path.read_bytes(), _TYPES[path.suffix])
        for path in sorted(_FOLDER.rglob("*"))
        if path.suffix in _TYPES
    }
    return Files(by_name, hashlib.sha256(repr(by_name).encode()).hexdigest()[:12])
