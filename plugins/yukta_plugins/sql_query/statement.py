"""Reading just enough of a statement to find its markers, its end and its kind."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, Self

import attrs

from yukta.plugin import BadInput, Json

Dialect = Literal["postgresql", "sqlite"]

_LETTER = r"A-Za-z_\x80-\U0010ffff"
_SHARED = rf"""(?P<quoted>'[^']*+'|"[^"]*+")|(?P<word>[{_LETTER}][{_LETTER}0-9$]*+)"""
_TOKEN = {
    "postgresql": re.compile(
        r"(?P<blank>\s++|--[^\r\n]*+)|(?P<nesting>/\*)"
        rf"|(?P<escaped>[Ee]'(?:[^'\\]|\\.|'')*+'|(?P<tag>\$(?:[{_LETTER}][{_LETTER}0-9]*+)?\$)"
        rf""".*?(?P=tag))|{_SHARED}|(?P<open>['"]|\$[{_LETTER}]*+\$)|\?\?|.""",
        re.DOTALL | re.ASCII,
    ),
    "sqlite": re.compile(
        r"(?P<blank>\s++|--[^\n]*+|/\*.*?(?:\*/|\Z))|(?P<escaped>`[^`]*+`|\[[^\]]*+\])"
        rf"""|{_SHARED}|(?P<open>['"`\[])|.""",
        re.DOTALL | re.ASCII,
    ),
}
_COMMENT_SIGN = re.compile(r"/\*|\*/")
_QUERIES = {"SELECT", "VALUES", "TABLE", "WITH", "("}
_CHANGES = {"INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE"}
_TRANSACTION_CONTROL = {"BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT", "SAVEPOINT"}


@attrs.frozen
class Statement:
    text: str
    """For the driver: without a final `;`, and with PostgreSQL's markers as `$1`."""
    markers: int
    is_on_data: bool
    """A query or a change of rows. Others, such as `VACUUM`, may refuse a transaction."""
    changes_rows: bool
    listed_markers: tuple[int, ...]
    """The places of those that are items of an `IN (...)`."""

    def check_values(self, values: Sequence[Json]) -> None:
        """A list would be compared as one piece of JSON text, and so match nothing."""
        if any(isinstance(values[place], list) for place in self.listed_markers):
            raise BadInput(
                "IN (?) takes one value, not a list; write = ANY(?) on PostgreSQL, or"
                " IN (SELECT value FROM json_each(?)) on SQLite"
            )

    @classmethod
    def read(cls, sql: str, dialect: Dialect) -> Self:
        """Raises `BadInput` unless *sql* is one statement."""
        if "\0" in sql:
            raise BadInput("the statement holds a NUL character")
        parts: list[str] = []
        signs: list[str] = []  # all but blanks and comments
        markers = end = 0
        for is_blank, token in _tokens(sql, dialect):
            if not is_blank:
                signs.append(token.upper())
                end = end if token == ";" else len(parts) + 1
            markers += token == "?"
            if dialect == "postgresql":
                token = {"?": f" ${markers} ", "??": "?"}.get(token, token)
            parts.append(token)
        while signs and signs[-1] == ";":
            signs.pop()
        _check_is_one(signs)
        is_on_data = signs[0] in _QUERIES | _CHANGES
        changes = signs[0] in _CHANGES or any(map(_begins_change, pairwise(signs)))
        text, listed = "".join(parts[:end]), tuple(_listed_markers(signs))
        return cls(text, markers, is_on_data, is_on_data and changes, listed)


def _listed_markers(signs: list[str]) -> Iterator[int]:
    place, in_list = 0, [False]  # for each open bracket
    for before, sign, after in zip(["", *signs], signs, [*signs[1:], ""], strict=False):
        if sign == "(":
            in_list.append(before == "IN" and after not in _QUERIES)
        elif sign == ")" and in_list[1:]:
            in_list.pop()
        elif sign == "?":
            if in_list[-1] and before in ("(", ",") and after in (")", ","):
                yield place
            place += 1


def _tokens(sql: str, dialect: Dialect) -> Iterator[tuple[bool, str]]:
    start = 0
    while match := _TOKEN[dialect].match(sql, start):
        if match.lastgroup == "open":
            raise BadInput(f"the quote at position {start} of the statement is never closed")
        end = _comment_end(sql, start) if match.lastgroup == "nesting" else match.end()
        yield match.lastgroup in ("blank", "nesting"), sql[start:end]
        start = end


def _comment_end(sql: str, start: int) -> int:
    depth = 0
    for sign in _COMMENT_SIGN.finditer(sql, start):
        if not (depth := depth + (1 if sign[0] == "/*" else -1)):
            return sign.end()
    raise BadInput(f"the comment at position {start} of the statement is never closed")


def _check_is_one(signs: list[str]) -> None:
    if not signs:
        raise BadInput("there is no statement")
    # The body of a trigger, rule or function has statements in it. The database checks those.
    has_body = signs[0] == "CREATE" and not {"BEGIN", "RULE"}.isdisjoint(signs)
    if ";" in signs and not has_body:
        raise BadInput("there is more than one statement")
    if signs[0] in _TRANSACTION_CONTROL:
        raise BadInput(f"{signs[0]} would have no effect: each statement commits by itself")


def _begins_change(pair: tuple[str, str]) -> bool:
    """Within a `WITH`, or as `SELECT INTO`. Not so `FOR UPDATE`, or the function `replace`."""
    before, sign = pair
    return sign == "INTO" or (before in ("(", ")") and sign in ("UPDATE", "DELETE"))
