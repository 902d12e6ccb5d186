"""Bill a stream of orders: `yukta run examples/invoices.py`, or `python examples/invoices.py`.

Each order is priced and booked with a carrier side by side, and the two halves are joined. The
carrier's first answer for one order is an error, which a retry gets past. A line that is no order
becomes a dead letter, and the others carry on.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import trio

import yukta

CENTS_EACH = {"kettle": 3450, "mug": 799, "teapot": 2200}
LINES = ["A-1,mug,4", "A-2,kettle,1", "A-3,teapot,two", "A-4,teapot,3"]


@dataclass
class Batch:
    lines: list[str] = field(default_factory=LINES.copy)


@dataclass
class Order:
    id: str
    item: str
    count: int


@dataclass
class Sale:
    order: Order
    cents: int
    parcel: str


def read(batch: Batch) -> Iterator[str]:
    yield from batch.lines


@yukta.node(pure=True)
def parse(line: str) -> Order:
    id, item, count = line.split(",")
    if item not in CENTS_EACH:
        raise ValueError(f"we sell no {item}")
    return Order(id, item, int(count))


@yukta.node(pure=True)
def price(order: Order) -> int:
    return CENTS_EACH[order.item] * order.count


@yukta.node(attempts=3, retry_on=ConnectionError, concurrency=4)
async def book(order: Order, ctx: yukta.Context) -> str:
    await trio.sleep(0.2)  # stands for a call to the carrier
    if order.item == "kettle" and ctx.attempt == 1:
        raise ConnectionError("the carrier is busy")
    return f"P{order.id}"


def invoice(sale: Sale) -> str:
    order, total = sale.order, sale.cents / 100
    return f"{order.id}: {order.count} x {order.item}, ${total:.2f}, parcel {sale.parcel}"


def explain(failure: yukta.Failure) -> str:
    return f"not billed: {failure.input} ({failure.error})"


flow = yukta.Workflow("invoices")
orders = flow.input.then(read).then(parse)
sales = yukta.join(order=orders, cents=orders.then(price), parcel=orders.then(book))
sales.then(invoice).output("billed")
orders.errors.then(explain).output("refused")


async def main() -> None:
    async with yukta.open_engine(":memory:") as engine:
        shop = await engine.define("shop", flow)
        run = await shop.start(flow, Batch())
        for terminal in ("billed", "refused"):
            print(*await run.results(terminal), sep="\n")


if __name__ == "__main__":
    trio.run(main)
