import attrs
import pytest

import yukta
from tests.helpers import chain, node, start
from yukta.plugin import AwaitSignal, Processor, Sleep, Traits
from yukta.testing import open_harness


@attrs.frozen
class Diary(Processor):
    """Notes each of its two waits, and gives its notes. The first try fails after one."""

    type_name = "DIARY"
    fails_once: bool = False
    asks: bool = False

    def traits(self):
        return Traits(signals={"go": ()})

    async def process(self, message, ctx):
        if ctx.wake is None:
            return Sleep(0, memo=1, notes=[f"first of {message.payload}"])
        if self.fails_once and ctx.attempt == 1:
            raise OSError("broke")
        if ctx.wake.memo == 1:
            return attrs.evolve(AwaitSignal("go") if self.asks else Sleep(0), notes=["second"])
        ctx.log(", ".join(ctx.wake.notes))
        return message.payload + 1


async def notes_seen(run):
    assert await run.wait() == "SUCCESS"
    return [line.text for line in await run.logs() if line.text.startswith("first")]


@pytest.mark.parametrize("type", ["LOOP_PREDICATE", "LOOP_STREAM"])
async def test_each_round_of_a_loop_has_its_own_notes(engine, type):
    engine.register(Diary)
    loop = node("loop", type, targetPluginId="DIARY", exitCondition="payload == 2")
    run = await start(engine, chain(loop), 0)
    assert await notes_seen(run) == ["first of 0, second", "first of 1, second"]


def test_a_try_that_begins_anew_has_no_notes_of_the_last_even_after_a_crash():
    flow = yukta.Workflow("flow")
    flow.input.then(Diary(fails_once=True, asks=True), engine={"retry": {}}).output()
    with open_harness() as harness:
        harness.engine.register(Diary)
        run = harness.start(flow, 0)
        harness.skip(60)
        harness.crash_and_restart()
        [approval] = harness.approvals()
        approval.answer("approve")
        assert run.result() == 1
        assert run.logs().so_far()[-1].text == "first of 0, second"
