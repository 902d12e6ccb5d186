"""The one shape of every reply, and the one place where an error gets its status."""

import logging
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, Generic, TypeVar

import msgspec
from werkzeug.exceptions import HTTPException

import yukta
from yukta_http.records import Record
from yukta_http.tracing import current_ids

Data = TypeVar("Data")

MOST_ERRORS = 1000
LONGEST_NAME = 256  # one name may recur in every error, which would multiply a body's size

_log = logging.getLogger("yukta.http")
_encode = msgspec.json.Encoder().encode
_LONGEST_MESSAGE, _SERVER_ERROR = 2000, -32000
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}} | {s: {"Retry-After": "1"} for s in (429, 503)}
_GENERIC = {404: "No route has this path", 405: "This path does not take this method"}
_UNAVAILABLE = {
    "store": "The store is unavailable; try again later",
    "code": "This server lacks the code or a node type that the workflow needs",
    "shutdown": "The server is shutting down",
    "standby": "This server stands by; send starts to the active one",
}


class Envelope(Record):
    timestamp: datetime
    status: int
    message: str


class DataEnvelope(Envelope, Generic[Data]):
    data: Data


class FieldError(Record, omit_defaults=True):
    field: str
    message: str
    workflow_id: str | None = None
    node_id: str | None = None

    @classmethod
    def of_problem(cls, problem: yukta.Problem) -> "FieldError":
        names = problem.field, problem.workflow, problem.node
        field, workflow, node = (name and name[:LONGEST_NAME] for name in names)
        return cls(field or "", problem.message[:_LONGEST_MESSAGE], workflow, node)


class ErrorEnvelope(Envelope, omit_defaults=True):
    error: str
    path: str
    errors: list[FieldError] = []


class Refusal(Exception):
    """A reply that is no success."""

    def __init__(
        self,
        status: int,
        message: str,
        errors: Iterable[FieldError] = (),
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.status, self.message = status, message[:_LONGEST_MESSAGE]
        self.errors = list(errors)[:MOST_ERRORS]
        self.headers = {**_HEADERS.get(status, {}), **(headers or {})}

    def body(self, path: str) -> bytes:
        phrase = HTTPStatus(self.status).phrase
        now = datetime.now(UTC)
        return _encode(ErrorEnvelope(now, self.status, self.message, phrase, path, self.errors))

    def rpc_body(self) -> bytes:
        """As a JSON-RPC error, since MCP clients show the message of nothing else."""
        error = {"code": _SERVER_ERROR, "message": self.message, "data": {"status": self.status}}
        return _encode({"jsonrpc": "2.0", "id": None, "error": error})


def wrapped(status: int, message: str, data: Any) -> bytes:
    now = datetime.now(UTC)
    if data is None:
        return _encode(Envelope(now, status, message))
    return _encode(DataEnvelope(now, status, message, data))


def problem_text(problem: yukta.Problem) -> str:
    """Without the text of an exception, which goes to the log."""
    if problem.cause:
        _log.error("%s", problem)
    return str(yukta.Problem(problem.message, problem.field, problem.node))


def refusal_for(error: BaseException, is_start: bool = False) -> Refusal:
    reference = f"Reference: {current_ids.get()[0]}"
    match error:
        case Refusal():
            return error
        case yukta.Invalid():
            placed = (each for each in error.problems if each.field or each.workflow)
            texts = [problem_text(each) for each in error.problems]
            return Refusal(400, texts[0], map(FieldError.of_problem, placed))
        case yukta.Vetoed():
            return Refusal(403, str(error), headers={"X-Refused-By": "supervisor"})
        case yukta.NotFound():
            return Refusal(404, error.message)
        case yukta.Conflict():
            return Refusal(409, str(error))
        case yukta.OverLimit():
            return Refusal(429, str(error))
        case yukta.Unavailable(reason="shutdown"):
            return Refusal(429 if is_start else 503, _UNAVAILABLE["shutdown"])
        case yukta.Unavailable():
            _log.warning("%s", error)
            return Refusal(503, f"{_UNAVAILABLE.get(error.reason, 'Unavailable')}. {reference}")
        case HTTPException(code=int(status)) if 400 <= status < 500:
            allowed = {name: value for name, value in error.get_headers() if name == "Allow"}
            return Refusal(status, _GENERIC.get(status, "Invalid request"), headers=allowed)
    _log.error("A request failed", exc_info=error)
    return Refusal(500, f"An unexpected error occurred. {reference}")
