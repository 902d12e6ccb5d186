"""What the nodes that call other services share: where a call may go, and how it fails."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta_plugins.outbound.calling import CALL_ERRORS, Calling, required_text, seconds_of
    from yukta_plugins.outbound.egress import Destination, EgressSettings
    from yukta_plugins.outbound.failures import ReplyTooLarge, failure_behind, status_failure
    from yukta_plugins.outbound.texts import headers_of
else:
    __getattr__ = lazy_exports(
        __name__,
        CALL_ERRORS="calling",
        Calling="calling",
        required_text="calling",
        seconds_of="calling",
        Destination="egress",
        EgressSettings="egress",
        ReplyTooLarge="failures",
        failure_behind="failures",
        status_failure="failures",
        headers_of="texts",
    )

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
def yukta_settings() -> Lazy:
    return Lazy(f"{__name__}.egress:EgressSettings", "yukta.egress")
