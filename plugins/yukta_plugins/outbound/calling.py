"""The keys that nodes which call a service have in common."""

import math
from typing import Literal

import attrs
from attrs.validators import ge, le

from yukta.expressions import Interpolated
from yukta.plugin import BadInput, Context, Message, NodeError, Processor, Route, Site, doc

CALL_ERRORS = (NodeError, ConnectionError, TimeoutError)
"""What a failed call raises. `failureMode` must let an `AbortRun` among them pass."""


@attrs.frozen(kw_only=True)
class Calling(Processor):
    failure_mode: Literal["ERROR", "CONTINUE"] = attrs.field(
        default="ERROR", metadata=doc("A failed call fails the message, or is emitted as such")
    )
    route_by_status: bool = attrs.field(
        default=False, metadata=doc("Use the ports `success` and `failure`. It needs `CONTINUE`")
    )
    concurrency: int = attrs.field(
        default=16, validator=[ge(1), le(10_000)], metadata=doc("Calls at once within a run")
    )

    def prepare(self, site: Site) -> None:
        if self.route_by_status and self.failure_mode != "CONTINUE":
            site.refuse("routeByStatus", "needs failureMode CONTINUE")

    @property
    def ports(self) -> tuple[str, ...]:
        return ("success", "failure") if self.route_by_status else ("default",)

    def routed(self, message: Message, succeeded: bool) -> Message | Route:
        if not self.route_by_status:
            return message
        return Route("success" if succeeded else "failure", message)


def required_text(name: str, value: Interpolated, ctx: Context) -> str:
    if not (text := value.resolve_text(ctx)):
        raise BadInput(f"{name}, {value.value}, resolved to nothing")
    return text


def seconds_of(name: str, value: object) -> float:
    """A timeout that has been resolved. The error is a `ValueError`, so validators may use it."""
    try:
        if type(value) in (int, float, str) and 0 < (seconds := float(str(value))) < math.inf:
            return seconds
    except ValueError:
        pass
    raise BadInput(f"{name} must be a number of seconds above 0")
