"""What can be placed, and placed nodes where there is no worker but the engine itself."""

import subprocess
import sys

import pytest

import yukta
from tests.helpers import chain, node, problems, workflow
from yukta.plugin import Placement

PLACED = {"placement": {"pool": "gpu"}}


@pytest.fixture
async def alone():
    async with yukta.open_engine(":memory:", plugins=[Placement()]) as engine:
        yield engine


def between(type, **config):
    return chain(node("x", type, **config, engine=PLACED))


STORED = {"op": "get", "key": "k"}
REFUSED = {
    "KV_STORE": between("KV_STORE", **STORED),
    "WAIT_FOR_SIGNAL": between("WAIT_FOR_SIGNAL", signal="go"),
    "SUB_WORKFLOW": between("SUB_WORKFLOW", workflowId="other"),
    "AGGREGATE": between("AGGREGATE", size=2),
    "inside a loop": between("LOOP_PREDICATE", targetPluginId="KV_STORE", targetConfig=STORED),
    "a trigger": workflow([node("x", "API_TRIGGER", engine=PLACED), node("o", "RESULT_TERMINAL")]),
    "a terminal": workflow([node("i", "API_TRIGGER"), node("x", "RESULT_TERMINAL", engine=PLACED)]),
}


@pytest.mark.parametrize("name", REFUSED)
async def test_what_needs_the_engine_is_refused(alone, name):
    [problem] = await problems(alone, REFUSED[name])
    assert "node 'x'" in problem and "cannot run on a worker" in problem


async def test_without_workers_a_placed_node_is_refused(engine):
    [problem] = await problems(engine, between("DELAY", delayMs=1))
    assert "set yukta.workers.control-plane" in problem


def test_a_harness_runs_placed_nodes_itself():
    @yukta.node(pool="gpu", attempts=2)
    def patient(count, ctx):
        if ctx.attempt == 1:
            raise yukta.RetryAfter("later", 3600)
        yield from range(count)

    flow = yukta.Workflow("flow")
    flow.input.then(patient).collect().output()
    with yukta.testing.open_harness() as harness:
        assert harness.run(flow, 600) == list(range(600))


def test_who_places_nothing_imports_nothing_for_it():
    program = (
        "import sys, yukta; flow = yukta.Workflow('f'); flow.input.output(); flow.run(1);"
        "assert not {'nats', 'yukta.placement.stand_in'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
