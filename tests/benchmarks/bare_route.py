"""The least that a Quart-Trio server can do with a JSON request, on the port in `sys.argv`."""

import sys

import trio
from hypercorn.config import Config
from hypercorn.trio import serve
from quart import request
from quart_trio import QuartTrio

app = QuartTrio(__name__)


@app.post("/api/workflow/start")
async def start():
    return {"data": {"executionId": (await request.get_json())["workflowId"]}}, 202


config = Config.from_mapping(bind=f"127.0.0.1:{sys.argv[1]}", keep_alive_max_requests=10**9)
trio.run(serve, app, config)
