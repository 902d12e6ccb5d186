"""Outgoing requests, 16 at a time, to a server in another process that answers at once."""

import contextlib
import subprocess
import sys
import time

import trio

import yukta
from tests.helpers import chain, node, session

CALLS, AT_ONCE = 3000, 16

SERVER = r"""
import asyncio

REPLY = b'HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 8\r\n\r\n{"n": 1}'

class Answering(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.transport.write(REPLY * data.count(b"\r\n\r\n"))

async def main():
    server = await asyncio.get_running_loop().create_server(Answering, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()

asyncio.run(main())
"""


@contextlib.contextmanager
def server():
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


async def per_second(call_many):
    await call_many(100)
    began = time.perf_counter()
    if await call_many(CALLS) != [{"n": 1}] * CALLS:
        raise RuntimeError("wrong output")
    return CALLS / (time.perf_counter() - began), "calls/s"


async def bare():
    import httpx2

    async def call_many(count):
        ids, bodies = iter(range(count)), []

        async def call():
            for id in ids:
                bodies.append((await client.get(f"{url}/items/{id}")).json())

        async with trio.open_nursery() as nursery:
            for _ in range(AT_ONCE):
                nursery.start_soon(call)
        return bodies

    with server() as url:
        async with httpx2.AsyncClient(trust_env=False) as client:
            return await per_second(call_many)


async def by_the_node():
    async def call_many(count):
        run = await bench.start("flow", {"ids": list(range(count))})
        return [reply["body"] for reply in await run.results()]

    with server() as url:
        split = node("split", "SPLITTER", itemsPath="payload.ids")
        call = node("call", "HTTP_REQUEST", url=url + "/items/${payload}", concurrency=AT_ONCE)
        async with yukta.open_engine(":memory:") as engine:
            bench = await engine.load(session(chain(split, call)))
            return await per_second(call_many)


WORKLOADS = {"calls by bare httpx2": bare, "calls by HTTP_REQUEST": by_the_node}
