"""Errors that point to a line and a column of someone's file."""

import re

from yukta.errors import Invalid


def fault_after(origin: str, before: str, reason: str) -> Invalid:
    """*before* is all the text up to the fault."""
    lines = re.split(r"\r\n?|\n", before)
    return Invalid(f"{origin}, line {len(lines)}, column {len(lines[-1]) + 1}: {reason}")


def encoding_fault(origin: str, error: UnicodeDecodeError) -> Invalid:
    before = error.object[: error.start].decode(error.encoding, "replace")
    return fault_after(origin, before, "this is not UTF-8 text; save it as UTF-8")
