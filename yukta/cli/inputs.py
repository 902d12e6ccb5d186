"""JSON that a command is given: as an argument, in a file or on stdin."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from yukta.errors import Invalid
from yukta.json_files import parse_json, read_json, read_json_stream
from yukta.values import Json

__all__ = ["as_usage_error", "parse_json", "read_json_input", "read_payload"]


@contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise click.UsageError(str(error)) from None


def read_json_input(path: str) -> Json:
    """Raises `Invalid`. The file `-` is stdin."""
    if path == "-":
        return read_json_stream(sys.stdin.buffer, "stdin")
    return read_json(path)


def read_payload(text: str | None, path: str | None) -> Json:
    """From `--payload` or `--payload-file`."""
    if text is not None and path is not None:
        raise click.UsageError("give --payload or --payload-file, not both")
    with as_usage_error():
        if path is not None:
            payload = read_json_input(path)
        else:
            payload = None if text is None else parse_json(text, "--payload")
    return {} if payload is None else payload
