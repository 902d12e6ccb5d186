"""Where small journal entries wait: one row holds all those of a commit.

Most runs end within seconds, and then their entries are never filed among the chunks, nor deleted
from there. The entries of a run that goes on are filed once the spool is full.
"""

from collections.abc import Iterable, Sequence
from itertools import count

import msgspec

from yukta.journal import Chunk, Feed
from yukta_plugins.sql_store.checksums import stamped
from yukta_plugins.sql_store.database import Row
from yukta_plugins.sql_store.writes import Entry, Writes, chunk_row

LARGEST_ENTRY = 4096  # a larger one costs more to write twice than to file at once
_FULL_BYTES = 512 << 10  # another engine reads it all to follow one run
_JOURNAL = int(Feed.JOURNAL)

# A row's data: the runs whose entries have left the spool, and new entries. It is a stored shape.
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[list[str], list[Entry]]).decode


class Spool:
    """One engine's. It counts on each of its writes to arrive in the end, and in order."""

    def __init__(self, engine_id: str) -> None:
        self._engine_id, self._numbers, self._size = engine_id, count(), 0
        self._waiting: dict[str, list[Entry]] = {}

    def take_entries(self, writes: Writes) -> None:
        """Turn the journal entries of *writes* into rows."""
        entries, waiting = writes.entries, self._waiting
        for entry in entries:
            waiting.setdefault(entry[0], []).append(entry)
        leaving = {id for id in writes.leaving_spool if id in waiting}
        writes.entries, writes.leaving_spool = [], set()
        if not (entries or leaving):
            return
        if self._size > _FULL_BYTES or waiting.keys() <= leaving:
            leaving = set(waiting)
            if self._size:
                writes.last.append(("empty spool", [(self._engine_id,)]))
            self._size = 0
        else:
            staying = (
                [entry for entry in entries if entry[0] not in leaving] if leaving else entries
            )
            data = stamped(_encode((leaving, staying)))
            writes.last.append(("put in spool", [(next(self._numbers), data, self._engine_id)]))
            self._size += len(data)
        deleted = {id for (id,) in writes.deleted}
        for id in leaving:
            if (theirs := waiting.pop(id, None)) and id not in deleted:
                trimmed = writes.trims.get((id, _JOURNAL), 0)
                writes.chunks += [chunk_row(entry) for entry in theirs if entry[2] > trimmed]
                if theirs[0][2] == theirs[0][3]:  # the first of all, so none is there to trim
                    writes.trims.pop((id, _JOURNAL), None)


def entries_in(rows: Iterable[bytes]) -> dict[str, list[Entry]]:
    """What waits in one engine's spool, by run. *rows* are its data, in order."""
    waiting: dict[str, list[Entry]] = {}
    for left, entries in map(_decode, rows):
        for id in left:
            waiting.pop(id, None)
        for entry in entries:
            waiting.setdefault(entry[0], []).append(entry)
    return waiting


def chunks_of(run_id: str, rows: Sequence[Row]) -> list[Chunk]:
    mentions = (data for (data,) in rows if run_id.encode() in data)
    entries = entries_in(mentions).get(run_id, ())
    return [Chunk(end - size, size, node, at, data) for _, _, end, size, node, at, data in entries]
