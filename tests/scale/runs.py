"""Many runs, sessions and schedules."""

import trio

import yukta
from tests.benchmarks.workloads import async_step, check, pure_step
from tests.helpers import chain, node, session
from tests.scale.harness import got, scenario

LOOKS = 10


def asking():
    flow = yukta.Workflow("flow")
    flow.input.approval("go").then(async_step).output()
    return flow


@scenario(10_000)
async def parked(bench, size):
    test = await bench.define(asking())
    with bench.timing("start"):
        await bench.for_each(range(size - 1), lambda id: test.start("flow", {"n": id}))
        await got((await got(test.start("flow", {"n": 0}))).next_approval())
    with bench.timing("list"):
        approvals = await got(test.approvals())
    check(len(approvals), size)
    with bench.timing("one run's", LOOKS):
        for approval in approvals[-LOOKS:]:
            check(await got(test.approvals(approval.execution_id)), [approval])
    with bench.timing("running page", LOOKS):
        for _ in range(LOOKS):
            check(len(await got(test.history(status="RUNNING"))), 100)

    async def finish(approval):
        await got(approval.answer("approve"))
        await got((await got(bench.engine.execution(approval.execution_id))).result())

    with bench.timing("answer"):
        await bench.for_each(approvals, finish)


@scenario(10_000, through=["trio"])
async def parked_followed(bench, size):
    """Each caller waits for its own run's approval, as a request handler would."""
    test, runs = await bench.define(asking()), []

    async def start(id):
        runs.append(run := await test.start("flow", {"n": id}))
        await run.next_approval()

    with bench.timing("start"):
        await bench.for_each(range(size), start)
    with bench.timing("stop all"):
        check(len(await test.stop_all("flow", "CANCEL")), size)


@scenario(10_000, through=["trio"], settings={"yukta.execution.queue-capacity": 10_000})
async def queued(bench, size):
    test = await bench.define(asking())
    await bench.engine.set_limits(max_concurrent=1)
    with bench.timing("start"):
        await bench.for_each(range(size), lambda id: test.start("flow", {"n": id}, priority=id % 7))
    with bench.timing("let go"):
        await bench.engine.set_limits(max_concurrent=0)
        while await bench.engine.count_approvals() < size:
            await trio.sleep(0.05)
    await test.stop_all("flow", "CANCEL")


@scenario(100_000, through=["trio"])
async def history(bench, size):
    flow, rare = yukta.Workflow("flow"), yukta.Workflow("rare")
    flow.input.then(pure_step).output()
    rare.input.then(pure_step).output()
    test = await bench.engine.define("test", flow, rare)
    failed = await test.start("rare", "no object")
    with bench.timing("start with a key"):
        await bench.for_each(range(size), lambda id: test.start("flow", {"n": id}, key=f"k{id}"))
    looks = {
        "page": lambda: test.history(),
        "failed": lambda: bench.engine.executions(status="FAILURE"),
        "failed in session": lambda: test.history(status="FAILURE"),
        "rare workflow": lambda: test.history("rare"),
        "part of an id": lambda: bench.engine.executions(text=failed.id[-12:]),
        "key": lambda: test.find("flow", f"k{size - 1}"),
    }
    for name, look in looks.items():
        with bench.timing(name, LOOKS):
            for _ in range(LOOKS):
                await look()


@scenario(1000, through=["trio"])
async def sessions(bench, size):
    flow = chain(node("shape", "MAPPER", mode="PROJECTION", mapping={"n": "payload.n"}))
    with bench.timing("load"):
        for number in range(size):
            await bench.engine.load(session(flow, id=f"s{number}"))
    with bench.timing("page"):
        await bench.engine.sessions()
    with bench.timing("delete"):
        for number in range(size):
            await (await bench.engine.session(f"s{number}")).delete()


@scenario(500, through=["trio"])
async def workflows(bench, size):
    with bench.timing("define one by one"):
        for number in range(size):
            flow = yukta.Workflow(f"w{number}")
            flow.input.then(pure_step).output()
            test = await bench.engine.define("test", flow)
    with bench.timing("schedule each"):
        for number in range(size):
            await test.schedule(f"w{number}", cron="0 0 1 1 *")
    with bench.timing("list schedules"):
        check(len(await test.schedules()), size)
