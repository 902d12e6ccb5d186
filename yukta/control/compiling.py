"""Workflows as users give them, in Python or in JSON, made into plans or refused."""

import logging
import os
from collections.abc import Mapping, Sequence

import trio

from yukta.control.library import Library
from yukta.definition.builder import Workflow
from yukta.definition.files import read_session
from yukta.definition.records import SessionDefinition
from yukta.errors import Invalid, Problem
from yukta.json_files import read_json
from yukta.runtime.plan import Plan
from yukta.runtime.runtime import Runtime
from yukta.values import Json

SessionSource = str | os.PathLike[str] | Mapping[str, Json]

_log = logging.getLogger("yukta")


def compile_python(
    library: Library, session_id: str, workflows: Sequence[Workflow]
) -> tuple[dict[str, Plan], list[Problem]]:
    plans, problems, seen = {}, [], set()
    for workflow in workflows:
        if workflow.id in seen:
            problems.append(Problem("is given twice", workflow=workflow.id))
        seen.add(workflow.id)
        try:
            plan, found = library.compile(session_id, workflow.definition(), workflow.functions)
        except Invalid as error:
            plan, found = None, list(error.problems)
        problems += found
        if plan is not None:
            plans[workflow.id] = plan
    return plans, problems


async def compile_json(
    runtime: Runtime, source: SessionSource
) -> tuple[SessionDefinition, dict[str, Plan], list[Problem]]:
    data: Json = source
    if isinstance(source, str | os.PathLike):
        data = await trio.to_thread.run_sync(read_json, source)
    (definition, problems), plans = read_session(data, runtime.codec), {}
    for id, workflow in definition.workflows.items():
        await trio.lowlevel.checkpoint()  # a large session takes seconds
        plan, found = runtime.library.compile(definition.session_id, workflow)
        problems += found
        if plan is not None:
            plans[id] = plan
    return definition, plans, problems


def refuse_or_warn(problems: list[Problem]) -> None:
    if faults := [problem for problem in problems if not problem.warning]:
        raise Invalid(faults)
    for warning in problems:
        _log.warning("%s", warning)
