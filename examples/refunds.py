"""An approval that outlives its process. The run waits in `refunds.db` between two commands:

python examples/refunds.py ask order-7 4000
python examples/refunds.py approve order-7
"""

import argparse
import sys
from dataclasses import dataclass
from datetime import timedelta

import yukta


@dataclass
class Refund:
    order: str
    cents: int


def pay(refund: Refund, ctx: yukta.Context) -> str:
    # A real payment would pass on ctx.idempotency_key, in case a crash repeats this call.
    return f"paid {refund.cents} cents for {refund.order}, approved by {ctx.metadata['signal.by']}"


flow = yukta.Workflow[Refund]("refund")
asked = flow.input.approval("finance", timeout=timedelta(days=7))
asked.then(pay).output("paid")
asked.port("rejected").then(lambda _: "rejected").output("rejected")
asked.port("expired").then(lambda _: "nobody answered in time").output("expired")


def main(command: str, order: str, cents: int | None = None, by: str | None = None) -> None:
    with yukta.blocking.open_engine("refunds.db") as engine:
        shop = engine.define("shop", flow)  # unfinished runs go on from here
        if cents is not None:
            shop.start(flow, Refund(order, cents), key=order)  # asking twice starts one run
            print(f"asked for a refund of {order}")
            return
        run = shop.find(flow, order)
        run.node("finance").signal("finance", command, by=by)
        print(run.result())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers(dest="command", required=True)
    ask, answer = commands.add_parser("ask"), commands.add_parser("approve", aliases=["reject"])
    ask.add_argument("order")
    ask.add_argument("cents", type=int)
    answer.add_argument("order")
    answer.add_argument("--by", default="finance")
    try:
        main(**vars(parser.parse_args()))
    except yukta.YuktaError as error:
        sys.exit(str(error))
