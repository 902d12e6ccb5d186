"""The workflows that both the tests and their workers load. They talk through files."""

import asyncio
import os
import signal
import time
from decimal import Decimal
from pathlib import Path

import trio

import yukta


def flow_of(function):
    """Also defines `<name>_flow`, a workflow of the function alone."""
    flow = yukta.Workflow(function.__name__)
    flow.input.then(function).output()
    globals()[f"{function.__name__}_flow"] = flow
    return function


def note(folder, line):
    with (Path(folder) / "notes").open("a") as file:
        print(line, file=file)


def wait_for(path, ctx):
    while not (Path(path).exists() or ctx.cancelled):
        time.sleep(0.005)


class Flaky(ConnectionError):
    pass


@flow_of
@yukta.node(pool="default", pure=True)
def plain(number: int):
    return [number * 2, os.getpid()]


@flow_of
@yukta.node(pool="default")
async def on_trio(number: int):
    await trio.sleep(0)
    return [number * 2, os.getpid()]


@flow_of
@yukta.node(pool="default", runtime="asyncio")
async def on_asyncio(number: int):
    await asyncio.sleep(0)
    return [number * 2, os.getpid()]


@flow_of
@yukta.node(pool="a.b *> \r\nPUB")
def oddly_placed(payload):
    return payload


@flow_of
@yukta.node(pool="default", attempts=3, backoff=0, retry_on=Flaky)
def failing(kind: str, ctx: yukta.Context):
    ctx.log(f"{ctx.attempt} {ctx.idempotency_key}", "WARN")
    if kind == "cause":
        raise RuntimeError("wrapped") from Flaky()
    raise {"flaky": Flaky, "key": KeyError, "bad": yukta.BadInput}[kind]("no luck")


@flow_of
@yukta.node(pool="default", attempts=3, backoff=0)
def refusing(number: int, ctx: yukta.Context):
    ctx.log("tried")


@flow_of
@yukta.node(pool="default")
def leaky(fails: bool, ctx: yukta.Context):
    ctx.log(secret := ctx.secret("mail.token"))
    if fails:
        raise ValueError(secret)
    return {"secret": secret, "length": len(secret)}


@flow_of
@yukta.node(pool="default")
def sized(payload):
    return "x" * payload if isinstance(payload, int) else len(payload)


@flow_of
@yukta.node(pool="default")
def gated(folder: str, ctx: yukta.Context):
    note(folder, f"began {os.getpid()} {ctx.attempt} {ctx.idempotency_key}")
    wait_for(f"{folder}/go", ctx)
    note(folder, "cancelled" if ctx.cancelled else "ended")
    return os.getpid()


@flow_of
@yukta.node(pool="default", timeout=0.05)
async def overdue(_):
    await trio.sleep_forever()


@flow_of
@yukta.node(pool="default", timeout=1)
async def prompt(payload):
    return payload


@flow_of
@yukta.node(pool="default")
def endless(folder: str):
    try:
        for number in range(10**9):
            note(folder, number)
            yield number
    finally:
        note(folder, "closed")


@flow_of
@yukta.node(pool="default")
async def counting(count: int):
    for number in range(count):
        yield number


@flow_of
@yukta.node(pool="default")
def interrupted(job: dict, ctx: yukta.Context):
    first = ctx.state.get("next", 0)
    note(job["folder"], f"began {os.getpid()} {first}")
    for number in range(first, 10):
        if number == 5:
            wait_for(f"{job['folder']}/go", ctx)
        if job["cursor"]:
            ctx.state["next"] = number + 1
        yield number


@flow_of
@yukta.node(pool="default")
def deadly(_):
    os.kill(os.getpid(), signal.SIGKILL)


@yukta.node(pool="default")
async def remember(_, ctx):
    await ctx.session_data()


@yukta.node(pool="default")
def explain(failure):
    return failure.error


remembering = yukta.Workflow("remembering")
remembering.input.then(remember).errors.then(explain).output()


@yukta.node(pool="default")
def peek(reads, ctx):
    return len(ctx.start_payload) if reads else 0


peeking = yukta.Workflow("peeking")
peeking.input.then(lambda start: start[0]).then(peek).output()


@flow_of
@yukta.node(pool="default", attempts=2, backoff=0)
def put_off(_, ctx):
    raise yukta.RetryAfter("later", 3600)


@flow_of
@yukta.node(pool="default")
async def impatient(_):
    with trio.CancelScope() as scope:
        scope.cancel()
        for number in range(1000):
            yield number
    yield "cut short"


def each(items: list):
    yield from items


def facts(number: int, ctx: yukta.Context):
    ctx.state["sum"] = ctx.state.get("sum", 0) + number
    ctx.add_to_total("seen", 1)
    if number == 2:
        return yukta.SKIP
    known = ctx.state["sum"], ctx.total("seen"), ctx.start_payload, ctx.message.history
    place = ctx.session_id, ctx.workflow_id, ctx.node_id, ctx.execution_id
    return yukta.Route("odd", [*known, *place, ctx.message_id, ctx.idempotency_key])


knowing = yukta.Workflow("knowing")
knowing.input.then(each).then(yukta.node(pool="default")(facts)).port("odd").output()


def release(done: dict):
    note(done["input"], f"undone {done['output']} {os.getpid()}")


@yukta.node(pool="default", undo=release)
def reserve(folder: str):
    return os.getpid()


undoing = yukta.Workflow("undoing")
undoing.input.then(reserve).then(lambda _: 1 / 0).output()


@yukta.node(pool="default", undo=release)
def overrun(folder: str, ctx: yukta.Context):
    note(folder, "began")
    wait_for(f"{folder}/never", ctx)
    ctx.log("too late to stop")
    return "late"


def spoil(folder: str, ctx: yukta.Context):
    wait_for(f"{folder}/notes", ctx)
    raise ValueError


overrunning = yukta.Workflow("overrunning")
overrunning.input.then(overrun).output()
overrunning.input.then(spoil).output()


@yukta.node(pool="default", concurrency=8)
def square(number: int):
    time.sleep(0.002)
    return number * number


squares = yukta.Workflow("squares")
squares.input.then(each).then(square).output()


@flow_of
@yukta.node(pool="default")
def poisonous(job: dict, ctx: yukta.Context):
    """The deadly one waits for the other, which ends only in a process that it has to itself."""
    mine = Path(job["folder"]) / f"{os.getpid()}-{job['deadly']}"
    mine.touch()
    other = mine.with_name(f"{os.getpid()}-{not job['deadly']}")
    if not (died := mine.with_name("died")).exists():
        wait_for(other, ctx)
    time.sleep(0.1)
    if job["deadly"]:
        died.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    if other.exists():
        wait_for(mine.with_name("never"), ctx)
    return "spared"


@flow_of
@yukta.node(pool="default", undo=release)
def heedless(folder: str, ctx: yukta.Context):
    note(folder, "began")
    while not Path(folder, "go").exists():
        time.sleep(0.005)
    return os.getpid()


@flow_of
@yukta.node(pool="default")
async def witness(folder: str):
    try:
        note(folder, "watching")
        await trio.sleep_forever()
    finally:
        Path(folder, "go").touch()


spoiled = yukta.Workflow("spoiled")
spoiled.input.then(heedless).output()
spoiled.input.then(spoil).output()


@flow_of
@yukta.node(pool="default", timeout=2)
def timed(folder: str, ctx: yukta.Context):
    note(folder, "began")
    wait_for(f"{folder}/go", ctx)
    return "in time"


@flow_of
@yukta.node(pool="default")
def measuring(_, ctx: yukta.Context):
    ctx.measure("hit", True)
    ctx.measure("price", Decimal("1.5"))
    ctx.add_to_total("hits", True)
    return ctx.total("hits")


@flow_of
@yukta.node(pool="default")
def interrupting(_):
    raise KeyboardInterrupt
