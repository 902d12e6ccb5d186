"""Large inputs through the doors of `yukta serve`, and through `python` without one."""

import functools

from tests.benchmarks.workloads import check
from tests.helpers import chain, node, workflow
from tests.http.servers import described
from tests.scale.doors import DOORS
from tests.scale.graphs import heavy, mappers
from tests.scale.harness import scenario

EVERY_DOOR = "python", "rest", "sse", "socket", "cli", "mcp"
LOOKS = 3


async def often(bench, name, call):
    with bench.timing(name, LOOKS):
        for _ in range(LOOKS):
            outcome = await call()
    return outcome


async def save_and_run(bench, flow, payload, expected):
    door = bench.door
    with bench.timing("save"):
        await door.save(described(flow))
    id, results = await often(bench, "run", lambda: door.run("test", "flow", payload))
    check(results, expected)
    return id


async def show_graph(bench, flow, id):
    with bench.timing("status"):
        check((await bench.door.statuses("test", id))[-1], "SUCCESS")
    with bench.timing("read"):
        check(len((await bench.door.workflow("test", "flow"))["edges"]), len(flow["edges"]))


@scenario(500, through=EVERY_DOOR)
async def served_nodes(bench, size):
    flow = mappers(size - 2)
    await show_graph(bench, flow, await save_and_run(bench, flow, {"n": 0}, [{"n": size - 2}]))


@scenario(2000, through=EVERY_DOOR)
async def served_edges(bench, size):
    """Layers of eight joins, each of which hears all of the layer before."""
    nodes, edges = [node("in", "API_TRIGGER")], []
    first = {"mode": "PROJECTION", "mapping": {"n": "0"}}
    for depth in range(size // 72):
        layer = [f"m{depth}-{i}" for i in range(8)]
        nodes += [node(id, "MAPPER", **first) for id in layer]
        nodes += [node(f"j{depth}-{i}", "JOIN") for i in range(8)]
        edges += [f"{f'j{depth - 1}-{i}' if depth else 'in'}>{layer[i]}" for i in range(8)]
        edges += [f"{id}>j{depth}-{i}" for id in layer for i in range(8)]
    edges += [f"j{depth}-{i}>out" for i in range(8)]
    flow = workflow([*nodes, node("out", "RESULT_TERMINAL")], " ".join(edges))
    expected = [{id: {"n": 0} for id in layer}] * 8
    await show_graph(bench, flow, await save_and_run(bench, flow, {}, expected))


@scenario(1_000_000, through=EVERY_DOOR)  # with the request around it, just within the limit
async def served_payload(bench, size):
    payload = heavy(size * 9 // 10)
    await save_and_run(bench, mappers(10), payload, [payload | {"n": 10}])


async def stream(bench, size):
    with bench.timing("run and read"):
        check(len((await bench.door.run("served", "streaming", size))[1]), size)


@scenario(1_000_000, through=["python", "rest", "sse", "cli", "mcp"])
async def served_messages(bench, size):
    await stream(bench, size)


@scenario(30_000, through=["socket"])  # a reader that is 128 MiB behind is cut off
async def served_events(bench, size):
    await stream(bench, size)


@scenario(100, through=["python", "rest", "sse", "cli", "mcp"])
async def served_large_results(bench, size):
    with bench.timing("run and read"):
        check(len((await bench.door.run("served", "bulky", size))[1]), size)


@scenario(100_000, through=["python", "sse", "cli", "mcp"])
async def served_log(bench, size):
    id, _ = await bench.door.run("served", "logging", size)
    with bench.timing("read"):
        check((await bench.door.log("served", id))[-1].split()[-1], str(size - 1))


@scenario(10_000, through=["python", "rest", "cli", "mcp"])
async def served_parked(bench, size):
    door = bench.door
    with bench.timing("start"):
        await bench.for_each(range(size), lambda id: door.start("served", "asking", {"n": id}))
    with bench.timing("list"):
        approvals = await door.approvals("served")
    check(len(approvals), size)
    await often(bench, "answer one", lambda: door.answer(approvals.pop()))


@scenario(100_000, through=["rest"], settings={"yukta.execution-log.retained-runs": 200_000})
async def served_history(bench, size):
    """One server for three doors, since making the history takes most of the time."""
    door = bench.door
    call = node("call", "SUB_WORKFLOW", workflowId="child", concurrency=16, payload={})
    split = node("split", "SPLITTER", itemsPath="payload")
    await door.save(described(chain(split, call), chain(id="child")))
    await door.run("test", "flow", [0] * size)
    for name in ("rest", "cli", "mcp"):
        history = functools.partial(DOORS[name](door.port).history, "test")
        check(len(await history()), 100)
        await often(bench, f"{name} page", history)
        check(await often(bench, f"{name} failed", functools.partial(history, "FAILURE")), [])
