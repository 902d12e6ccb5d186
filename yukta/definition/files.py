"""Reading sessions and workflows from JSON."""

import re

import attrs

from yukta.definition.records import SessionDefinition, WorkflowDefinition
from yukta.errors import BadInput, Invalid, Problem
from yukta.records import read_record
from yukta.values import Codec, Json


def read_workflow(data: Json, name: str) -> WorkflowDefinition:
    """Raises `Invalid`, with each problem under the workflow's *name* and its node's id."""
    try:
        return read_record(WorkflowDefinition, data)
    except Invalid as error:
        raise Invalid(_locate(problem, data, name) for problem in error.problems) from None


def _locate(problem: Problem, workflow: Json, name: str) -> Problem:
    problem = attrs.evolve(problem, workflow=name)
    if match := re.match(r"nodes\[(\d+)\]\.(.+)", problem.field or ""):
        node_id = workflow["nodes"][int(match[1])].get("nodeId")
        if isinstance(node_id, str) and match[2] != "nodeId":
            return attrs.evolve(problem, node=node_id, field=match[2])
    return problem


def read_session(data: Json, codec: Codec) -> tuple[SessionDefinition, list[Problem]]:
    """As much of a session as can be read, so that its sound workflows get checked too."""
    try:
        data = codec.seal(data, "session")
    except BadInput as error:
        raise Invalid(str(error)) from None
    if not isinstance(data, dict):
        raise Invalid("a session is a JSON object with a sessionId and workflows")
    problems: list[Problem] = []
    raw_workflows = data.pop("workflows", None)
    try:
        session = read_record(SessionDefinition, data)
    except Invalid as error:
        session = SessionDefinition(session_id="unreadable")
        problems += error.problems
    if not isinstance(raw_workflows, dict) or not raw_workflows:
        problems.append(Problem("must map at least one workflow id to its workflow", "workflows"))
        return session, problems
    workflows = {}
    for key, raw in raw_workflows.items():
        try:
            workflows[key] = read_workflow(raw, key)
        except Invalid as error:
            problems += error.problems
        else:
            if workflows[key].workflow_id != key:
                problems.append(Problem("must equal its key in workflows", "workflowId", None, key))
    return attrs.evolve(session, workflows=workflows), problems
