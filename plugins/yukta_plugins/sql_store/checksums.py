"""A checksum on every stored blob. SQLite checks the structure of a file, but not its contents."""

import zlib

from yukta import Invalid


def stamped(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4)


def verified(blob: object, store: object) -> bytes:
    if not isinstance(blob, bytes) or zlib.crc32(data := blob[:-4]).to_bytes(4) != blob[-4:]:
        raise Invalid(f"the store {store} is damaged (a checksum does not match); use a backup")
    return data
