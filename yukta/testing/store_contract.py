"""What the engine relies on in a store, as checks for the store's own tests."""

import functools
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import trio

from yukta.definition.builder import Workflow
from yukta.engine import Engine
from yukta.errors import Invalid, sole_exception
from yukta.hookspecs import hookimpl
from yukta.journal import Chunk, Feed, Outline, RunFile, RunQuery, RunRecord, Store
from yukta.opening import open_engine
from yukta.records import nearest
from yukta.runtime.context import Context
from yukta.status import Status

_PATIENCE_SECONDS, _MOST_STEPS = 30, 100
_Check = Callable[[Callable[[], Store]], Awaitable[None]]
_CHECKS: dict[str, _Check] = {}


def check_store(make_store: Callable[[Path], Store], only: str | None = None) -> None:
    """Raise `AssertionError`, saying what to mend, unless the store keeps to its contract.

    `make_store(folder)` is called under trio, and returns an unopened store. Each check has a new
    folder, and expects an empty store. Given the same folder again, a durable store has the same
    data; one on a server can name its database after `folder.name`. *only* is one of
    `STORE_CHECKS`.
    """
    if only is not None and only not in _CHECKS:
        raise Invalid(f"there is no store check {only!r}{nearest(only, _CHECKS)}")

    async def run(check: _Check, folder: Path) -> None:
        with trio.move_on_after(_PATIENCE_SECONDS):
            return await check(functools.partial(make_store, folder))
        raise AssertionError(f"it was still waiting after {_PATIENCE_SECONDS} s")

    for name in _CHECKS if only is None else [only]:
        with tempfile.TemporaryDirectory(prefix="yukta_") as folder:
            try:
                with sole_exception():
                    trio.run(run, _CHECKS[name], Path(folder))
            except Exception as error:
                reason = error if isinstance(error, AssertionError) else repr(error)
                raise AssertionError(f"the store fails the check {name!r}: {reason}") from error


def _check(check: _Check) -> _Check:
    _CHECKS[check.__name__.lstrip("_")] = check
    return check


def _on_open_store(check: Callable[[Store], Awaitable[None]]) -> _Check:
    @functools.wraps(check)
    async def opening(make: Callable[[], Store]) -> None:
        async with (store := make()).opened():
            await check(store)

    return _check(opening)


def _expect(found: object, wanted: object, rule: str) -> None:
    if found != wanted:
        raise AssertionError(f"{rule}; expected {wanted!r:.400}, got {found!r:.400}")


def _start_of(letter: str) -> float:
    return int(letter, 16) + 0.5


def _id(letter: str) -> str:
    """The checks call their runs a to f. As in the engine, an id begins with the start time."""
    return f"00000000-{int(_start_of(letter) * 1000):04x}-7000-8000-{letter * 12}"


def _create(
    store: Store,
    letter: str,
    session: str = "s",
    workflow: str = "w",
    ended: float | None = None,
    **facts: Any,
) -> RunFile:
    outline = Outline(session, workflow, "hash", {"workflowId": workflow}, ())
    id, payload = _id(letter), {"n": 10**30, "é": "\0"}
    file = store.create_run(RunRecord(id, id, payload, _start_of(letter), outline=outline, **facts))
    for feed in (Feed.LOG, Feed.OUTPUTS):
        file.append(feed, Chunk(0, 1, 0, 1.5, b"[]"))
    if ended is not None:
        file.record.status, file.record.ended = Status.SUCCESS, ended
        file.finish()
    return file


async def _found(store: Store, letter: str) -> RunFile:
    await store.commit()
    if (file := await store.find_run(_id(letter))) is None:
        raise AssertionError("find_run must find a run that was committed, and not removed")
    return file


async def _listed(store: Store, **query: Any) -> str:
    await store.commit()
    return "".join(row.id[-1] for row in await store.list_runs(RunQuery(**query)))


@_on_open_store
async def _documents(store: Store) -> None:
    for session, key, data in [("b", "k", b"1"), ("a", "k\0", b"2"), ("b", "k", b"3")]:
        store.write_document("value", session, key, data)
    store.write_document("value", "b", "x", b"4")
    store.write_document("value", "b", "x", None)
    store.write_document("other", "b", "k", b"5")
    await store.commit()
    _expect(
        list(await store.list_documents("value")),
        [("a", "k\0", b"2"), ("b", "k", b"3")],
        "list_documents gives those of one kind, sorted, as the last write_document left each",
    )
    _expect(await store.read_document("value", "a", "k"), None, "a key must match exactly")
    store.delete_documents("b")
    store.write_document("value", "b", "new", b"6")
    await store.commit()
    for place, wanted, rule in [
        (("other", "b", "k"), None, "delete_documents removes every kind"),
        (("value", "b", "new"), b"6", "a write after delete_documents stays"),
        (("value", "a", "k\0"), b"2", "delete_documents spares other sessions"),
    ]:
        _expect(await store.read_document(*place), wanted, rule)


@_on_open_store
async def _records(store: Store) -> None:
    created = _create(store, "a", ended=20.0, received={3: 1})
    found = await _found(store, "a")
    _expect(found.record, created.record, "find_run gives the record as it was saved")
    found.record.continued_as = _id("b")
    found.finish()
    saved = (await _found(store, "a")).record.continued_as
    _expect(saved, _id("b"), "finish saves the record each time that it is called")
    store.delete_run(_id("a"))
    await store.commit()
    _expect(await store.find_run(_id("a")), None, "delete_run removes the run")


@_on_open_store
async def _keys(store: Store) -> None:
    async def owner(session: str = "s", workflow: str = "w") -> str | None:
        await store.commit()
        return await store.find_key(session, workflow, "order-7")

    _create(store, "a", key="order-7", ended=20.0)
    _expect(await owner(), _id("a"), "find_key gives the id of the run with that key")
    others = await owner(session="t"), await owner(workflow="v")
    _expect(others, (None, None), "a key belongs to one workflow of one session")
    store.release_key(await _found(store, "a"))
    _expect(await owner(), None, "release_key frees the key")
    _create(store, "b", key="order-7", ended=30.0)
    store.release_key(await _found(store, "b"))
    _create(store, "c", key="order-7")
    _expect(await owner(), _id("c"), "a new run may take a key in the commit of release_key")
    store.delete_run(_id("a"))
    _expect(await owner(), _id("c"), "delete_run spares a key that its run has released")
    store.delete_run(_id("c"))
    _expect(await owner(), None, "delete_run frees the key of its run")


@_on_open_store
async def _feeds(store: Store) -> None:
    async def read(feed: Feed, position: int, limit: int) -> list[Chunk]:
        await store.commit()
        return list(await file.read(feed, position, limit))

    file, chunks = _create(store, "a"), [Chunk(3 * n, 3, n, 1.0, b"[%d]" % n) for n in range(99)]
    for chunk in chunks[:4]:
        file.append(Feed.RESULTS, chunk)
    rule = "read gives up to limit chunks, from the one that holds the position"
    _expect(await read(Feed.RESULTS, 4, 2), chunks[1:3], rule)
    _expect(await read(Feed.RESULTS, 3, 1), chunks[1:2], rule)
    _expect(await read(Feed.RESULTS, 12, 2), [], "read gives nothing from the end on")
    for chunk in chunks[4:]:
        file.append(Feed.RESULTS, chunk, keep=4)
    kept = await read(Feed.RESULTS, 0, 999)
    newest = chunks[-max(len(kept), 2) :]
    _expect(kept, newest, "append drops only chunks that lie wholly before the newest keep items")
    _expect(kept[0] == chunks[0], False, "append drops old chunks in time, so that keep is a bound")
    _expect(len(await read(Feed.LOG, 0, 999)), 1, "append leaves a run's other feeds alone")


@_on_open_store
async def _listings(store: Store) -> None:
    for letter, session, workflow in ("asw", "bsv", "ctw", "esw", "fsw"):
        _create(store, letter, session, workflow, ended=None if letter == "e" else 20.0)
    queries: list[tuple[dict[str, Any], str]] = [
        ({}, "fecba"),
        ({"session_id": "s", "workflow_id": "w", "limit": 2}, "fe"),
        ({"workflow_id": "v"}, "b"),
        ({"session_id": "s", "before": _id("d")}, "ba"),
        ({"before": _id("b")}, "a"),
        ({"status": Status.RUNNING}, "e"),
        ({"status": Status.SUCCESS, "limit": 2}, "fc"),
        ({"text": "0-ccc"}, "c"),
        ({"text": "%"}, ""),
        ({"text": "_"}, ""),
        ({"since": _start_of("c")}, "fec"),
        ({"until": _start_of("c")}, "cba"),
        ({"since": _start_of("a") + 0.0001, "until": _start_of("e") - 0.0001}, "cb"),
    ]
    for query, wanted in queries:
        rule = f"list_runs gives the runs (here a to f) that match {query}, the newest first"
        _expect(await _listed(store, **query), wanted, rule)
    rows, file = await store.list_runs(RunQuery(limit=1)), await _found(store, "f")
    _expect(list(rows), [file.record.row()], "list_runs gives the row() of each record")


@_on_open_store
async def _live_status(store: Store) -> None:
    file = _create(store, "a", status=Status.QUEUED)
    _expect(await _listed(store, status=Status.QUEUED), "a", "create_run saves the status")
    file.record.status = Status.RUNNING
    file.update()
    _expect(await _listed(store, status=Status.RUNNING), "a", "update saves the new status")


@_on_open_store
async def _audit(store: Store) -> None:
    _create(store, "a", "s")
    _create(store, "b", "t")
    for id, entry in [(_id("a"), b"1"), (_id("b"), b"2"), (_id("a"), b"3"), ("scheduler", b"4")]:
        store.append_audit(id, entry)
    await store.commit()
    cases: list[tuple[tuple[Any, ...], list[bytes], str]] = [
        ((None, 2), [b"4", b"3"], "gives the newest first, also those about no run"),
        ((_id("a"), 9), [b"3", b"1"], "with an id gives only those about that run"),
        ((None, 9, ["s", "t"]), [b"3", b"2", b"1"], "with sessions gives only their runs' entries"),
        ((None, 1, ["t"]), [b"2"], "applies sessions before the limit"),
        ((_id("a"), 9, ["t"]), [], "applies both an id and sessions"),
        ((None, 9, []), [], "gives nothing for an empty list of sessions"),
    ]
    for arguments, wanted, rule in cases:
        _expect(list(await store.list_audit(*arguments)), wanted, f"list_audit {rule}")


async def _claimed(store: Store) -> Sequence[tuple[RunFile, Sequence[Chunk]]]:
    if sharing := getattr(store, "sharing", None):
        await sharing.take_over(lead=False)
    return await store.claim_runs()


@_check
async def _claims(make: Callable[[], Store]) -> None:
    entries = [Chunk(n, 1, 0, 0.0, b"[%d]" % n) for n in range(2)]
    async with (store := make()).opened():
        _create(store, "a", ended=20.0)
        file = _create(store, "b")
        for entry in entries:
            file.append(Feed.JOURNAL, entry)
        # A run that has ended is not over until its work is undone.
        _create(store, "c", status=Status.FAILURE).record.ended = 20.0
        await store.commit()
    async with (store := make() if store.durable else store).opened():
        _expect(
            [(file.record.id, list(journal)) for file, journal in await _claimed(store)],
            [(_id("b"), entries), (_id("c"), [])],
            "claim_runs gives the runs without a finish, the oldest first, each with its journal",
        )


async def _create_old_runs(store: Store) -> None:
    _create(store, "a")
    _create(store, "b", parent_id=_id("a"), ended=20)
    for letter, ended in zip("cdef", (30, 40, 50, 60), strict=True):
        _create(store, letter, ended=ended, key=letter)
    store.append_audit(_id("c"), b"1")
    await store.commit()


async def _repeat(step: Callable[..., Awaitable[bool]], *arguments: object) -> None:
    for _ in range(_MOST_STEPS):
        if not await step(*arguments):
            return
    raise AssertionError(f"{step.__name__} must return False once nothing is left to remove")


# Each goes further than the one before: ended_before, keep, and the runs that are then untouched.
_RETENTIONS = [(None, None, "fedcba"), (40, None, "fedba"), (None, 2, "feba"), (99, 9, "ba")]
_SPARED = "spares unfinished runs (here a) and their children (b), and takes the oldest of the rest"


@_on_open_store
async def _pruning(store: Store) -> None:
    await _create_old_runs(store)
    for before, keep, left in _RETENTIONS:
        await _repeat(store.prune, before, keep)
        _expect(await _listed(store), left, f"prune({before}, {keep}) {_SPARED}")
    _expect(await store.find_run(_id("c")), None, "find_run does not find a pruned run")
    _expect(await store.find_key("s", "w", "c"), None, "prune frees the keys of its runs")
    outline = (await _found(store, "a")).record.outline
    _expect(outline.workflow_id, "w", "prune keeps an outline that another run shares")
    if store.durable:
        _expect(list(await store.list_audit(None, 9)), [], "prune removes its runs' audit entries")


@_on_open_store
async def _expiry(store: Store) -> None:
    async def runs_with(feed: Feed) -> str:
        files = {letter: await _found(store, letter) for letter in "fedcba"}
        return "".join([letter for letter, file in files.items() if await file.read(feed, 0, 1)])

    await _create_old_runs(store)
    for before, keep, left in _RETENTIONS:
        await _repeat(store.expire, Feed.LOG, before, keep)
        _expect(await runs_with(Feed.LOG), left, f"expire(LOG, {before}, {keep}) {_SPARED}")
    _expect(
        await runs_with(Feed.OUTPUTS), "fedcba", "expire removes only the feed that it is given"
    )
    await _repeat(store.expire, Feed.OUTPUTS, 40, None)
    _expect(await runs_with(Feed.OUTPUTS), "fedba", "expire treats each feed on its own")


@_on_open_store
async def _writes_during_a_commit(store: Store) -> None:
    written = 20
    async with trio.open_nursery() as nursery:
        nursery.start_soon(store.commit)
        for key in range(written):
            store.write_document("value", "s", str(key), b"1")
            await trio.lowlevel.checkpoint()
    await store.commit()
    rule = "commit takes its queue before any await, so that later writes wait for the next"
    _expect(len(await store.list_documents("value")), written, rule)


@_check
async def _reopening(make: Callable[[], Store]) -> None:
    async with (store := make()).opened():
        created = _create(store, "a", key="order-7")
        store.write_document("value", "s", "k", b"1")
        if not store.durable:
            found = await store.read_document("value", "s", "k")
            return _expect(found, b"1", "a store that is not durable writes at once, uncommitted")
        await store.commit()
        store.write_document("value", "s", "k", b"2")
        _create(store, "b")
    async with (store := make()).opened():
        rule = "a durable store that is opened again has all that was committed, and no more"
        _expect(await store.read_document("value", "s", "k"), b"1", rule)
        _expect([file.record for file, _ in await _claimed(store)], [created.record], rule)
        _expect(await store.find_key("s", "w", "order-7"), _id("a"), rule)
    return None


@_check
async def _engine_run(make: Callable[[], Store]) -> None:
    """A run waits for an approval, over a restart if the store is durable."""
    calls: list[int] = []

    class Plugin:
        @hookimpl(tryfirst=True)
        def yukta_store(self) -> Store:
            return make()

    def count(up_to: int, ctx: Context) -> Iterator[int]:
        calls.append(up_to)
        ctx.log("counting")
        yield from range(up_to)

    flow: Workflow = Workflow("w")
    flow.input.then(count).collect().approval("go").output()

    async def finish(engine: Engine) -> None:
        session = await engine.define("s", flow)
        again = await session.start(flow, 3, key="order-7")
        _expect(again.id, run.id, "a start with a known key gives the first run")
        approvals = await session.approvals()
        _expect(len(approvals), 1, "the run's journal holds its open approval")
        await approvals[0].answer("approve")
        await again.wait()
        stored = await engine.execution(run.id)
        _expect(await stored.results(), [[0, 1, 2]], "the run's results follow from all its work")
        _expect(
            [each.text for each in await stored.logs().so_far()], ["counting"], "its log is kept"
        )
        _expect(calls, [3], "work that was committed is not done again")
        _expect([each.status for each in await session.history()], [Status.SUCCESS], "it is listed")

    async with open_engine("under-test", plugins=[Plugin()]) as engine:
        run = await (await engine.define("s", flow)).start(flow, 3, key="order-7")
        while not (await engine.approvals() or (await run.progress()).status.is_final):
            await trio.sleep(0.001)
        if not engine.durable:
            return await finish(engine)
    async with open_engine("under-test", plugins=[Plugin()]) as engine:
        return await finish(engine)


STORE_CHECKS: tuple[str, ...] = tuple(_CHECKS)
"""The names of the checks, for `pytest.mark.parametrize`."""
