"""Stream a CSV file into SQLite: `python examples/csv_import.py examples/stock.csv stock.db`.

Reading is held back while writing lags. A bad row becomes a dead letter, and the others carry on.
"""

import argparse
import codecs
import csv
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import astuple, dataclass
from pathlib import Path

import yukta

COLUMNS = ("sku", "name", "quantity")


@dataclass
class Row:
    number: int
    header: list[str]
    cells: list[str]


@dataclass
class Item:
    sku: str
    name: str
    quantity: int


def encoding_of(path: Path) -> str:
    """Spreadsheets save UTF-8 or UTF-16 or, in western Windows, code page 1252."""
    with path.open("rb") as file:
        if file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        try:
            for line in file:
                line.decode("utf-8")
        except UnicodeDecodeError:
            return "cp1252"
    return "utf-8-sig"


def read(path: Path) -> Iterator[Row]:
    with path.open(encoding=encoding_of(path), newline="") as file:
        delimiter = max(",;\t", key=file.readline().count)
        file.seek(0)
        rows = csv.reader(file, delimiter=delimiter, strict=True)
        header = [name.strip().lower() for name in next(rows, [])]
        if missing := [name for name in COLUMNS if name not in header]:
            raise yukta.BadInput(f"the first row lacks the columns {', '.join(missing)}")
        yield from (Row(n, header, cells) for n, cells in enumerate(rows, 2) if any(cells))


@yukta.node(pure=True)
def parse(row: Row) -> Item:
    if len(row.cells) != len(row.header):
        raise ValueError(f"it has {len(row.cells)} cells, not {len(row.header)}")
    sku, name, quantity = (row.cells[row.header.index(column)].strip() for column in COLUMNS)
    if not sku:
        raise ValueError("it has no sku")
    if not (quantity.isdecimal() and len(quantity) < 10):
        raise ValueError(f"{quantity!r} is no quantity")
    return Item(sku, name, int(quantity))


@yukta.node(pure=True)
def explain(failure: yukta.Failure) -> str:
    return f"row {failure.input['number']}: {failure.error}"


def importer(database: Path) -> yukta.Workflow[Path]:
    @yukta.node(attempts=3, retry_on=sqlite3.OperationalError)
    def save(items: list[Item]) -> int:
        with closing(sqlite3.connect(database)) as connection, connection:
            connection.execute("CREATE TABLE IF NOT EXISTS stock (sku PRIMARY KEY, name, quantity)")
            connection.executemany("REPLACE INTO stock VALUES (?, ?, ?)", map(astuple, items))
        return len(items)

    flow = yukta.Workflow[Path]("import")
    items = flow.input.then(read).then(parse)
    items.batch(500).then(save).output("saved")
    items.errors.then(explain).output("refused")
    return flow


def main(source: Path, database: Path) -> None:
    with yukta.blocking.open_engine(":memory:") as engine:
        run = engine.define("stock", importer(database)).start("import", source)
        for letter in run.stream("refused"):
            print(letter)
        print(sum(run.results("saved")), "rows saved")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("database", type=Path)
    try:
        main(**vars(parser.parse_args()))
    except yukta.ExecutionFailed as failed:
        sys.exit(str(failed))
