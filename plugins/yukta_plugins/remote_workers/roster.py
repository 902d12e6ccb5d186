"""The workers that an engine knows of, from their heartbeats."""

from datetime import UTC, datetime, timedelta

import attrs

from yukta import Worker
from yukta.plugin import PlacementHost
from yukta_plugins.remote_workers.wire import Presence


@attrs.frozen
class _Listed:
    presence: Presence
    seen_at: datetime
    expires: float


class Roster:
    """It goes by process: a worker that was killed and started again is there twice at first."""

    def __init__(self, host: PlacementHost) -> None:
        self._host = host
        self._listed: dict[str, _Listed] = {}

    def hear(self, presence: Presence, now: float) -> None:
        if presence.gone:
            return self._change(presence, None, "stopped")
        listed = _Listed(presence, datetime.now(UTC), now + presence.lease)
        return self._change(presence, listed, "draining")

    def renew(self, now: float) -> None:
        for instance, listed in self._listed.items():
            self._listed[instance] = attrs.evolve(listed, expires=now + listed.presence.lease)

    def expire(self, now: float) -> None:
        for listed in [each for each in self._listed.values() if each.expires < now]:
            self._change(listed.presence, None, "lease lost")

    def _change(self, presence: Presence, listed: _Listed | None, reason: str) -> None:
        before = self._types_of(presence.id)
        if listed is None:
            self._listed.pop(presence.instance, None)
        else:
            self._listed[presence.instance] = listed
        for type in sorted(before ^ self._types_of(presence.id)):
            self._host.health_changed(presence.id, type, reason if type in before else None)

    def _taking_work(self) -> list[Presence]:
        return [each.presence for each in self._listed.values() if not each.presence.draining]

    def _types_of(self, id: str) -> set[str]:
        return {type for each in self._taking_work() if each.id == id for type in each.types}

    def free_slots(self, queue: str) -> int | None:
        """None if no worker draws from *queue*."""
        able = [each for each in self._taking_work() if queue in each.queues]
        return sum(each.capacity - each.used_slots for each in able) if able else None

    def workers(self) -> list[Worker]:
        oldest_first = sorted(self._listed.values(), key=lambda each: each.presence.registered_at)
        by_id = {each.presence.id: each for each in oldest_first}
        return [_row(by_id[id]) for id in sorted(by_id)]


def _row(listed: _Listed) -> Worker:
    presence = listed.presence
    return Worker(
        id=presence.id,
        pools=presence.pools,
        types=presence.types,
        capacity=presence.capacity,
        used_slots=presence.used_slots,
        draining=presence.draining,
        registered_at=datetime.fromtimestamp(presence.registered_at, UTC),
        last_seen=listed.seen_at,
        lease_until=listed.seen_at + timedelta(seconds=presence.lease),
    )
