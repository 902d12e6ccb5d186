"""Cutting a large batch of results, so that reading one of them does not cost reading all."""

from collections.abc import Iterator

import msgspec

from yukta.values import encode

CHUNK_BYTES = 1 << 18
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


def cut_up(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The count and the JSON of each part. Only a part of one item is larger than a chunk."""
    part, size = list[msgspec.Raw](), 1
    for item in _items(data):
        if (size := size + len(item) + 1) > CHUNK_BYTES and part:
            yield len(part), encode(part)
            part, size = [], len(item) + 2
        part.append(item)
    yield len(part), encode(part)
