"""The Python workflows of the scenarios that go through a server. Their session is `served`."""

import yukta


@yukta.node(pure=True)
def rows(count):
    for id in range(count):
        yield {"id": id, "n": 0}


def blocks(count):
    for _ in range(count):
        yield "x" * (1 << 20)


def chatter(count, ctx):
    for number in range(count):
        ctx.log(f"line {number}")


streaming, bulky, logging, asking = map(yukta.Workflow, ("streaming", "bulky", "logging", "asking"))
bulky.input.then(blocks).output(id="out")
streaming.input.then(rows).output(id="out")
logging.input.then(chatter).output(id="out")
asking.input.approval("go").output(id="out")
