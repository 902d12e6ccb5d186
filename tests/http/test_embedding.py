"""`create_app` in a program of the user's own, under hypercorn's usual server."""

import contextlib
import re
import socket

import hypercorn
import hypercorn.trio
import pytest
import trio
from hypercorn.middleware.dispatcher import TrioDispatcherMiddleware
from quart_trio import QuartTrio

import yukta_http
from tests.helpers import start
from tests.http.servers import Api
from tests.http.websockets import connect
from yukta import Workflow


def by_dispatcher(own, engine):
    return TrioDispatcherMiddleware({"/ops/flows": yukta_http.create_app(engine), "": own})


def by_prefix(own, engine):
    flows = yukta_http.create_app(engine, prefix="/ops/flows")

    async def app(scope, receive, send):
        await (flows if scope.get("path", "").startswith("/ops") else own)(scope, receive, send)

    return app


def by_both(own, engine):
    flows = yukta_http.create_app(engine, prefix="flows/")
    return TrioDispatcherMiddleware({"/ops": flows, "": own})


@contextlib.asynccontextmanager
async def hosted(app):
    listener, stop = socket.create_server(("127.0.0.1", 0)), trio.Event()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    config = hypercorn.Config.from_mapping(bind=f"fd://{listener.detach()}", graceful_timeout=0)

    async def serve(task_status):
        await hypercorn.trio.serve(app, config, shutdown_trigger=stop.wait, task_status=task_status)

    async with trio.open_nursery() as nursery:
        await nursery.start(serve)
        async with Api(url) as api:
            yield api
        stop.set()


@pytest.mark.parametrize("mount", [by_dispatcher, by_prefix, by_both])
async def test_the_whole_api_lives_under_a_prefix_beside_the_users_routes(engine, mount):
    own, flow = QuartTrio(__name__), Workflow("flow")
    flow.input.then(lambda order: order["price"] * 2).output(id="total")

    @own.get("/api/price/<int:price>")
    async def total(price):
        return {"total": await (await start(engine, flow, {"price": price})).result()}

    async with hosted(mount(own, engine)) as api:
        assert (await api.get("/api/price/4")).json() == {"total": 8}
        assert (await api.get("/api/sessions")).status_code == 404

        async with connect(api, "/ops/flows/engine/ws") as listener:
            await listener.subscribe(event_types=["flow_completed"])
            body = {"sessionId": "test", "workflowId": "flow", "payload": {"price": 21}}
            id = (await api.data("POST", "/ops/flows/api/workflow/start", body))["executionId"]
            assert (await listener.next())["data"]["result"] == {"total": 42}
        events = await api.all_events(f"/ops/flows/api/sessions/test/executions/{id}/results")
        assert events[0][1]["payload"] == 42

        missing = await api.get("/ops/flows/api/sessions/none")
        assert (missing.status_code, missing.json()["path"]) == (404, missing.url.path)
        assert (await api.get("/ops/flowsapi/sessions")).status_code == 404

        page = await api.get("/ops/flows/swagger-ui.html")
        links = re.findall(r'(?:src|href)="([^"]+)"', page.text)
        files = [await api.get(page.url.join(link)) for link in links]
        assert {each.status_code for each in files} == {200}
        description = page.url.join(re.search(r'url: "([^"]+)"', files[-1].text)[1])
        [server] = (await api.get(description)).json()["servers"]
        assert (await api.get(server["url"] + "/actuator/health")).json()["status"] == "UP"


async def test_the_app_alone_needs_no_prefix_and_leaves_the_engine_open(engine):
    flow = Workflow("flow")
    flow.input.output()
    async with hosted(yukta_http.create_app(engine)) as api:
        await engine.define("test", flow)
        assert (await api.finished(await api.start({"n": 1})))["status"] == "SUCCESS"
    assert await (await start(engine, flow, 2)).result() == 2
