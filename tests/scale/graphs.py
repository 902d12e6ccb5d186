"""Large graphs and large payloads."""

import yukta
from tests import helpers
from tests.benchmarks.workloads import async_step, chain_of, check, pure_step, step
from tests.scale.harness import got, scenario

RUNS = 5


def mappers(length):
    config = {"mode": "PROJECTION", "dropOriginal": False, "mapping": {"n": "payload.n + 1"}}
    return helpers.chain(*(helpers.node(f"s{i}", "MAPPER", **config) for i in range(length)))


async def run_often(bench, flow, payload, expected):
    with bench.timing("define"):
        session = await bench.define(flow)
    with bench.timing("run", RUNS):
        for _ in range(RUNS):
            run = await got(session.start("flow", payload))
            results = await got(run.results())
    check(results, expected)
    return session, run


@scenario(500)
async def nodes_pure(bench, size):
    session, run = await run_often(
        bench, chain_of(pure_step, size - 2), {"n": 0}, [{"n": size - 2}]
    )
    with bench.timing("progress"):
        check(len((await got(run.progress())).nodes), size)
    with bench.timing("layout"):
        session.layout("flow")


@scenario(500)
async def nodes_async(bench, size):
    _, run = await run_often(bench, chain_of(async_step, size - 2), {"n": 0}, [{"n": size - 2}])
    with bench.timing("restart"):
        await got((await got(run.restart(f"s{size // 2}"))).results())
    with bench.timing("snapshots"):
        await bench.read_all(run.snapshots())


@scenario(500)
async def nodes_plain(bench, size):
    await run_often(bench, chain_of(step, size - 2), {"n": 0}, [{"n": size - 2}])


@scenario(500)
async def nodes_mapper(bench, size):
    await run_often(bench, mappers(size - 2), {"n": 0}, [{"n": size - 2}])


@scenario(500)
async def nodes_side_by_side(bench, size):
    flow, width = yukta.Workflow("flow"), size - 3
    yukta.join(*(flow.input.then(async_step, id=f"p{i}") for i in range(width))).output()
    await run_often(bench, flow, {"n": 0}, [[{"n": 1}] * width])


@scenario(2000)
async def edges(bench, size):
    """Layers of eight joins, each of which hears all of the layer before."""
    flow, first = yukta.Workflow("flow"), yukta.node(pure=True)(lambda parts: parts[0])
    layer = [flow.input.then(async_step, id=f"p{i}") for i in range(8)]
    for depth in range((size - 16) // 72):
        layer = [yukta.join(*layer).then(first, id=f"j{depth}-{i}") for i in range(8)]
    yukta.join(*layer).output()
    session, _ = await run_often(bench, flow, {"n": 0}, [[{"n": 1}] * 8])
    with bench.timing("layout"):
        session.layout("flow")


def heavy(size):
    return {"n": 0, "rows": [{"id": id, "name": f"row {id:>28}"} for id in range(size // 54)]}


async def count_on(payload):
    return {**payload, "n": payload["n"] + 1}


@scenario(1 << 20)
async def payload_pure(bench, size):
    flow = chain_of(yukta.node(pure=True)(lambda payload: step(payload)), 10)
    await run_often(bench, flow, payload := heavy(size), [payload | {"n": 10}])


@scenario(1 << 20)
async def payload_async(bench, size):
    await run_often(bench, chain_of(count_on, 10), payload := heavy(size), [payload | {"n": 10}])


@scenario(1 << 20)
async def payload_mapper(bench, size):
    await run_often(bench, mappers(10), payload := heavy(size), [payload | {"n": 10}])


@scenario(1 << 20)
async def payload_side_by_side(bench, size):
    async def length(payload):
        return len(payload["rows"])

    flow, payload = yukta.Workflow("flow"), heavy(size)
    yukta.join(*(flow.input.then(length, id=f"p{i}") for i in range(20))).output()
    await run_often(bench, flow, payload, [[len(payload["rows"])] * 20])
