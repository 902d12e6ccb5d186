import random

import pytest

import yukta
from tests.journal.cuts import QUICK, Cuts
from tests.random_graphs import RandomGraph


@pytest.mark.parametrize("seed", range(20))
async def test_a_journal_cut_at_any_commit_reaches_the_same_results(database, seed):
    graph = RandomGraph(random.Random(seed), sizes=(0, 1, 3, 9))
    cuts = Cuts(lambda: set(graph.calls))
    async with yukta.open_engine(database, settings=QUICK, plugins=[cuts]) as engine:
        session = await engine.define("test", graph.flow)
        first_cut = len(cuts.made)
        run = await session.start("flow", 1)
        await run.wait()
    all_calls = set(graph.calls)
    assert len(all_calls) == len(graph.calls)
    for path, called_before in cuts.made[first_cut:]:
        graph.calls.clear()
        async with yukta.open_engine(path, settings=QUICK) as engine:
            await engine.define("test", graph.flow)
            assert await graph.results_of(await engine.execution(run.id)) == graph.expected
        assert len(set(graph.calls)) == len(graph.calls)
        assert len(called_before | set(graph.calls)) == len(all_calls)
