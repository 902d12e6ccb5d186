"""A script that finds files with the same content: `python examples/duplicates.py FOLDER`."""

import hashlib
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yukta


@dataclass
class File:
    path: str
    digest: str


def walk(folder: str) -> Iterator[str]:
    if not Path(folder).is_dir():
        raise yukta.BadInput(f"{folder!r} is not a folder")
    yield from (str(path) for path in Path(folder).rglob("*") if path.is_file())


@yukta.node(concurrency=4)  # a plain def runs in a thread, so four files are read at once
def fingerprint(path: str) -> File:
    with Path(path).open("rb") as content:
        return File(path, hashlib.file_digest(content, "sha256").hexdigest())


def twins(files: list[File]) -> list[list[str]]:
    paths = defaultdict(list)
    for file in files:
        paths[file.digest].append(file.path)
    return sorted(sorted(same) for same in paths.values() if len(same) > 1)


flow = yukta.Workflow[str]("duplicates")
flow.input.then(walk).then(fingerprint).collect().then(twins).output()

if __name__ == "__main__":
    try:
        groups = flow.run(sys.argv[1] if sys.argv[1:] else ".")
    except yukta.ExecutionFailed as failed:
        sys.exit(str(failed))
    for same in groups:
        print(*map(repr, same), sep=" = ")
    if not groups:
        print("no two files are the same")
