"""The routes that the web page is built on, and the page's own files."""

import re

import pytest

from tests.helpers import chain, node, workflow
from tests.http.replies import refused
from tests.http.samples import COPY, SPLIT, WAITING, start_waiting

DRAWING = "/api/sessions/test/workflows/flow/drawing"
KEYS = [{"name": role.lower(), "key": role, "role": role} for role in ("VIEWER", "ADMIN")]


async def test_the_page_is_served_under_a_strict_policy(api):
    page = await api.get("/")
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    script = re.search(r'src="\.(.+?)"', page.text)[1]
    assert "immutable" in (await api.get(script)).headers["Cache-Control"]
    assert (await api.get("/page/other/main.js")).headers["Cache-Control"] == "no-store"
    refused(await api.get(script.replace("main.js", "..%2F__init__.py")), 404)


async def test_a_draft_is_laid_out_in_rows_with_a_lane_for_a_long_edge(api):
    draft = workflow(chain(SPLIT, COPY)["nodes"], "in>split split>copy copy>out in>out")
    checked = await api.data("POST", "/api/drafts/check", draft)
    assert checked["problems"] == []
    boxes, lines = checked["drawing"].values()
    assert {each["nodeId"]: each["row"] for each in boxes} == {
        "in": 0,
        "split": 1,
        "copy": 2,
        "out": 3,
    }
    assert [[row for row, _ in line["lanes"]] for line in lines] == [[], [], [], [1, 2]]
    assert abs(lines[-1]["lanes"][0][1] - boxes[1]["x"]) > boxes[1]["width"] / 2


@pytest.mark.parametrize(
    ("draft", "drawn"),
    [
        (workflow([]), 0),
        (workflow([COPY, COPY, node("odd", "UNKNOWN")], "copy:x>odd odd>nowhere"), 2),
        (workflow([COPY], "copy>copy"), 1),
        ({"workflowId": "flow", "nodes": [{"nodeId": 1}]}, None),
    ],
    ids=["empty", "unknown and repeated", "cycle", "unreadable"],
)
async def test_an_unfinished_draft_is_drawn_if_it_can_be_read(api, draft, drawn):
    checked = await api.data("POST", "/api/drafts/check", draft)
    assert checked["problems"]
    assert (checked["drawing"] and len(checked["drawing"]["boxes"])) == drawn


async def test_a_save_must_name_the_version_that_it_replaces(api):
    async def save(draft, replacing=""):
        return await api.post(f"/api/drafts/save?sessionId=test&replacing={replacing}", json=draft)

    first = (await save(chain(COPY))).json()["data"]["id"]
    refused(await save(chain(SPLIT)), 409)
    refused(await save(chain(node("odd", "UNKNOWN")), first), 400)
    second = (await save(chain(SPLIT), first)).json()["data"]["id"]
    refused(await save(WAITING, first), 409)
    assert (await api.data("GET", DRAWING))["version"] == second
    assert (await api.data("GET", f"{DRAWING}?version={first}"))["definition"]["nodes"][1] == COPY
    await api.data("DELETE", "/api/sessions/test")
    refused(await save(WAITING, second), 409)


async def test_a_run_is_drawn_with_the_graph_that_it_began_with(api):
    await api.save(WAITING)
    id, _ = await start_waiting(api, {"n": 1}), await start_waiting(api)
    await api.save(chain(SPLIT))
    drawn = await api.data("GET", f"/api/executions/{id}/drawing")
    assert drawn["payload"] == {"n": 1}
    assert [box["nodeId"] for box in drawn["drawing"]["boxes"]] == ["in", "wait", "copy", "out"]
    [own] = await api.data("GET", f"/api/sessions/test/approvals?executionId={id}")
    assert own["executionId"] == id


@pytest.mark.parametrize("settings", [{"yukta.api-keys": KEYS}], ids=["keys"])
async def test_drawings_mask_credentials_below_admin(api):
    assert (await api.data("GET", "/whoami"))["role"] == "ANYONE"
    api.headers["X-API-Key"] = "ADMIN"
    headers = {"Authorization": "hunter22"}
    await api.save(chain(node("call", "HTTP_REQUEST", url="https://shop.test/", headers=headers)))
    for path in (DRAWING, f"/api/executions/{await api.start(params={'paused': True})}/drawing"):
        masked = await api.get(path, headers={"X-API-Key": "VIEWER"})
        assert "********" in masked.text and "hunter22" not in masked.text
        assert "hunter22" in (await api.get(path)).text
