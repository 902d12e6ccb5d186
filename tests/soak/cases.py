"""The mix. Each case starts a run, steers it, and knows what must come of it."""

import trio

from tests.soak.following import vanish

_CHAIN = "first thread second"  # the effects of the workflow `effects`, which gives 2 * value + 112


async def pure_line(case):
    count = case.numbers.choice((1, 5, 30, 300))
    run = await case.start("pure", count=count)
    await run.gives([item * 4 for item in range(count) if item % 3])


async def json_batches(case):
    items = list(range(case.numbers.randint(1, 60)))
    kept = [{"n": item * item + 1} for item in items if item % 2 == 0]
    run = await case.start("batches", items=items)
    await run.gives([kept[start : start + 4] for start in range(0, len(kept), 4)])


async def json_counter(case):
    await (await case.start("counter")).gives([{"key": case.tag, "value": 2}])


async def json_child(case):
    [reply] = await (await case.start("caller")).results()
    assert reply["results"] == [{"key": case.tag, "value": 2}], f"the child gave {reply}"


async def effect_chain(case):
    case.expect(_CHAIN)
    await (await case.start("effects", value=3)).gives([118])


async def generator_with_cursor(case):
    case.expect("wide", items := range(case.numbers.randint(1, 40)))
    await (await case.start("cursor", count=len(items))).gives([2 * item + 1 for item in items])


async def generator_without_cursor(case):
    count = case.numbers.randint(1, 30)
    case.expect("first", items := [item for item in range(count) if item % 3])
    await (await case.start("replayed", count=count)).gives([item + 1 for item in items])


async def join(case):
    case.expect("wide second", items := range(case.numbers.randint(1, 15)))
    wanted = [item + 101 + (item if item % 3 else 0) for item in items]
    await (await case.start("joined", count=len(items))).gives(wanted, in_order=False)


async def retries(case):
    attempts = [item % 3 + 1 for item in range(case.numbers.randint(1, 6))]
    for item, times in enumerate(attempts):
        case.expect("flaky", [item], times)
    await (await case.start("retried", count=len(attempts))).gives(attempts)


async def undo(case):
    case.expect("reserve charge fragile refund release")
    run = await case.start("saga", breaks=0)
    await run.gives([], "FAILURE")
    if case.numbers.random() < 0.5:
        case.mend()
        case.expect("reserve charge fragile", times=2)
        await (await run.again("nodes/fragile/retry")).gives([11])


async def retry_of_a_node(case):
    case.expect("fragile", items := range(case.numbers.randint(1, 12)))
    case.expect("fragile", [breaks := case.numbers.choice(items)], times=2)
    run = await case.start("broken", count=len(items), breaks=breaks)
    await run.gives([2 * item for item in range(breaks)], "FAILURE")
    await case.linger()
    case.mend()
    await (await run.again("nodes/fragile/retry")).gives([2 * item for item in items])


async def children(case):
    case.expect(_CHAIN, items := range(case.numbers.randint(1, 4)))
    run = await case.start("parent", count=len(items))
    await run.gives([["SUCCESS", [2 * item + 112]] for item in items])


async def approvals(case):
    count, passed, rejected = case.numbers.randint(1, 4), [], []
    run = await case.start("approved", count=count)
    while len(waits := await run.approvals()) < count:
        await trio.sleep(0.1)
    for wait in case.numbers.sample(waits, count):
        await case.linger()
        decision = case.numbers.choice(("approve", "approve", "reject"))
        (passed if decision == "approve" else rejected).append(wait["payload"]["item"])
        answer = {"name": "boss", "decision": decision, "approvalId": wait["approvalId"]}
        await run.command(f"nodes/{wait['nodeId']}/signal", **answer)
    case.expect("first", passed)
    await run.gives([item + 1 for item in passed], node="output")
    await run.gives(rejected, node="rejected")


async def debugging(case):
    case.expect("first", items := range(12))
    node, held = case.numbers.choice(("double", "again", "first")), case.numbers.randint(0, 6)
    wanted = [4 * item + 1 for item in items]
    run = await case.start("steered", paused=True, count=len(items))
    await run.command(f"nodes/{node}/breakpoint", field="payload.item", equals=held)
    await run.settles_at([])
    await run.command("resume")
    await run.settles_at(wanted[:held])
    while not _is_held(await run.progress(), node):
        await trio.sleep(0.1)
    await run.command(f"nodes/{node}/step/enable")
    for steps in range(1, case.numbers.randint(2, 4)):
        await run.command(f"nodes/{node}/step")
        await run.settles_at(wanted[: held + steps])
    await run.command(f"nodes/{node}/resume")
    await run.gives(wanted)


def _is_held(progress, node):
    return any(task["nodeId"] == node and task["gate"]["held"] for task in _gated(progress))


def _gated(progress):
    return (task for task in progress["tasks"] if task.get("gate"))


async def pause_and_stop(case):
    run = await case.start("endless", count=10**6, pause=0.3)
    await trio.sleep(case.numbers.uniform(0, 1))
    await run.command("pause")
    before = len(await run.so_far())
    await case.linger()
    # The one call that was under way may finish.
    assert len(await run.so_far()) <= before + 1, f"{run.id} went on while it was paused"
    assert (await run.progress()).get("paused"), f"{run.id} forgot its pause"
    if case.numbers.random() < 0.7:
        await run.command("resume")
        await trio.sleep(case.numbers.uniform(0, 1))
    await run.command("stop", mode=case.numbers.choice(("DRAIN", "CANCEL", "KILL")))
    done = len(await run.results("STOPPED"))
    await run.gives(list(range(1, done + 1)), "STOPPED")
    case.expect("first", range(done))
    case.expect("first", range(done, done + 2), times=0, at_most=1)


async def restart(case):
    run = await case.start("effects")
    if case.numbers.random() < 0.5:
        case.expect(_CHAIN, times=1, at_most=2)
        await (await run.again("restart")).gives([112])
        await run.results("SUCCESS", "CANCELLED")
    else:
        case.expect("first")
        case.expect("thread second", times=2)
        await run.gives([112])
        await (await run.again("restart/in_thread")).gives([112])


async def vanishing_client(case):
    await vanish(case.client, case.numbers)


CASES = [
    *(pure_line, json_batches, json_counter, json_child, effect_chain, generator_with_cursor),
    *(generator_without_cursor, join, retries, undo, retry_of_a_node, children, approvals),
    *(debugging, pause_and_stop, restart, vanishing_client),
]
