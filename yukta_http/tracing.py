"""The ids that follow a request into every log line."""

import logging
import re
import uuid
from collections.abc import Mapping
from contextvars import ContextVar

_SAFE_ID = re.compile(r"[A-Za-z0-9-]{1,64}")

current_ids: ContextVar[tuple[str, str]] = ContextVar("yukta_request_ids", default=("-", "-"))


def ids_of(headers: Mapping[str, str]) -> tuple[str, str]:
    """The request id and the correlation id. A client's own are kept if they are harmless."""
    request, correlation = headers.get("x-request-id", ""), headers.get("x-correlation-id", "")
    if not _SAFE_ID.fullmatch(request):
        request = str(uuid.uuid4())
    return request, correlation if _SAFE_ID.fullmatch(correlation) else request


class RequestIds(logging.Filter):
    """Add it to a handler, whose format may then use `%(request_id)s` and `%(correlation_id)s`."""

    def filter(self, record: logging.LogRecord) -> bool:
        record.request_id, record.correlation_id = current_ids.get()
        return True
