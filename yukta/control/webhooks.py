"""Calls from outside that start runs: finding the trigger that owns a path, and asking it."""

import contextlib
import functools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from yukta.errors import Invalid, NotFound, Problem, Unavailable
from yukta.nodes import HookCall, Trigger
from yukta.runtime.plan import Plan
from yukta.values import Json

if TYPE_CHECKING:
    from yukta.control.library import Library
    from yukta.runtime.runtime import Runtime


def runnable_plans(library: "Library", session_id: str, ids: Iterable[str]) -> Iterable[Plan]:
    for id in ids:
        with contextlib.suppress(Unavailable):
            yield library.plan_of(session_id, id)


def refuse_shared_paths(plans: Iterable[Plan]) -> None:
    owners: dict[str, str] = {}
    for plan in plans:
        for path, node in plan.hooks:
            workflow_id = plan.outline.workflow_id
            if path in owners:
                taken = f"the workflow {owners[path]!r} already has the path {path!r}"
                raise Invalid([Problem(taken, "path", node.id, workflow_id)])
            owners[path] = workflow_id


def accept_call(
    runtime: "Runtime", session_id: str, path: str, headers: Mapping[str, str], body: bytes
) -> tuple[str, Json, str | None]:
    """The workflow to start, its payload, and its idempotency key."""
    library = runtime.library
    workflows = library.sessions[session_id].workflows if session_id in library.sessions else ()
    for plan in runnable_plans(library, session_id, workflows):
        for its_path, node in plan.hooks:
            if its_path == path and isinstance(node.behaviour, Trigger):
                secret = functools.partial(runtime.secrets.find, session_id=session_id)
                lowered = {name.lower(): value for name, value in headers.items()}
                payload, key = node.behaviour.accept(HookCall(lowered, body, secret))
                return plan.outline.workflow_id, {} if payload is None else payload, key
    # The same for an unknown session, because the caller has shown no key.
    raise NotFound("No webhook has this path")
