"""Pure nodes in a row run as one, unless someone listens. Nobody must be able to tell."""

import contextlib
import random

import pytest

import yukta
from tests.helpers import chain, node, start


def random_line(choices, mended):
    def stage(kind, factor):
        def function(payload):
            number = payload["n"]
            if kind == "fail" and number % 37 == factor and not mended:
                raise ValueError(number)
            if kind == "skip" and number % factor == 0:
                return yukta.SKIP
            output = {"n": number + factor}
            return yukta.Route("default", output) if kind == "route" else output

        return yukta.node(pure=True)(function)

    @yukta.node(pure=True)
    def numbers(count):
        yield from ({"n": number} for number in range(count))

    flow = yukta.Workflow("flow")
    last = flow.input.then(numbers)
    kinds = choices.choices(["map", "skip", "route"], k=choices.randint(2, 20))
    kinds[choices.randrange(len(kinds))] = "fail"
    for place, kind in enumerate(kinds):
        last = last.then(stage(kind, choices.randint(2, 9)), id=f"{kind}{place}")
    last.output()
    return flow


async def story_of(engine, seed, listening):
    mended = []
    flow = random_line(random.Random(seed), mended)
    session = await engine.define(f"s{listening}", flow)
    listener = engine.observe(lambda _: None) if listening else contextlib.nullcontext()
    with listener:
        run = await session.start("flow", 100)
        status, nodes = await run.wait(), (await run.progress()).nodes
        story = [status, {id: (each.status, each.received) for id, each in nodes.items()}]
        story.append(await run.results(partial=True))
        if status == "FAILURE":
            mended.append(True)
            retried = await run.node(next(id for id in nodes if id.startswith("fail"))).retry()
            story.append(await retried.results())
    return story


@pytest.mark.parametrize("store", [":memory:"])
@pytest.mark.parametrize("seed", range(25))
async def test_counts_results_and_retries_are_those_of_single_nodes(engine, seed):
    alone, heard = await story_of(engine, seed, False), await story_of(engine, seed, True)
    # How far the source had come at a failure depends on time.
    for story in (alone, heard):
        if story[0] == "FAILURE":
            story[1] = {id: status for id, (status, _) in story[1].items() if "fail" in id}
    assert alone == heard


async def test_a_mapper_that_fails_midway_lets_the_messages_before_through(engine):
    def mapper(id, expression):
        return node(id, "MAPPER", mode="PROJECTION", mapping={"n": expression})

    steps = [mapper("a", "payload - 2"), mapper("b", "6 / payload.n"), mapper("c", "payload.n")]
    run = await start(
        engine, chain(node("each", "SPLITTER", itemsPath="payload"), *steps), [0, 1, 2, 3]
    )
    assert await run.wait() == "FAILURE"
    assert await run.results(partial=True) == [{"n": -3}, {"n": -6}]
    nodes = (await run.progress()).nodes
    assert [(nodes[id].status, nodes[id].received) for id in "abc"] == [
        ("SUCCESS", 4),
        ("FAILURE", 4),
        ("UPSTREAM_FAILED", 2),
    ]


class Unusual(BaseException):
    """Like asyncio's `CancelledError` and pytest's `fail`, it is no `Exception`."""


def raises_plainly(value):
    raise Unusual


def raises_with_context(value, ctx):
    raise Unusual


@pytest.mark.parametrize("options", [{}, {"attempts": 2, "backoff": 0.001}])
@pytest.mark.parametrize("function", [raises_plainly, raises_with_context])
async def test_an_unusual_error_fails_the_node_and_spares_the_engine(engine, function, options):
    async def first(value):
        return value

    flow = yukta.Workflow("flow")
    flow.input.then(first).then(yukta.node(pure=True, **options)(function), id="odd").output()
    with pytest.raises(yukta.ExecutionFailed, match="'odd': Unusual"):
        await (await start(engine, flow)).result()
