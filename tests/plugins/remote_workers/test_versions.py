"""An engine and a worker whose files differ."""

import runpy

import pytest

import yukta
from tests.helpers import results, start
from tests.plugins.remote_workers import placed
from yukta.plugin import Placement

APP = """import yukta
def refund(done):
    return "undone"
@yukta.node(pool="default", undo=refund)
def price(number):
    return number * 10
flow = yukta.Workflow("orders")
flow.input.then(price).output()
"""


def saved(folder, text):
    folder.mkdir()
    (folder / "app.py").write_bytes(text.encode())
    return str(folder / "app.py")


async def test_only_the_same_source_is_run(own_nats, tmp_path):
    def flow(name, text):
        return runpy.run_path(saved(tmp_path / name, text))["flow"]

    own_nats.worker("w", saved(tmp_path / "worker", ("# moved\n\n" + APP).replace("\n", "\r\n")))
    async with yukta.open_engine(":memory:", settings=own_nats.settings) as engine:
        assert await results(engine, flow("same", APP), 1) == [10]
        for old in ("10", "undone"):
            run = await start(engine, flow(old, APP.replace(old, "20")), 1)
            assert (await anext(run.logs())).text.endswith("a worker may have another version")
            await run.stop("CANCEL")


async def test_an_item_is_not_taken_for_a_result():
    class Yielding(Placement):
        async def carry(self, order):
            yield b'{"type": "Yielded", "outcome": {"type": "Output", "payload": 1}}'

    async with yukta.open_engine(":memory:", plugins=[Yielding()]) as engine:
        with pytest.raises(yukta.ExecutionFailed, match="is a generator on the worker"):
            await (await start(engine, placed.plain_flow, 1)).result()
