"""Values that a session keeps from one run to the next."""

from typing import Literal

import attrs
from attrs.validators import gt

from yukta.expressions import text_form
from yukta.plugin import (
    BadInput,
    Context,
    Json,
    Message,
    NodeError,
    Processor,
    SessionData,
    Site,
    doc,
)


@attrs.frozen(kw_only=True)
class KvStore(Processor):
    """Reads or changes a value that outlives the run, and emits `{"key", "value"}`.

    Each session has its own values, and they never expire. A write commits with the node's
    outcome, so a crash never counts twice.
    """

    type_name = "KV_STORE"
    placeable = False

    op: Literal["get", "put", "incr", "delete"] = attrs.field(
        metadata=doc(
            "`get` emits the value or null. `put` stores `payload.value`. `incr` adds the integer"
            " `payload.value`, or 1, and emits the sum. `delete` emits the old value or null"
        )
    )
    key: str | None = attrs.field(
        default=None, metadata=doc("Taken literally. Default: `payload.key`")
    )
    namespace: str | None = attrs.field(
        default=None,
        metadata=doc("Nodes with the same namespace share their keys. Default: the workflow's id"),
    )
    max_entries: int = attrs.field(
        default=10_000,
        validator=gt(0),
        metadata=doc("A new key fails once `KV_STORE` holds this many in the session"),
    )

    def prepare(self, site: Site) -> None:
        if self.key is not None and "${" in self.key:
            site.warn("key", "takes no placeholders; leave it out and send the key as payload.key")

    async def process(self, message: Message, ctx: Context) -> Json:
        given = message.payload if isinstance(message.payload, dict) else {}
        key = self.key if self.key is not None else _as_key(given.get("key"))
        # Other node types keep session data too, and no workflow may reach theirs.
        namespace = f"kv:{ctx.workflow_id if self.namespace is None else self.namespace}"
        data = await ctx.session_data()
        value = stored = await data.get(namespace, key)
        if self.op in ("put", "incr"):
            value = self._new_value(stored, given.get("value"))
            if stored is None and await _recount(data, +1) > self.max_entries:
                raise NodeError(f"the session already holds {self.max_entries} values (maxEntries)")
            data.put(namespace, key, value)
        elif self.op == "delete" and stored is not None:
            await _recount(data, -1)
            data.put(namespace, key, None)
        return {"key": key, "value": value}

    def _new_value(self, stored: Json, given: Json) -> Json:
        if self.op == "put":
            if given is None:
                raise BadInput("put needs payload.value, which is absent or null")
            return given
        for name, number in (("payload.value", given), ("the stored value", stored)):
            if number is not None and type(number) is not int:
                raise BadInput(f"incr needs integers, and {name} is not one")
        return (stored or 0) + (1 if given is None else given)


async def _recount(data: SessionData, change: int) -> int:
    """How many values `KV_STORE` now has in the session. Those of other types do not count."""
    count: int = (await data.get("kv-count", "") or 0) + change
    data.put("kv-count", "", count)
    return count


def _as_key(value: Json) -> str:
    if value is None:
        raise BadInput("there is no key: set `key` in the config, or send payload.key")
    if isinstance(value, dict | list):
        raise BadInput("payload.key must be text, a number or a boolean")
    return text_form(value)
