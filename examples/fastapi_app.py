"""Yukta inside a FastAPI app, with its own API under /yukta. It needs `yukta[http]` and wsproto.

uvicorn --app-dir examples fastapi_app:app --timeout-graceful-shutdown 5
curl -X PUT localhost:8000/orders/7 --json '{"item": "kettle", "count": 2}'
curl -X POST localhost:8000/orders/7/approve
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Literal

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, PositiveInt
from starlette.types import Receive, Scope, Send

import yukta
import yukta_http

CENTS_EACH = {"kettle": 3450, "mug": 799}


class Order(BaseModel):
    item: Literal["kettle", "mug"]
    count: PositiveInt


@yukta.node(attempts=3, timeout=10)
async def quote(order: Order) -> int:
    await asyncio.sleep(0.05)  # on the app's own loop, so its asyncio clients work here
    return CENTS_EACH[order.item] * order.count


async def ship(cents: int) -> str:
    await asyncio.sleep(0.05)
    return f"shipped for {cents} cents"


flow = yukta.Workflow[Order]("order")
asked = flow.input.then(quote).approval("manager")
asked.then(ship).output("shipped")
asked.port("rejected").then(lambda _: "rejected").output("rejected")


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
    async with yukta.aio.open_engine("orders.db", settings=yukta.Settings.load()) as engine:
        yield {"shop": await engine.define("shop", flow), "api": yukta_http.create_app(engine)}


async def yukta_api(scope: Scope, receive: Receive, send: Send) -> None:
    await scope["state"]["api"](scope, receive, send)


app = FastAPI(lifespan=lifespan)
app.mount("/yukta", yukta_api)


@app.put("/orders/{id}", status_code=202)
async def place(id: str, order: Order, request: Request) -> dict[str, str]:
    run = await request.state.shop.start(flow, order, key=id)  # a repeated PUT starts nothing
    return {"executionId": run.id}


@app.post("/orders/{id}/{decision}")
async def decide(id: str, decision: Literal["approve", "reject"], request: Request) -> str:
    run: yukta.aio.Execution = await request.state.shop.find(flow, id)
    await run.node("manager").signal("manager", decision)
    return await run.result(type=str)


STATUSES = {yukta.NotFound: 404, yukta.Conflict: 409, yukta.Invalid: 422, yukta.OverLimit: 429}


async def refuse(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, STATUSES[type(error)])


for kind in STATUSES:
    app.add_exception_handler(kind, refuse)
