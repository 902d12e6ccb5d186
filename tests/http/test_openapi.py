"""The OpenAPI document: that it is sound, that its page needs no other host, and that it is true.

`YUKTA_TEST_EXAMPLES=300 pytest -s tests/http/test_openapi.py` makes a longer search.
"""

import collections
import os
import re

import hypothesis
import pytest
import schemathesis
import trio
from hypothesis import strategies
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.helpers import chain, node
from tests.http.samples import COPY, WAITING, Pump, approve, server, start_waiting
from tests.http.servers import described

EXAMPLES = int(os.environ.get("YUKTA_TEST_EXAMPLES", "3"))
SCHEDULE = {"workflowId": "flow", "every": 3600}
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]


async def test_the_document_is_valid_and_has_every_route():
    async with server(settings={"spring.profiles.active": "dev"}) as api:
        document = (await api.get("/v3/api-docs")).json()
        routes = (await api.get("/actuator/mappings")).json()["mappings"]
    schemathesis.openapi.from_dict(document).validate()
    operations = {
        (method.upper(), path): operation
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }
    assert operations.keys() == {(route["method"], route["path"]) for route in routes}
    assert len({each["operationId"] for each in operations.values()}) == len(operations)
    assert sum(each["deprecated"] for each in operations.values()) == 15
    for (_, path), operation in operations.items():
        declared = [each["name"] for each in operation["parameters"] if each["in"] == "path"]
        assert declared == re.findall(r"\{(\w+)\}", path)
    referred = set(re.findall(r"#/components/schemas/([^']+)", str(document)))
    assert referred == document["components"]["schemas"].keys()


async def test_swagger_ui_is_served_whole(api):
    page = await api.get("/swagger-ui.html")
    assert page.headers["Content-Type"].startswith("text/html")
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    kinds = {"css": "text/css", "js": "text/javascript", "png": "image/png"}
    addresses = re.findall(r'(?:src|href)="([^"]+)"', page.text)
    assert len(addresses) == 4 and not any("//" in address for address in addresses)
    files = [await api.get(f"/{address}") for address in addresses]
    for address, file in zip(addresses, files, strict=True):
        assert file.status_code == 200
        assert file.headers["Content-Type"].startswith(kinds[address.rpartition(".")[2]])
    assert "SwaggerUIBundle" in files[-2].text and '"v3/api-docs"' in files[-1].text
    for name in ("index.html", "..%2F__init__.py"):
        assert (await api.get(f"/swagger-ui/{name}")).status_code == 404


class Scene:
    """Real things for generated requests to name, since a random id finds only a 404."""

    def __init__(self, api):
        self._api = api

    async def set_up(self, path):
        api = self._api
        await api.delete("/api/sessions/test?force=true")
        await api.data(
            "POST", "/api/scheduler/limits?maxConcurrent=0&maxPerWorkflow=0&maxPerSession=0"
        )
        is_bus = path.startswith("/api/control/")
        await api.save(chain(node("wait", "PUMP")) if is_bus else WAITING)
        id = await (api.start() if is_bus else start_waiting(api, {"n": 1}))
        if "/schedules" in path:
            await api.data("PUT", "/api/sessions/test/schedules/one", SCHEDULE)
        if path.endswith("/retry"):
            await api.data(
                "POST", f"/api/executions/{id}/nodes/wait/signal?name=go&decision=reject"
            )
        if path.endswith(ends := ("/stream", "/logs", "/entries", "/results")):
            await approve(api, id)
        if path.endswith((*ends, "/retry")):
            await api.finished(id)
        if path.endswith("/step"):
            await api.data("POST", f"/api/executions/{id}/nodes/wait/step/enable")
        [version] = await api.data("GET", "/api/sessions/test/workflows/flow/versions")
        name = "yukta.executions.running" if "metrics" in path else "start.js"
        self.parts = {
            "sessionId": "test",
            "workflowId": "flow",
            "executionId": id,
            "nodeId": "wait",
        }
        self.parts |= {"scheduleId": "one", "type": "MAPPER", "name": name, "path": "none"}
        if "{approvalId}" in path:
            self.parts["approvalId"] = (await api.until("/api/approvals", len))[0]["approvalId"]
        self.query = dict.fromkeys(("version", "from"), version["id"])
        self.query |= {
            "name": "go",
            "decision": "approve",
            "field": "payload.n",
            "sessionId": "test",
        }
        self.query |= {"maxConcurrent": 5, "maxPerWorkflow": 5, "priority": 1, "equals": "1"}
        self.body = {
            "/api/sessions": described(chain(COPY), id="another"),
            "/api/sessions/validate": chain(COPY) | {"description": "A draft"},
            "/api/drafts/session/check": described(chain(COPY)),
            "/api/drafts/session/save": described(chain(COPY), id="drafted"),
            "/api/drafts/check": chain(COPY),
            "/api/drafts/save": chain(COPY, id="another"),
            "/api/workflow/start": {"sessionId": "test", "workflowId": "flow"},
            "/api/sessions/{sessionId}/schedules/{scheduleId}": SCHEDULE,
        }.get(path, {"version": version["id"]})

    def plain_case(self, operation):
        required = (each.name for each in operation.query if each.is_required)
        query = {name: self.query[name] for name in required}
        query |= {"force": True} if operation.method == "delete" else {}
        body = {"body": self.body, "media_type": "application/json"} if operation.body else {}
        parts = {each.name: self.parts[each.name] for each in operation.path_parameters}
        return operation.Case(path_parameters=parts, query=query, **body)

    def aim(self, case, draw):
        """Most of a generated request's ids become real. The rest of it stays as it is."""
        mostly = strategies.sampled_from([True] * 7 + [False])
        for given, real in (
            (case.path_parameters, self.parts),
            (case.query, self.query),
            (case.body, self.parts),
        ):
            for name in given if isinstance(given, dict) else ():
                if name in real and name != "name" and draw(mostly):
                    given[name] = real[name]
        # Even a well-formed one could hold the reply for minutes.
        (case.headers or {}).pop("Prefer", None)


def search(operation, scene, url, statuses):
    def send(case):
        reply = case.call(base_url=url, timeout=10)
        statuses[operation.label].append(reply.status_code)
        case.validate_response(reply, checks=CHECKS)

    cases = strategies.one_of(operation.as_strategy(mode) for mode in schemathesis.GenerationMode)

    @hypothesis.seed(1)
    @hypothesis.settings(
        max_examples=EXAMPLES,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(cases, strategies.data())
    def generated(case, data):
        scene.aim(case, data.draw)
        send(case)

    send(scene.plain_case(operation))
    generated()


@pytest.mark.parametrize("settings", [{"yukta.execution.shutdown-timeout": "0s"}])
async def test_generated_requests_get_the_replies_that_the_document_promises(api, engine):
    engine.register(Pump)
    schema = schemathesis.openapi.from_dict((await api.get("/v3/api-docs")).json())
    scene, statuses = Scene(api), collections.defaultdict(list)
    for result in schema.exclude(path="/api/events/stream").get_all_operations():
        await scene.set_up((operation := result.ok()).path)
        await trio.to_thread.run_sync(search, operation, scene, api.url, statuses)
    totals = collections.Counter(status for each in statuses.values() for status in each)
    print(len(statuses), "operations;", totals.total(), "requests;", sorted(totals.items()))
    # These need an aborted run, a queued run or a signature.
    never_successful = {
        label.rpartition("/")[2] for label, each in statuses.items() if min(each) > 299
    }
    assert never_successful <= {"recover", "priority", "{path}"}
