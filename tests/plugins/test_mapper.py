import pytest

import yukta
from tests.helpers import chain, node, results, start, workflow
from tests.plugins.single_node import assert_refused, failure, messages
from yukta_plugins.transform import Mapper

ORDER = {"n": 7, "z": None, "s": "a&b", "u": {"id": 1}}


def mapper(mapping, mode="PROJECTION", **config):
    return node("map", "MAPPER", mode=mode, mapping=mapping, **config)


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (mapper({"a": "payload.n * 2", "b": "payload.z"}), {"a": 14, "b": None}),
        (mapper({"a.b": "1", "a.c.d": "'x'"}), {"a": {"b": 1, "c": {"d": "x"}}}),
        (mapper({"a": "1.0 / 0", "b": "1.5"}, strictMode=False), {"b": 1.5}),
        (mapper({"a": "1", "a.b": "2"}), {"a": {"b": 2}}),
        (mapper({"n": "0", "m": "payload.n"}, dropOriginal=False), ORDER | {"n": 0, "m": 7}),
        (mapper({"u.x": "2"}, dropOriginal=False), ORDER | {"u": {"id": 1, "x": 2}}),
        (mapper({"a": "payload.gone", "b": "payload.z", "c": "0"}, strictMode=False), {"c": 0}),
        (
            mapper({"a.b": "{{payload.n}}", "c": "{{payload.gone}}"}, "TEMPLATE"),
            {"a": {"b": "7"}, "c": ""},
        ),
        (mapper({"n": "#{{payload.n}}"}, "TEMPLATE", dropOriginal=False), ORDER | {"n": "#7"}),
        (mapper("{{payload.s}} {{{payload.s}}}", "TEMPLATE", dropOriginal=False), "a&amp;b a&b"),
    ],
)
async def test_mapping(engine, subject, expected):
    assert await results(engine, chain(subject), ORDER) == [expected]


async def test_a_kept_original_that_is_no_object_is_wrapped(engine):
    flow = chain(mapper({"size": "payload.size()"}, dropOriginal=False))
    assert await results(engine, flow, [4, 5]) == [{"value": [4, 5], "size": 2}]


async def test_nested_targets_leave_the_input_alone(engine):
    subject = mapper({"u.x": "2", "v": "payload.u", "v.y": "3"}, dropOriginal=False)
    ends = [node("out", "RESULT_TERMINAL"), node("raw", "RESULT_TERMINAL")]
    flow = workflow([node("in", "API_TRIGGER"), subject, *ends], "in>map in>raw map>out")
    run = await start(engine, flow, {"u": {"id": 1}})
    assert await run.result("out") == {"u": {"id": 1, "x": 2}, "v": {"id": 1, "y": 3}}
    assert await run.result("raw") == {"u": {"id": 1}}


async def test_a_strict_error_names_the_expression(engine):
    assert "payload.gone" in await failure(engine, mapper({"a": "payload.gone"}), ORDER)


async def test_a_template_past_its_limit_fails_or_gives_nothing(engine):
    endless = "{{#each payload.l}}{{{@root.payload.s}}}{{/each}}"
    payload = {"l": [0] * 70, "s": "x" * 2**20}
    assert "Cannot evaluate" in await failure(engine, mapper(endless, "TEMPLATE"), payload)
    lenient = mapper(endless, "TEMPLATE", strictMode=False)
    assert await results(engine, chain(lenient), payload) == [""]


async def test_envelope():
    envelope = {
        "priority": "${payload.n}",
        "ttlMs": "5000",
        "replyTo": "queue-${payload.n}",
        "correlationId": "${payload.u.id}",
        "formatIndicator": "v2",
    }
    async with yukta.open_engine(":memory:", clock=lambda: 1000.0) as engine:
        first = node("first", "MAPPER", mode="TEMPLATE", mapping="x", envelope=envelope)
        second = mapper({}, envelope={"replyTo": "${payload.gone}"})
        [seen] = (await messages(engine, second, ORDER, before=[first]))["default"]
    assert (seen["priority"], seen["expiration"], seen["replyTo"]) == (7, 1_005_000, "queue-7")
    assert (seen["correlationId"], seen["formatIndicator"]) == ("1", "v2")


async def test_a_bad_envelope_value_fails_without_showing_it(engine):
    error = await failure(engine, mapper({}, envelope={"priority": "${payload.s}"}), ORDER)
    assert error == "BadInput: the envelope's priority must be a whole number"


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (node("map", "MAPPER"), {"mode": "required", "mapping": "required"}),
        (mapper("1 +", "SCRIPT"), {"mapping": "SyntaxError"}),
        (mapper("payload"), {"mapping": "expected an object"}),
        (mapper("{{#if", "TEMPLATE"), {"mapping": "Expected CLOSE"}),
        (mapper({"a": "{{#if"}, "TEMPLATE"), {"mapping[a]": "Expected CLOSE"}),
        (
            mapper({"a": "1 +", "b": 2, "c..d": "1"}, envelope={"ttl": 1, "priority": "high"}),
            {
                "mapping[a]": "ends too early",
                "mapping[b]": "expected text",
                "mapping[c..d]": "empty name",
                "envelope.ttl": "did you mean 'ttlMs'",
                "envelope.priority": "whole number",
            },
        ),
        (
            mapper({}, envelope={"ttlMs": -1, "replyTo": []}),
            {"envelope.ttlMs": "negative", "envelope.replyTo": "text or a number"},
        ),
    ],
)
async def test_refusals(engine, subject, expected):
    await assert_refused(engine, subject, expected)


async def test_a_syntax_error_has_its_position(engine):
    await assert_refused(engine, mapper({"a": "1 +"}), {"mapping[a]": "position 3"})


async def test_from_python(engine):
    flow = yukta.Workflow("flow")
    double = Mapper(mode="PROJECTION", mapping={"n": "payload.n * 2"}, envelope={"priority": 3})
    flow.input.then(double).then(
        Mapper(mode="TEMPLATE", mapping="{{payload.n}}/{{priority}}")
    ).output()
    assert await results(engine, flow, ORDER) == ["14/3"]
