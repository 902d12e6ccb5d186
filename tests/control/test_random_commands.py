"""Random commands to random live graphs, under random limits."""

import contextlib
import random

import pytest
import trio

import yukta
from tests.journal.cuts import QUICK
from tests.random_graphs import RandomGraph
from yukta import events

RANK = {"PENDING": 0, "QUEUED": 1, "RUNNING": 2}


class Operator:
    def __init__(self, dice, graph, harm=0.03):
        self.dice, self.graph, self.harm = dice, graph, harm
        self.nodes = [node["nodeId"] for node in graph.flow.to_json()["nodes"]]
        self.ids, self.spoilt = [], set()  # a spoilt run was told to lose or change messages

    async def act(self, engine):
        dice, session = self.dice, await engine.session("test")
        if not self.ids or dice.random() < 0.08:
            run = await session.start(
                "flow", 1, paused=dice.random() < 0.7, priority=dice.randint(0, 2)
            )
            return self.ids.append(run.id)
        run = await engine.execution(dice.choice(self.ids))
        node, on = run.node(dice.choice(self.nodes)), dice.random() < 0.6
        harmless = [
            *(run.pause, run.resume, run.resume, node.pause, node.resume, node.step, node.step),
            node.clear_breakpoint,
            lambda: node.step_mode(on),
            lambda: node.breakpoint("payload", dice.randint(1, 6)),
            lambda: run.set_priority(dice.randint(0, 2)),
            lambda: engine.set_limits(max_concurrent=dice.randint(0, 3)),
        ]
        harmful = [
            lambda: node.skip(on),
            lambda: node.stop(immediate=on),
            lambda: run.stop(dice.choice(list(yukta.StopMode))),
            lambda: run.restart(node.id if on else None),
        ]
        is_harmful = dice.random() < self.harm
        with contextlib.suppress(yukta.Conflict, yukta.Invalid):
            made = await dice.choice(harmful if is_harmful else harmless)()
            self.spoilt |= {run.id} if is_harmful else set()
            if isinstance(made, yukta.Execution):
                self.ids.append(made.id)
                self.spoilt.add(made.id)
        return None

    async def act_for_a_while(self, engine):
        for _ in range(60):
            await self.act(engine)
            for _ in range(self.dice.choice([0, 0, 1, 5])):
                await trio.sleep(0)

    async def finish(self, engine):
        runs = [await engine.execution(id) for id in self.ids]
        for run in runs:
            with contextlib.suppress(yukta.Conflict):
                for node in map(run.node, self.nodes):
                    await node.clear_breakpoint()
                    await node.resume()
                await run.resume()
        with trio.fail_after(20):
            for run in runs:
                await run.wait()
                if run.id not in self.spoilt:
                    assert await self.graph.results_of(run) == self.graph.expected
        await engine.set_limits(max_concurrent=1)
        limits = await engine.limits()
        assert (limits.running, limits.queued) == (0, 0)
        last = await (await engine.session("test")).start("flow", 1)
        assert (await last.progress()).status != "QUEUED"  # no slot has leaked
        await last.wait()


@pytest.mark.parametrize("store", [":memory:"])
@pytest.mark.parametrize("seed", range(80))
async def test_commands_lose_nothing_double_nothing_and_never_deadlock(engine, seed):
    dice = random.Random(seed)
    graph = RandomGraph(dice, sizes=(0, 1, 3, 3, 20))
    operator, ranks = Operator(dice, graph, harm=0.03 if seed < 60 else 0.25), {}
    await engine.define("test", graph.flow)
    with engine.events(types=[events.NodeStatusChanged, events.WorkflowStatusChanged]) as feed:
        await operator.act_for_a_while(engine)
        await operator.finish(engine)
    async for event in feed:
        subject = event.execution_id, getattr(event, "node_id", None)
        assert RANK.get(event.status, 3) > ranks.get(subject, -1)
        assert event.status != "ERROR"
        ranks[subject] = RANK.get(event.status, 3)
    assert set(ranks.values()) == {3}
    assert len(set(graph.calls)) == len(graph.calls)


@pytest.mark.parametrize("seed", range(10))
async def test_the_same_holds_across_restarts_of_the_engine(database, seed):
    dice = random.Random(seed)
    graph = RandomGraph(dice, sizes=(0, 1, 3, 9))
    operator = Operator(dice, graph)
    for phase in (operator.act_for_a_while, operator.act_for_a_while, operator.finish):
        async with yukta.open_engine(database, settings=QUICK) as engine:
            await engine.define("test", graph.flow)
            await phase(engine)
