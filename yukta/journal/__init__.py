"""What is kept about sessions and runs, and the protocol of the stores that keep it."""

from yukta.journal.memory import MemoryStore
from yukta.journal.records import Chunk, Fault, Feed, NodeEnd, NodeOutline, Outline, RunRecord
from yukta.journal.store import RunFile, Store

__all__ = [
    "Chunk",
    "Fault",
    "Feed",
    "MemoryStore",
    "NodeEnd",
    "NodeOutline",
    "Outline",
    "RunFile",
    "RunRecord",
    "Store",
]
