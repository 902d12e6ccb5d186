"""The saved versions of a workflow."""

import re

import pytest

from tests.helpers import chain, node
from tests.http.replies import ZONED, accepted, field_errors, has, refused
from tests.http.samples import COPY, outputs

FLOW = "/api/sessions/test/workflows/flow"


async def versions(api):
    return accepted(await api.get(f"{FLOW}/versions"), "Workflow versions retrieved")


@pytest.fixture
async def old(api):
    """The id of a version without `COPY`, which the present one has."""
    await api.save(chain())
    await api.save(chain(COPY) | {"description": "It copies"})
    return (await versions(api))[1]["id"]


async def test_the_newest_20_changes_are_kept(api):
    for number in [*range(22), 21]:
        await api.save(chain() | {"description": f"Save {number}"})
    kept = await versions(api)
    ids = [each["id"] for each in kept]
    assert ids == sorted(set(ids), reverse=True) and len(ids) == 20
    assert all(re.fullmatch(r"\d{13}-[0-9a-f]{8}", id) for id in ids)
    assert ZONED.fullmatch(kept[0]["savedAt"])
    await api.data("POST", f"{FLOW}/rollback?version={ids[-1]}")
    has(await api.data("GET", FLOW), description="Save 2")


async def test_two_versions_are_compared(api, old):
    reply = await api.get(f"{FLOW}/versions/diff?from={old}")
    diff = accepted(reply, "Workflow versions compared")
    assert diff | {"addedEdges": sorted(diff["addedEdges"])} == {
        "descriptionChanged": True,
        "addedNodes": ["copy"],
        "removedNodes": [],
        "changedNodes": [],
        "addedEdges": ["copy -> out:default", "in -> copy:default"],
        "removedEdges": ["in -> out:default"],
    }
    middle = (await versions(api))[0]["id"]
    await api.save(chain(node("copy", "MAPPER", mode="TEMPLATE", mapping="text")))
    has(await api.data("GET", f"{FLOW}/versions/diff?from={middle}"), changedNodes=["copy"])
    backwards = await api.data("GET", f"{FLOW}/versions/diff?from={middle}&to={old}")
    has(backwards, removedNodes=["copy"], changedNodes=[])
    for query in ("from=1", f"from={old}&to=1"):
        reply = await api.get(f"{FLOW}/versions/diff?{query}")
        refused(reply, 404, "Version of workflow flow not found")
    refused(await api.get(f"{FLOW}/versions/diff"), 400)


async def test_a_rollback_is_a_new_version(api, old):
    reply = await api.post(f"{FLOW}/rollback?version={old}")
    data = accepted(reply, f"Workflow rolled back to version {old}")
    assert data == {"workflowId": "flow", "version": old}
    assert len(await versions(api)) == 3
    assert len((await api.data("GET", FLOW))["nodes"]) == 2
    refused(
        await api.post(f"{FLOW}/rollback?version=1"), 404, "Version 1 of workflow flow not found"
    )
    refused(await api.post(f"{FLOW}/rollback"), 400)


async def test_a_start_can_choose_a_version(api, old):
    await api.finished(id := await api.start({"yukta.version": old}))
    assert await outputs(api, id) == [{"yukta.version": old}]


async def test_a_note_is_set_by_query_or_body_and_cleared_by_a_blank(api, old):
    path = f"{FLOW}/versions/note"
    reply = await api.post(path, params={"version": old, "note": " Stable "})
    data = accepted(reply, "Version note saved")
    assert data == {"workflowId": "flow", "version": old, "note": "Stable"}
    assert [each["note"] for each in await versions(api)] == [None, "Stable"]
    await api.data("POST", path, {"version": old, "note": "x" * 1000})
    assert "note" in field_errors(await api.post(path, json={"version": old, "note": "x" * 1001}))
    assert (await versions(api))[1]["note"] == "x" * 1000
    await api.data("POST", path, params={"version": old, "note": " "})
    assert (await versions(api))[1]["note"] is None
    refused(await api.post(path, params={"version": "1", "note": "x"}), 404)
    refused(await api.post(path, params={"note": "x"}), 400)
