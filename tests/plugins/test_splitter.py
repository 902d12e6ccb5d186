import pytest
import trio.testing

import yukta
from tests.helpers import chain, node, open_approvals, results, start
from tests.plugins.single_node import assert_refused, failure, messages, payloads
from yukta_plugins.routing import Splitter


def split(items="payload.items", id="split", **config):
    return node(id, "SPLITTER", itemsPath=items, **config)


@pytest.mark.parametrize(
    ("items", "expected"),
    [([1, None, [2]], [1, None, [2]]), ([], []), ({"a": 1}, [{"a": 1}]), ("ab", ["ab"])],
)
async def test_items(engine, items, expected):
    assert await results(engine, chain(split()), {"items": items}) == expected


async def test_the_parts_of_split_text_are_items(engine):
    assert await results(engine, chain(split("payload.split(',')")), "a,b") == ["a", "b"]


async def test_children(engine):
    before = [
        split("payload", "label", headerMapping={"kept": "1"}),
        node("rank", "MAPPER", mode="PROJECTION", mapping={}, envelope={"priority": 4}),
    ]
    subject = split("{'a', 'b'}", headerMapping={"from.id": "id"})
    children = (await messages(engine, subject, {}, before=before))["default"]
    parent = children[0]["metadata"]["from.id"]
    assert len({parent, *(child["id"] for child in children)}) == 3
    assert [child["sequenceNumber"] for child in children] == [1, 2]
    for child in children:
        assert child["metadata"] == {"kept": 1, "parentId": parent, "from.id": parent}
        assert (child["correlationId"], child["sequenceId"]) == (parent, parent)
        assert (child["sequenceSize"], child["priority"]) == (2, 4)


async def test_null_is_an_error(engine):
    assert '"payload.items" gave null' in await failure(engine, split(), {"items": None})
    mapped = split(headerMapping={"k": "payload['k']"})
    assert "gave null" in await failure(engine, mapped, {"items": [1]})


async def test_non_strict_drops_the_parent_or_skips_the_header(engine):
    subject = split(headerMapping={"a": "null", "b": "payload.gone", "c": "1"}, strictMode=False)
    assert await payloads(engine, subject, {}) == {}
    [child] = (await messages(engine, subject, {"items": [1]}))["default"]
    assert child["metadata"].keys() == {"parentId", "c"}


async def test_a_bad_header_goes_to_the_error_port_even_if_not_strict(engine):
    subject = split(headerMapping={"a": "null"}, strictMode=False, errorPort="bad")
    assert await payloads(engine, subject, {"items": [1]}, "default bad") == {
        "bad": [{"items": [1]}]
    }


@pytest.mark.parametrize("config", [{}, {"parallel": False}, {"concurrency": 2}])
async def test_order_is_kept_across_parents(engine, config):
    rows = [list(range(first, first + 400)) for first in range(0, 2000, 400)]
    flow = chain(split("payload", "rows"), split("payload", **config))
    assert await results(engine, flow, rows) == list(range(2000))


async def test_a_slow_child_holds_the_split_back(engine):
    flow = yukta.Workflow("flow")
    flow.input.then(Splitter(items_path="payload")).approval("go").output()
    run = await start(engine, flow, [0] * 100_000)
    await open_approvals(engine, 1000)
    await trio.testing.wait_all_tasks_blocked()
    assert (await run.progress()).nodes["go"].received < 3000
    await run.stop("CANCEL")


async def test_an_aggregate_puts_the_items_back_together(engine):
    flow = chain(
        split("payload", "rows"),
        split("payload"),
        node("all", "AGGREGATE", by="sequence", output="LIST"),
    )
    assert await results(engine, flow, [[1, 2], [3]]) == [[1, 2], [3]]


async def test_refusals(engine):
    subject = node("split", "SPLITTER", headerMapping={"a": "1 +"}, concurrency=0)
    expected = {"itemsPath": "required", "headerMapping[a]": "ends too early", "concurrency": "> 0"}
    await assert_refused(engine, subject, expected)
