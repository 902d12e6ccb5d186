"""Keys of the Java Yukta that are checked and have no effect, so that its files load unchanged."""

import logging
from datetime import timedelta
from typing import Any, Literal

import attrs

from yukta.settings import Settings, setting

_INTERNALS: dict[str, Any] = {
    "control.bus.batch.size": int,
    "control.bus.batch.timeout.ms": int,
    "control.bus.buffer.size": int,
    "workflow.cache.ttl.ms": int,
    "yukta.logs.store.backend": Literal["memory"],
    "yukta.restart.spill-dir": str,
    "yukta.script.max-statements": int,
    "yukta.start.idempotency-max-keys": int,
    "yukta.tracker.cleanup-ttl": timedelta,
    "yukta.tracker.max-sessions": int,
}
# These choose the store when they say `postgres`; see store_location.py.
_WHEN_MEMORY = ("yukta.kv.store-type", "yukta.session-memory.store-type")


def _group(name: str, kinds: dict[str, Any], doc: str) -> type:
    fields = {
        f"key_{place}": attrs.field(default=None, type=kind, repr=False, metadata=setting(key, doc))
        for place, (key, kind) in enumerate(kinds.items())
    }
    return attrs.make_class(name, fields, frozen=True, kw_only=True)


def _refuse(_: object, __: object, value: dict[str, str]) -> None:
    if value:
        raise ValueError("workers connect by NATS, not RSocket; see yukta.workers.control-plane")


@attrs.frozen(kw_only=True)
class _Refused:
    rsocket: dict[str, str] = attrs.field(
        factory=dict,
        validator=_refuse,
        metadata=setting("spring.rsocket.server.*", "Refused"),
    )


IDLE_GROUPS = (
    _group("Internals", _INTERNALS, "No effect: it tunes the Java Yukta's internals"),
    _Refused,
)


def name_idle_keys(settings: Settings, store_keys: dict[str, Any]) -> None:
    keys = [key for group in IDLE_GROUPS for key in settings.found(group)]
    keys += (key for key in _WHEN_MEMORY if str(store_keys.get(key)).lower() == "memory")
    if keys:
        logging.getLogger("yukta").warning("These settings have no effect: %s", ", ".join(keys))
