"""What is kept about sessions and runs, and the protocol of the stores that keep it."""

from yukta.journal.memory import MemoryStore
from yukta.journal.records import (
    Chunk,
    Fault,
    Feed,
    NodeEnd,
    NodeMemory,
    NodeOutline,
    Outline,
    RunQuery,
    RunRecord,
    RunRow,
)
from yukta.journal.sharing import Deposed, Letter, Member, Sharing, SharingSettings
from yukta.journal.store import RunFile, Store

__all__ = [
    "Chunk",
    "Deposed",
    "Fault",
    "Feed",
    "Letter",
    "Member",
    "MemoryStore",
    "NodeEnd",
    "NodeMemory",
    "NodeOutline",
    "Outline",
    "RunFile",
    "RunQuery",
    "RunRecord",
    "RunRow",
    "Sharing",
    "SharingSettings",
    "Store",
]
