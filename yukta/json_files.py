"""Reading JSON that people wrote, with errors that say where it is wrong."""

import json
import os
from pathlib import Path
from typing import BinaryIO

from yukta.errors import Invalid
from yukta.text_faults import encoding_fault, fault_after
from yukta.values import MAX_BYTES, MAX_DEPTH, Json


def parse_json(text: str | bytes, origin: str) -> Json:
    """Raises `Invalid`, naming *origin* and the line and column."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise Invalid(f"{origin}: nested more than {MAX_DEPTH} levels deep") from None
    except json.JSONDecodeError as error:
        raise fault_after(origin, error.doc[: error.pos], error.msg) from None
    except UnicodeDecodeError as error:
        raise encoding_fault(origin, error) from None
    except ValueError as error:
        raise Invalid(f"{origin}: {error}") from None


def _without_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    # The usual rule, that the last one wins, would lose a pasted workflow or case in silence.
    unique: dict[str, Json] = {}
    for key, value in pairs:
        if key in unique:
            raise ValueError(f"the key {key!r} appears twice in one object")
        unique[key] = value
    return unique


def read_json(path: str | os.PathLike[str]) -> Json:
    try:
        with Path(path).open("rb") as file:
            return read_json_stream(file, str(path))
    except OSError as error:
        raise Invalid(f"cannot read {path}: {error.strerror}") from None


def read_json_stream(stream: BinaryIO, origin: str) -> Json:
    if len(data := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise Invalid(f"{origin} is larger than the limit of {MAX_BYTES >> 20} MiB")
    return parse_json(data, origin)
