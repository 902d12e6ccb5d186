"""The shapes on the wire. Handlers take and return them, and the OpenAPI document shows them."""

from typing import Any, Self

import msgspec


class Record(msgspec.Struct, rename="camel"):
    @classmethod
    def of(cls, source: Any) -> Self:
        """From one of the engine's records that has the same fields."""
        return msgspec.convert(source, cls, from_attributes=True)
