"""What the nodes that call other services share: where a call may go, and how it fails."""

from yukta.plugin import hookimpl
from yukta_plugins.outbound.calling import CALL_ERRORS, Calling, required_text, seconds_of
from yukta_plugins.outbound.egress import Destination, EgressSettings
from yukta_plugins.outbound.failures import ReplyTooLarge, failure_behind, status_failure
from yukta_plugins.outbound.texts import headers_of

__all__ = [
    "CALL_ERRORS",
    "Calling",
    "Destination",
    "EgressSettings",
    "ReplyTooLarge",
    "failure_behind",
    "headers_of",
    "required_text",
    "seconds_of",
    "status_failure",
]


@hookimpl
def yukta_settings() -> type:
    return EgressSettings
