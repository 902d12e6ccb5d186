"""Nodes that park a message: for a while, for a person, or for another workflow."""

import json
import re
from typing import Any, Literal

import attrs
from attrs.validators import and_, ge, gt, le, max_len, min_len, optional

from yukta.expressions import Interpolated
from yukta.plugin import (
    SKIP,
    Answer,
    AwaitSignal,
    BadInput,
    Context,
    Json,
    Message,
    Node,
    NodeError,
    Processor,
    Route,
    RunWorkflow,
    Site,
    Sleep,
    Traits,
    doc,
)

_TIMEOUT: Any = optional(gt(0))
_OUTCOME_PORTS = {"FAILED": "failure", "ESCALATE": "escalate", "RETRY": "retry"}  # gravest first


@attrs.frozen(kw_only=True)
class Delay(Processor):
    """Passes messages on unchanged, one at a time, each after a delay."""

    type_name = "DELAY"

    delay_ms: float = attrs.field(validator=gt(0), metadata=doc("The delay for each message"))

    def traits(self) -> Traits:
        return Traits(quick=True)

    def process(self, message: Message, ctx: Context) -> Any:
        return message if ctx.wake else Sleep(self.delay_ms / 1000)


class Rejected(BadInput):
    """Someone said no. Asking again would not respect that, so it is not retried."""


@attrs.frozen(kw_only=True)
class WaitForSignal(Processor):
    """Holds each message until someone answers.

    A released message gains the metadata `signal.name`, `signal.decision`, `signal.data` and, if
    the answer names someone, `signal.by`.
    """

    type_name = "WAIT_FOR_SIGNAL"
    placeable = False

    signal: str = attrs.field(validator=and_(min_len(1), max_len(128)), metadata=doc("Its name"))
    timeout_seconds: float | None = attrs.field(
        default=3600,
        validator=_TIMEOUT,
        metadata=doc("For each message; null is no limit"),
    )
    on_timeout: Literal["FAIL", "CONTINUE", "ROUTE"] = attrs.field(
        default="FAIL",
        metadata=doc("`CONTINUE` passes it with the decision `timeout`; `ROUTE` uses `expired`"),
    )
    on_reject: Literal["FAIL", "CONTINUE", "ROUTE"] = attrs.field(
        default="FAIL", metadata=doc("`CONTINUE` drops it; `ROUTE` uses the port `rejected`")
    )
    decisions: tuple[str, ...] | None = attrs.field(
        default=None, metadata=doc("Words besides `approve` that pass the message")
    )
    max_open: int = attrs.field(
        default=1,
        validator=[ge(1), le(10_000)],
        metadata=doc("Waits open at once. Messages leave in the order of the answers"),
    )

    def prepare(self, site: Site) -> Node | None:
        if self.decisions is not None:
            return None
        configs = json.dumps([node.config for node in site.downstream()])
        if not re.search(r"signal\.decision", configs):
            return attrs.evolve(self, decisions=())
        site.warn(
            "decisions",
            "a later node reads signal.decision, so any word, even a misspelt one, passes;"
            " list the words that you expect",
        )
        return None

    def traits(self) -> Traits:
        routed = {"rejected": self.on_reject, "expired": self.on_timeout}
        return Traits(
            ports=("default", *(port for port, rule in routed.items() if rule == "ROUTE")),
            quick=True,
            concurrency=self.max_open,
            ordered=False,
            idle_timeout=None,
            signals={self.signal: self.decisions},
        )

    def process(self, message: Message, ctx: Context) -> Any:
        if ctx.wake is None:
            return AwaitSignal(self.signal, self.timeout_seconds)
        answer = ctx.wake.answer or Answer("timeout")
        metadata = {key: value for key, value in message.metadata.items() if key != "signal.by"}
        metadata["signal.name"], metadata["signal.decision"] = self.signal, answer.decision
        metadata["signal.data"] = "" if answer.data is None else answer.data
        if answer.by is not None:
            metadata["signal.by"] = answer.by
        released = message.replace(metadata=metadata)
        if ctx.wake.timed_out:
            if self.on_timeout == "FAIL":
                raise TimeoutError(f"no answer to {self.signal!r} in {self.timeout_seconds:g} s")
            return Route("expired", released) if self.on_timeout == "ROUTE" else released
        if answer.decision != "reject":
            return released
        if self.on_reject == "FAIL":
            raise Rejected(
                f"{self.signal!r} was rejected" + (f" by {answer.by}" if answer.by else "")
            )
        return Route("rejected", released) if self.on_reject == "ROUTE" else SKIP


@attrs.frozen(kw_only=True)
class SubWorkflow(Processor):
    """Runs another workflow of the session for each message, at most five levels deep.

    Emits `{"executionId", "results", "status"}`, plus `outcome` and `reason` if there are any.
    """

    type_name = "SUB_WORKFLOW"
    placeable = False

    workflow_id: str = attrs.field(validator=min_len(1), metadata=doc("Looked up when it runs"))
    payload: dict[str, Interpolated] | None = attrs.field(
        default=None, metadata=doc("The child's start payload. Default: the message's payload")
    )
    timeout_seconds: float | None = attrs.field(
        default=300, validator=_TIMEOUT, metadata=doc("For the child; null is no limit")
    )
    route_by_outcome: bool = attrs.field(
        default=False, metadata=doc("Use the ports `success`, `failure`, `retry` and `escalate`")
    )
    concurrency: int = attrs.field(
        default=1, validator=[ge(1), le(16)], metadata=doc("Children at once")
    )

    def traits(self) -> Traits:
        ports = ("success", *_OUTCOME_PORTS.values()) if self.route_by_outcome else ("default",)
        return Traits(
            ports=ports,
            concurrency=self.concurrency,
            idle_timeout=None,
            workflows=[self.workflow_id],
        )

    async def process(self, message: Message, ctx: Context) -> Any:
        if ctx.wake is None:
            return RunWorkflow(self.workflow_id, self._payload(message, ctx), self.timeout_seconds)
        if (child := ctx.wake.child) is None:
            raise TimeoutError(f"{self.workflow_id!r} took over {self.timeout_seconds:g} s")
        result: dict[str, Json] = {"executionId": child.execution_id, "results": []}
        result["status"] = child.status if child.status in ("SUCCESS", "TIMED_OUT") else "FAILURE"
        if child.status != "SUCCESS":
            reason = child.error or f"it ended {child.status}"
            if not self.route_by_outcome:
                error = NodeError(f"{self.workflow_id!r} ({child.execution_id}) failed: {reason}")
                if child.traceback:
                    error.add_note(child.traceback)
                raise error
            return Route("failure", result | {"reason": reason})
        result["results"] = await ctx.child_results(child.execution_id)
        gravity = [*_OUTCOME_PORTS, "SUCCESS"]
        reports = [report for report in child.reports if report.get("outcome") in gravity]
        report = min(reports, key=lambda report: gravity.index(report["outcome"]), default={})
        result |= {key: report[key] for key in ("outcome", "reason") if key in report}
        if self.route_by_outcome:
            return Route(_OUTCOME_PORTS.get(report.get("outcome", ""), "success"), result)
        return result

    def _payload(self, message: Message, ctx: Context) -> Json:
        if self.payload is None:
            return message.payload
        values = {key: value.resolve(ctx) for key, value in self.payload.items()}
        return {key: value for key, value in values.items() if value is not None}
