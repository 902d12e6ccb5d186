"""Random graphs, compared with an evaluator that knows nothing of batches, slots or tasks."""

import random

import pytest

import yukta
from tests.random_graphs import RandomGraph


# The tests of the journal run such graphs on SQLite.
@pytest.mark.parametrize("store", [":memory:"])
@pytest.mark.parametrize("seed", range(150))
async def test_a_random_graph_agrees_with_the_reference(engine, seed):
    graph = RandomGraph(random.Random(seed))
    run = await (await engine.define("test", graph.flow)).start("flow", 1)
    assert await run.wait() is yukta.Status.SUCCESS
    assert await graph.results_of(run) == graph.expected
