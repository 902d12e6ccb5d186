"""Turning an engine's events into a span for each run, and one for each node that it reaches."""

import time

import attrs
from opentelemetry import trace
from opentelemetry.context import Context

from yukta import Status, events
from yukta.plugin import Observer

_ERRORS = {Status.FAILURE, Status.ERROR, Status.TIMED_OUT, Status.ABORTED}
# Any other end also comes to a node that no message has reached.
_ENDS_OF_WORK = {Status.SUCCESS, *_ERRORS}


@attrs.define
class _RunSpans:
    span: trace.Span
    ids: dict[str, str]
    recovered: bool
    nodes: dict[str, trace.Span] = attrs.field(factory=dict)

    def end(self, *, interrupted: bool = False) -> None:
        for span in (*self.nodes.values(), self.span):
            if interrupted:
                span.set_attribute("yukta.interrupted", True)
            span.end()


class SpanObserver(Observer):
    event_types = (events.WorkflowStatusChanged, events.NodeStatusChanged, events.RunOver)

    def __init__(self, provider: trace.TracerProvider | None) -> None:
        self._tracer = trace.get_tracer("yukta", tracer_provider=provider)
        self._opened = time.time_ns()
        self._runs: dict[str, _RunSpans] = {}

    def close(self) -> None:
        while self._runs:
            self._runs.popitem()[1].end(interrupted=True)

    def observe(self, event: events.Event) -> None:
        match event:
            case events.WorkflowStatusChanged():
                _note_status(self._run_of(event).span, event.status, event.error)
            case events.NodeStatusChanged():
                self._note_node(self._run_of(event), event)
            case events.RunOver(execution_id=id) if id in self._runs:
                self._runs.pop(id).end()

    def _run_of(self, event: events.RunEvent) -> _RunSpans:
        if event.execution_id not in self._runs:
            self._runs[event.execution_id] = self._begin_run(event)
        return self._runs[event.execution_id]

    def _begin_run(self, first: events.RunEvent) -> _RunSpans:
        ids = {
            "yukta.session.id": first.session_id,
            "yukta.workflow.id": first.workflow_id,
            "yukta.execution.id": first.execution_id,
        }
        name = f"run {first.workflow_id}"
        if isinstance(first, events.WorkflowStatusChanged) and not first.status.is_final:
            span = self._tracer.start_span(name, self._parent_of(first), attributes=ids)
            return _RunSpans(span, ids, recovered=False)
        # It began under an earlier engine. The current span is that of whoever stirred it now.
        span = self._tracer.start_span(name, Context(), attributes=ids, start_time=self._opened)
        span.set_attribute("yukta.recovered", True)
        return _RunSpans(span, ids, recovered=True)

    def _parent_of(self, start: events.WorkflowStatusChanged) -> Context | None:
        """None stands for the current span: a run's start is told in its starter's context."""
        id = start.payload.get("yukta.parentExecutionId") if type(start.payload) is dict else None
        parent = self._runs.get(id) if isinstance(id, str) else None
        return None if parent is None else trace.set_span_in_context(parent.span)

    def _note_node(self, run: _RunSpans, event: events.NodeStatusChanged) -> None:
        status, id = event.status, event.node_id
        if id not in run.nodes:
            if status is Status.RUNNING:
                self._begin_node(run, event, None)
            elif run.recovered and status in _ENDS_OF_WORK:
                self._begin_node(run, event, self._opened)
            else:
                return
        _note_status(run.nodes[id], status, event.metadata.get("error"))
        if retries := event.metadata.get("retries"):
            run.nodes[id].set_attribute("yukta.node.retries", retries)
        if status.is_final:
            run.nodes.pop(id).end()

    def _begin_node(self, run: _RunSpans, event: events.NodeEvent, since: int | None) -> None:
        run.nodes[event.node_id] = self._tracer.start_span(
            f"node {event.node_id}",
            trace.set_span_in_context(run.span),
            attributes=run.ids | {"yukta.node.id": event.node_id, "yukta.node.type": event.module},
            start_time=since,
        )


def _note_status(span: trace.Span, status: Status, error: str | None) -> None:
    span.set_attribute("yukta.status", status.value)
    if status in _ERRORS:
        span.set_status(trace.StatusCode.ERROR, error)
