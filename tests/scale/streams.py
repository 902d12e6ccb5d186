"""Many messages in one run."""

import time

import yukta
from tests.benchmarks.workloads import async_step, check, pure_step, step
from tests.helpers import chain, node
from tests.scale.harness import got, scenario


@yukta.node(pure=True)
def rows(count):
    for id in range(count):
        yield {"id": id, "n": 0}


def from_rows():
    flow = yukta.Workflow("flow")
    return flow, flow.input.then(rows)


async def run_through(bench, flow, payload, count):
    session = await bench.define(flow)
    with bench.timing("run"):
        run = await got(session.start("flow", payload))
        check(await got(run.wait()), "SUCCESS")
    check((await got(run.progress())).result_count, count)
    return run


@scenario(1_000_000)
async def messages_pure(bench, size):
    flow, source = from_rows()
    source.then(pure_step).output()
    run = await run_through(bench, flow, size, size)
    with bench.timing("results"):
        check(len(await got(run.results())), size)
    with bench.timing("stream"):
        check(len(await bench.read_all(run.stream())), size)


@scenario(20_000)
async def messages_async(bench, size):
    flow, source = from_rows()
    source.then(yukta.node(concurrency=16)(async_step)).then(pure_step).output()
    run = await run_through(bench, flow, size, size)
    with bench.timing("restart"):
        check(await got((await got(run.restart("step"))).wait()), "SUCCESS")


@scenario(500)
async def messages_large(bench, size):
    """1 MiB each, made faster than they are handled."""

    def documents(count):
        for id in range(count):
            yield {"id": id, "text": "x" * (1 << 20)}

    async def quick(document):
        return document

    def slow(document):
        time.sleep(0.002)
        return document["id"]

    flow = yukta.Workflow("flow")
    flow.input.then(documents).then(quick).then(slow).output()
    await run_through(bench, flow, size, size)


@scenario(10_000)
async def messages_plain(bench, size):
    flow, source = from_rows()
    source.then(yukta.node(concurrency=16)(step)).output()
    await run_through(bench, flow, size, size)


@scenario(200_000)
async def messages_batched(bench, size):
    flow, source = from_rows()
    source.batch(100).then(yukta.node(pure=True)(len)).output()
    await run_through(bench, flow, size, size // 100)


@scenario(200_000)
async def messages_collected(bench, size):
    flow, source = from_rows()
    source.collect().then(yukta.node(pure=True)(len)).output()
    check(await got((await run_through(bench, flow, size, 1)).result()), size)


@scenario(100_000)
async def messages_joined(bench, size):
    flow, source = from_rows()
    yukta.join(source.then(pure_step, id="a"), source.then(pure_step, id="b")).output()
    await run_through(bench, flow, size, size)


@scenario(200_000)
async def messages_json(bench, size):
    split = node("split", "SPLITTER", itemsPath="payload")
    even = node("even", "FILTER", condition="payload % 2 == 0")
    shape = node("shape", "MAPPER", mode="PROJECTION", mapping={"half": "payload / 2"})
    await run_through(bench, chain(split, even, shape), list(range(size)), size // 2)


@scenario(100_000)
async def log_lines(bench, size):
    def chatter(count, ctx):
        for number in range(count):
            ctx.log(f"line {number}")

    flow = yukta.Workflow("flow")
    flow.input.then(chatter).output()
    run = await run_through(bench, flow, size, 1)
    with bench.timing("read"):
        check((await bench.read_all(run.logs()))[-1].text, f"line {size - 1}")


@scenario(5000, through=["trio"])
async def stored_values(bench, size):
    steps = node("split", "SPLITTER", itemsPath="payload"), node("put", "KV_STORE", op="put")
    await run_through(
        bench, chain(*steps), [{"key": f"k{n}", "value": n} for n in range(size)], size
    )


@scenario(5000, through=["trio"])
async def children(bench, size):
    call = node("call", "SUB_WORKFLOW", workflowId="child", concurrency=16, payload={"n": 1})
    flows = chain(node("split", "SPLITTER", itemsPath="payload"), call), chain(id="child")
    await got(
        bench.engine.load({"sessionId": "test", "workflows": {f["workflowId"]: f for f in flows}})
    )
    with bench.timing("run"):
        run = await got((await got(bench.engine.session("test"))).start("flow", [0] * size))
        check(len(await got(run.results())), size)


@scenario(5000, through=["trio"])
async def undoing(bench, size):
    undone = []

    async def release(done):
        undone.append(done["input"])

    flow, source = from_rows()
    reserved = source.then(yukta.node(undo=release, concurrency=16)(async_step))
    reserved.collect().then(lambda _: 1 / 0).output()
    with bench.timing("run"):
        check(
            await got((await got((await bench.define(flow)).start("flow", size))).wait()), "FAILURE"
        )
    check(len(undone), size)


@scenario(100_000, through=["trio"])
async def events(bench, size):
    flow, source = from_rows()
    source.then(pure_step).output()
    heard = []
    with bench.engine.observe(lambda _: heard.append(1), types=[yukta.events.WorkSucceeded]):
        await run_through(bench, flow, size, size)
    check(len(heard) >= size, True)
