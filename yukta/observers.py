"""The base class of observers, which hear of events and change nothing."""

from collections.abc import Collection

from yukta.events import Event


class Observer:
    event_types: Collection[type[Event]] | None = None
    """As for `Engine.events`."""

    def observe(self, event: Event) -> None:
        """Called in the middle of a step, so it must be quick. An error is logged, and no more."""

    def close(self) -> None:
        """Called once, after the last event, however the engine closes."""
