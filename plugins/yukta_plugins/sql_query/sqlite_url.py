"""Which SQLite file a URL names, and whether it may be opened."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self
from urllib.parse import unquote

import attrs

from yukta.expressions import Piece
from yukta.plugin import BadInput
from yukta_plugins.sql_query.call import Connection

_URL = re.compile(
    r"(?:jdbc:sqlite:(?P<uri>file:(?://(?=/))?)?|sqlite:///)(?P<path>[^?\0]*)"
    r"(?:\?mode=(?P<mode>ro|rw|rwc))?",
    re.IGNORECASE,
)


@attrs.frozen
class SqliteFile:
    path: str | None
    """As written. None is a new, empty database in memory."""
    mode: str | None
    allowed_root: str | None
    needs_data: bool = attrs.field(default=False, eq=False)
    """Whether a new, empty file would be of no use to the statement at hand."""

    @classmethod
    def at(cls, pieces: Sequence[Piece], allowed_root: str | None) -> Self:
        if any(piece.origin == "message" for piece in pieces):
            raise BadInput("message data may not choose a SQLite file")
        if not (url := _URL.fullmatch("".join(piece.text for piece in pieces).strip())):
            raise BadInput(
                "the URL is not of the form jdbc:sqlite:path or sqlite:///path; its only option"
                " is ?mode=ro, rw or rwc"
            )
        path = unquote(url["path"]) if url["uri"] else url["path"]
        mode = url["mode"] and url["mode"].lower()
        return cls(None if path in ("", ":memory:") else path, mode, allowed_root)

    def locate(self) -> Path | None:
        """Asked for each message, because links can change after validation."""
        if self.path is None:
            return None
        path, root = Path(os.path.realpath(self.path)), self.allowed_root
        if root is not None and not path.is_relative_to(os.path.realpath(root)):
            raise BadInput("the SQLite file lies outside yukta.files.allowed-root")
        return path

    def connect(self, seconds: float) -> Connection:
        from yukta_plugins.sql_query.sqlite import SqliteConnection

        return SqliteConnection(self)
