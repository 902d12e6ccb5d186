"""The Python workflows of the scenarios that go through a server. Their session is `served`."""

import yukta


@yukta.node(pure=True)
def rows(count):
    for id in range(count):
        yield {"id": id, "n": 0}


def chatter(count, ctx):
    for number in range(count):
        ctx.log(f"line {number}")


streaming, logging, asking = map(yukta.Workflow, ("streaming", "logging", "asking"))
streaming.input.then(rows).output(id="out")
logging.input.then(chatter).output(id="out")
asking.input.approval("go").output(id="out")
