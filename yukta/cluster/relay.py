"""Events of the runs of other engines, for the listeners here that ask for all."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import msgspec

from yukta import events
from yukta.control.event_feed import Observation, Topic
from yukta.values import Json

if TYPE_CHECKING:
    from yukta.cluster.membership import Cluster
    from yukta.runtime.runtime import Runtime

_ABOUT_RUNS = (events.RunEvent, events.ControlOutcome)


class _Audience:
    """What one other engine listens to."""

    def __init__(self, runtime: "Runtime", cluster: "Cluster", engine_id: str) -> None:
        self._runtime, self._cluster, self._engine_id = runtime, cluster, engine_id
        self._observations: list[Observation] = []
        self._batch: list[tuple[str, Any]] = []

    def listen(self, wishes: list[Json]) -> None:
        for observation in self._observations:
            observation.close()
        self._observations = [
            Observation(
                self._runtime.events,
                [getattr(events, name) for name in names],
                tuple(topic) if isinstance(topic, list) else topic,
                self._hear,
            )
            for topic, names in wishes
        ]

    def _hear(self, event: events.Event) -> None:
        if not self._batch:
            self._runtime.scheduler.soon(self._send)
        if not self._batch or self._batch[-1][1] is not event:  # its topics may overlap
            self._batch.append((type(event).__name__, event))

    def _send(self) -> None:
        batch, self._batch = self._batch, []
        if self._observations:
            self._cluster.mail.tell(self._engine_id, "events", batch)


class Relay:
    def __init__(self, runtime: "Runtime", cluster: "Cluster") -> None:
        self._runtime, self._cluster = runtime, cluster
        self._audiences: dict[str, _Audience] = {}
        self._is_due = False
        cluster.mail.errands |= {"listen": self._listen, "events": self._publish}
        runtime.events.on_wishes = self._wishes_changed

    def _wishes_changed(self) -> None:
        if self._cluster.others and not self._is_due:
            self._is_due = True
            self._runtime.scheduler.soon(self._tell_all)

    def _tell_all(self) -> None:
        self._is_due = False
        self._tell(self._cluster.others)

    def _tell(self, engine_ids: Collection[str]) -> None:
        by_topic: dict[Topic, set[str]] = {}
        for listener in self._runtime.events.far_reaching:
            names = (kind.__name__ for kind in listener.kinds if issubclass(kind, _ABOUT_RUNS))
            by_topic.setdefault(listener.topic, set()).update(names)
        wishes = [(topic, names) for topic, names in by_topic.items() if names]
        for id in engine_ids:
            self._cluster.mail.tell(id, "listen", self._cluster.sharing.engine_id, wishes)

    def roll_changed(self, newcomers: Collection[str]) -> None:
        for id in self._audiences.keys() - self._cluster.others.keys():
            self._audiences.pop(id).listen([])
        if self._runtime.events.far_reaching:
            self._tell(newcomers)

    def _listen(self, engine_id: str, wishes: list[Json]) -> None:
        audience = _Audience(self._runtime, self._cluster, engine_id)
        self._audiences.setdefault(engine_id, audience).listen(wishes)

    def _publish(self, batch: list[Json]) -> None:
        for name, fields in batch:
            event = msgspec.convert(fields, getattr(events, name))
            topics: list[Topic] = [event.execution_id]
            topics += [(event.session_id,)] if isinstance(event, events.RunEvent) else []
            self._runtime.events.publish(event, *topics, from_afar=True)
