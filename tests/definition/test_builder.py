import pytest

import yukta
from tests.helpers import chain, problems, results, session
from yukta_plugins.waiting import Delay


@yukta.node(attempts=4, timeout=2, concurrency=3)
async def price(order):
    return order


def checkout(function=price):
    flow = yukta.Workflow("checkout")
    priced = flow.input.then(function, id="price")
    priced.output()
    priced.errors.output('bad "<b>"')
    return flow


def test_a_python_workflow_is_explicit_json():
    written = checkout().to_json()
    assert written["timeoutSeconds"] == 0
    assert written["nodes"][1]["config"]["engine"] == {
        "concurrency": 3,
        "elementTimeoutMs": 2000,
        "retry": {"maxAttempts": 4},
        "onError": "ROUTE",
        "deadLetter": "FAILURE",
    }


def test_mermaid_keeps_names_as_text():
    assert checkout().to_mermaid().splitlines()[4:] == [
        '    n3(["bad #34;#60;b#62;#34;<br/><small>RESULT_TERMINAL</small>"])',
        "    n0 --> n1",
        "    n1 --> n2",
        '    n1 -.->|"error"| n3',
    ]


async def test_its_json_runs_only_where_its_functions_are_bound(engine):
    written = session(checkout().to_json(), id="shop")
    with pytest.raises(yukta.Invalid, match="no Python function is bound"):
        await engine.load(written)
    await engine.define("shop", checkout())
    assert await (await engine.load(written)).run("checkout", 5) == 5


async def test_define_keeps_other_workflows_and_load_replaces_them(engine):
    await engine.load(session(chain(), id="shop"))
    shop = await engine.define("shop", checkout())
    assert shop.workflow_ids == ["flow", "checkout"]
    await engine.define("shop", checkout(str))
    assert await shop.run("checkout", 5) == "5"
    await engine.load(session(chain(), id="shop"))
    with pytest.raises(yukta.NotFound):
        await shop.start("checkout")


async def test_a_configured_node_is_a_step(engine):
    flow = yukta.Workflow("flow")
    flow.input.then(Delay(delay_ms=1)).output()
    assert flow.to_json()["nodes"][1]["config"] == {"delayMs": 1, "timeoutSeconds": 0}
    assert await results(engine, flow, "x") == ["x"]


async def test_mistakes_say_how_to_mend_them(engine):
    flow = yukta.Workflow("flow")
    step = flow.input.then(price)
    assert ".output()" in "".join(await problems(engine, flow))
    step.then(lambda a, b: a).output()
    assert "functools.partial" in "".join(await problems(engine, flow))
    with pytest.raises(yukta.Invalid, match="id="):
        step.then(price)
    with pytest.raises(yukta.Invalid, match="same workflow"):
        yukta.merge(step, checkout().input)
    with pytest.raises(yukta.Invalid, match="takes a function"):
        step.then("price")


def test_a_refused_second_use_of_an_id_leaves_the_workflow_as_it_was():
    flow = yukta.Workflow("flow")
    flow.input.then(str.upper, id="change").output()
    with pytest.raises(yukta.Invalid, match=r"node 'change': is already .* another name with id="):
        flow.input.then(str.lower, id="change")
    assert flow.run("Ab") == "AB"


def test_a_workflow_of_only_its_input_is_told_to_add_an_output():
    with pytest.raises(yukta.Invalid, match=r"node 'input': leads nowhere.*\.output\(\)"):
        yukta.Workflow("flow").run()


@pytest.mark.parametrize(
    "options",
    [{"attempts": 0}, {"pure": True}, {"retry_on": KeyError}, {"rate": -1}, {"ports": "left"}],
)
def test_options_that_cannot_work_are_refused_at_once(options):
    with pytest.raises(yukta.Invalid):
        yukta.node(**options)(price)
