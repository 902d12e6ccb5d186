import pytest

import yukta
from tests.helpers import chain, node, problems, results, start, workflow

SPLIT = node("split", "SPLITTER", itemsPath="payload")


@yukta.node(type="LOOK")
async def look(_, ctx):
    return ctx.message.to_json()


async def test_count_batches_name_their_sources_and_get_new_ids(engine):
    engine.register(look)
    flow = chain(SPLIT, node("gather", "AGGREGATE", size=2), node("look", "LOOK"))
    full, rest = await results(engine, flow, [1, 2, 3])
    assert full["payload"] == {"items": [1, 2], "count": 2, "sources": ["split", "split"]}
    assert rest["payload"]["items"] == [3]
    ids = [full["id"], rest["id"], *full["metadata"]["sourceIds"], *rest["metadata"]["sourceIds"]]
    assert len(set(ids)) == 5


async def test_no_input_gives_no_batch(engine):
    assert await results(engine, chain(SPLIT, node("gather", "AGGREGATE", size=2)), []) == []


async def test_sequence_batches_reassemble_each_split(engine):
    inner = node("inner", "SPLITTER", itemsPath="payload")
    keep = node("keep", "FILTER", condition="payload != 4")
    flow = chain(SPLIT, inner, keep, node("gather", "AGGREGATE", by="sequence"))
    batches = await results(engine, flow, [[3, 4, 5], [1, 2]])
    assert [(b["items"], b["complete"], b["missing"]) for b in batches] == [
        ([1, 2], True, []),
        ([3, 5], False, [2]),
    ]


async def test_correlation_batches_keep_groups_apart(engine):
    inner = node("inner", "SPLITTER", itemsPath="payload")
    flow = chain(SPLIT, inner, node("gather", "AGGREGATE", by="correlation", size=2))
    batches = await results(engine, flow, [[1], [2, 3]])
    assert [(b["items"], b["complete"]) for b in batches] == [([2, 3], True), ([1], False)]


async def test_a_message_without_the_grouping_field_is_a_batch_alone(engine):
    [batch] = await results(engine, chain(node("gather", "AGGREGATE", by="sequence")), 7)
    assert (batch["items"], batch["complete"]) == ([7], True)


@pytest.mark.parametrize("config", [{}, {"size": 0}, {"by": "correlation"}])
async def test_a_size_is_required(engine, config):
    [problem] = await problems(engine, chain(node("gather", "AGGREGATE", **config)))
    assert "field 'size'" in problem


async def test_terminals_report_whether_they_were_reached(engine):
    nodes = [node("in", "API_TRIGGER"), node("none", "FILTER", condition="false")]
    nodes += [node(id, "OUTCOME_TERMINAL", outcome="FAILED") for id in ("hit", "missed")]
    run = await start(engine, workflow(nodes, "in>hit in>none none>missed"))
    assert await run.wait() == "SUCCESS"
    progress = (await run.progress()).nodes
    assert progress["hit"].metadata == {"reached": True, "outcome": "FAILED"}
    assert progress["missed"].metadata == {"reached": False}
