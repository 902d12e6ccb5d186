import pytest

import yukta
from tests.helpers import chain, node, results
from tests.plugins.single_node import assert_refused, messages, payloads
from yukta_plugins.transform import Validate

TYPES = {"s": "string", "n": "number", "b": "boolean", "o": "object", "l": "array"}
CHECK = node("check", "VALIDATE", required=["sku", "a.b"], types=TYPES)
GOOD = {"sku": "", "a.b": 0}


@pytest.mark.parametrize(
    "more", [{}, {"n": None}, {"n": 1}, {"s": "", "n": 1.5, "b": False, "o": {}, "l": []}]
)
async def test_valid(engine, more):
    assert await payloads(engine, CHECK, GOOD | more, "default invalid") == {
        "default": [GOOD | more]
    }


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        ([GOOD], "payload is not an object"),
        (GOOD | {"n": True, "o": []}, "field n is not number; field o is not object"),
        (
            {"s": 1, "sku": None, "a": {"b": 1}},
            "missing field: sku; missing field: a.b; field s is not string",
        ),
    ],
)
async def test_invalid(engine, payload, reason):
    seen = await messages(engine, CHECK, payload, "default invalid")
    assert seen["default"] == []
    [message] = seen["invalid"]
    assert (message["payload"], message["failureReason"]) == (payload, reason)
    assert message["origDest"] == "VALIDATE"


async def test_an_edge_without_a_port_takes_only_valid_messages(engine):
    assert await results(engine, chain(CHECK), {}) == []


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, {"required": "at least one"}),
        ({"required": "a", "types": {"n": "int"}}, {"required": "a list", "types[n]": "one of"}),
    ],
)
async def test_refusals(engine, config, expected):
    await assert_refused(engine, node("check", "VALIDATE", **config), expected)


async def test_from_python(engine):
    flow = yukta.Workflow("flow")
    flow.input.then(Validate(required=["n"], types={"n": "number"})).port("invalid").output()
    assert await results(engine, flow, {"n": "1"}) == [{"n": "1"}]
