"""The API's paths, with ids that cannot lead to another route."""

from urllib.parse import quote

import click


def path(*segments: str) -> str:
    for each in segments:
        # A client resolves these, so deleting the workflow `..` would delete its session.
        if each in ("", ".", ".."):
            raise click.UsageError(f"{each!r} is no id")
    return "/api/" + "/".join(quote(each, safe="", errors="surrogateescape") for each in segments)
