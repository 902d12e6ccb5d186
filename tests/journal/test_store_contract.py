"""What the engine may expect of any store."""

import pytest

import yukta
from yukta.journal import Chunk, Feed, MemoryStore, Outline, RunQuery, RunRecord
from yukta_plugins import sql_store


@pytest.fixture
async def store(each_store):
    settings = yukta.Settings().read([sql_store.SqlSettings])
    made = (
        MemoryStore()
        if each_store == ":memory:"
        else sql_store.yukta_store(str(each_store), settings)
    )
    async with made.opened():
        yield made


def create(store, id, session="s", workflow="w", ended=None, **facts):
    outline = Outline(session, workflow, "hash", {"workflowId": workflow}, ())
    file = store.create_run(RunRecord(id, id, {"n": 10**30}, 1.5, outline=outline, **facts))
    file.append(Feed.LOG, Chunk(0, 1, 0, 1.5, b"[]"))
    if ended is not None:
        file.record.status, file.record.ended = yukta.Status.SUCCESS, ended
        file.finish()
    return file


async def listed(store, **query):
    await store.commit()
    return "".join(row.id for row in await store.list_runs(RunQuery(**query)))


async def test_documents_are_written_in_order_and_kept_apart(store):
    for session, key, data in [
        ("b", "k", b"1"),
        ("a", "k\0", b"2"),
        ("b", "k", b"3"),
        ("b", "x", b"4"),
    ]:
        store.write_document("value", session, key, data)
    store.write_document("value", "b", "x", None)
    store.write_document("other", "b", "k", b"5")
    await store.commit()
    assert await store.list_documents("value") == [("a", "k\0", b"2"), ("b", "k", b"3")]
    assert await store.count_documents("value", "b") == 1
    assert await store.read_document("value", "a", "k") is None
    store.delete_documents("b")
    store.write_document("value", "b", "new", b"6")
    await store.commit()
    assert await store.read_document("other", "b", "k") is None
    assert await store.read_document("value", "b", "new") == b"6"
    assert await store.read_document("value", "a", "k\0") == b"2"


async def test_a_record_comes_back_equal_and_can_be_saved_again(store):
    file = create(store, "a", key="order-7", ended=2.0, received={3: 1})
    await store.commit()
    found = await store.find_run("a")
    assert found.record == file.record
    assert await store.find_key("s", "w", "order-7") == "a"
    assert await store.find_key("s", "other", "order-7") is None
    found.record.continued_as = "b"
    found.finish()
    await store.commit()
    assert (await store.find_run("a")).record.continued_as == "b"
    store.delete_run("a")
    await store.commit()
    assert (await store.find_run("a"), await store.find_key("s", "w", "order-7")) == (None, None)


async def test_a_feed_is_read_from_any_position_and_trimmed_by_whole_chunks(store):
    file, chunks = create(store, "a"), [Chunk(3 * n, 3, n, 1.0, b"[%d]" % n) for n in range(9)]
    for chunk in chunks[:4]:
        file.append(Feed.RESULTS, chunk)
    await store.commit()
    assert list(await file.read(Feed.RESULTS, 4, 2)) == chunks[1:3]
    assert list(await file.read(Feed.RESULTS, 12, 2)) == []
    for chunk in chunks[4:]:
        file.append(Feed.RESULTS, chunk, keep=4)
    await store.commit()
    assert list(await file.read(Feed.RESULTS, 0, 99)) == chunks[7:]
    assert len(await file.read(Feed.LOG, 0, 99)) == 1


async def test_listings_are_filtered_and_paged_by_id(store):
    for id, session, workflow in ["asw", "bsv", "ctw", "esw", "fsw"]:
        create(store, id, session, workflow, ended=None if id == "e" else 2.0)
    assert await listed(store) == "fecba"
    assert await listed(store, session_id="s", workflow_id="w", limit=2) == "fe"
    assert await listed(store, session_id="s", before="d") == "ba"
    assert await listed(store, status=yukta.Status.RUNNING) == "e"


async def test_the_audit_is_listed_newest_first_and_a_live_status_is_updated(store):
    file = create(store, "a", status=yukta.Status.QUEUED)
    for id, entry in [("a", b"1"), ("b", b"2"), ("a", b"3")]:
        store.append_audit(id, entry)
    assert await listed(store, status=yukta.Status.QUEUED) == "a"
    file.record.status = yukta.Status.RUNNING
    file.update()
    assert await listed(store, status=yukta.Status.RUNNING) == "a"
    assert await store.list_audit(None, 2) == [b"3", b"2"]
    assert await store.list_audit("a", 9) == [b"3", b"1"]


async def test_unfinished_runs_are_claimed_with_their_journals(store):
    create(store, "a", ended=2.0)
    entry = Chunk(0, 1, 0, 0.0, b"{}")
    create(store, "b").append(Feed.JOURNAL, entry)
    create(store, "c")
    await store.commit()
    claimed = [(file.record.id, list(journal)) for file, journal in await store.claim_runs()]
    assert claimed == [("b", [entry]), ("c", [])]


@pytest.mark.parametrize(
    ("before", "keep", "left"), [(25, None, "edba"), (None, 1, "eba"), (99, 9, "ba")]
)
async def test_pruning_spares_unfinished_runs_and_their_children(store, before, keep, left):
    create(store, "a")
    create(store, "b", parent_id="a", ended=10)
    for id, ended in zip("cde", (20, 30, 40), strict=True):
        create(store, id, ended=ended, key=id)
    await store.commit()
    while await store.prune(before, keep):
        pass
    assert await listed(store) == left
    assert await store.find_key("s", "w", "c") is None
    assert (await store.find_run("a")).record.outline.workflow_id == "w"
