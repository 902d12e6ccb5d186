"""Printing what a server says: as JSON for scripts, or in columns for people."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click
from rich.cells import cell_len

from yukta import cli
from yukta_http.client.flags import wants_json

if TYPE_CHECKING:
    from yukta_http.client.api import Reply

_WIDEST_VALUE = 60  # in a table, of all but plain text


def show_json(data: object) -> None:
    click.echo(cli.json_text(data))


def show_list(items: list[Any], *columns: str) -> None:
    """Without *columns*, the items are ids."""
    if wants_json():
        show_json(items)
    elif not items:
        click.echo("There are none.", err=True)
    else:
        _echo(_table(items, columns) if columns else map(_cell, items))


def show_record(record: dict[str, Any], **tables: Sequence[str]) -> None:
    """Each keyword is a field that holds records, with the columns for their table."""
    if wants_json():
        return show_json(record)
    plain = {key: value for key, value in record.items() if key not in tables}
    lines = _aligned(
        [[_title(key), _cell(value)] for key, value in plain.items() if value is not None]
    )
    for key, columns in tables.items():
        if record.get(key):
            lines += ["", *_table(record[key], columns)]
    return _echo(lines)


def show_done(reply: "Reply", message: str | None = None) -> None:
    """That a command was carried out, with the ids or figures that it gave."""
    if wants_json():
        return show_json(reply.data)
    facts = ", ".join(_cell(each) for each in (reply.data or {}).values())
    return _echo([cli.one_line(message or reply.message) + (facts and f": {facts}")])


def _echo(lines: Iterable[str]) -> None:
    click.echo("\n".join(lines))


def _table(records: list[dict[str, Any]], columns: Sequence[str]) -> list[str]:
    rows = [[_cell(record.get(key), _WIDEST_VALUE) for key in columns] for record in records]
    return _aligned([[_title(key).upper() for key in columns], *rows])


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    padded = (
        (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        for row in rows
    )
    return ["  ".join(row).rstrip() for row in padded]


def _title(key: str) -> str:
    return cli.one_line(re.sub(r"(?=[A-Z])", " ", key).capitalize())


def _cell(value: object, widest: int | None = None) -> str:
    if value in (None, [], {}):
        return "-"
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = ", ".join(value)
    if isinstance(value, str):
        return cli.one_line(value).replace("\t", "\\t")
    return shortened(cli.json_text(value), widest)


def shortened(text: str, widest: int | None = _WIDEST_VALUE) -> str:
    return text if widest is None or len(text) <= widest else f"{text[: widest - 3]}..."
