"""The statuses of runs and nodes, and the ways to stop a run."""

import enum


class Status(enum.StrEnum):
    PENDING = "PENDING"
    QUEUED = "QUEUED"
    RUNNING = "RUNNING"
    SUCCESS = "SUCCESS"
    FAILURE = "FAILURE"
    ERROR = "ERROR"
    STOPPED = "STOPPED"
    CANCELLED = "CANCELLED"
    TIMED_OUT = "TIMED_OUT"
    SKIPPED = "SKIPPED"
    UPSTREAM_FAILED = "UPSTREAM_FAILED"
    ABORTED = "ABORTED"

    @property
    def is_final(self) -> bool:
        return self not in ("PENDING", "QUEUED", "RUNNING")


FAILED = frozenset({Status.FAILURE, Status.ERROR, Status.TIMED_OUT, Status.UPSTREAM_FAILED})


class StopMode(enum.StrEnum):
    DRAIN = "DRAIN"
    CANCEL = "CANCEL"
    KILL = "KILL"
