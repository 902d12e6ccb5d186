import pytest

import yukta
from tests.helpers import chain, node, problems, results, workflow
from tests.plugins.single_node import (
    around,
    assert_refused,
    failure,
    messages,
    payloads,
    refusals,
)
from yukta_plugins.routing import Branch, Filter, RecipientList, Splitter


def by_key(**config):
    cases = {"3": "a", "3.0": "b", "true": "b", "null": "b"}
    return node("it", "BRANCH", mode="SELECT_KEY", selector="payload.k", cases=cases, **config)


def by_conditions(**config):
    cases = {"payload.k > 5": "a", "payload.k > 3": "b", "payload.k > 4": "a", "payload['x']": "b"}
    return node("it", "BRANCH", mode="EXPRESSION", cases=cases, **config)


def only(condition, **config):
    return node("it", "FILTER", condition=condition, **config)


def to(**config):
    return node("it", "RECIPIENT_LIST", **config)


@pytest.mark.parametrize(
    ("subject", "ports", "payload", "copies"),
    [
        (by_key(), "a b", {"k": 3}, {"a": 1}),
        (by_key(), "a b", {"k": "3"}, {"a": 1}),
        (by_key(), "a b", {"k": 3.0}, {"b": 1}),
        (by_key(), "a b", {"k": True}, {"b": 1}),
        (by_key(defaultPort="c"), "a b c", {"k": None}, {"c": 1}),
        (by_key(errorPort="e"), "a b e", {"k": 9}, {"e": 1}),
        (by_key(errorPort="e", strictMode=False), "a b e", {"k": 9}, {}),
        (by_key(defaultPort="c", strictMode=False), "a b c", {}, {}),
        (by_conditions(), "a b", {"k": 9}, {"a": 1}),
        (by_conditions(), "a b", {"k": 5}, {"b": 1}),
        (by_conditions(defaultPort="default"), "a b default", {"k": 0}, {"default": 1}),
        (by_conditions(allowMultipleMatches=True), "a b", {"k": 9}, {"a": 2, "b": 1}),
        (
            by_conditions(allowMultipleMatches=True, errorPort="e"),
            "a b e",
            {"k": 9, "x": 1},
            {"e": 1},
        ),
        (only("#payload.k > 1", allowAfterHeavy=True), "default", {"k": 2}, {"default": 1}),
        (only("payload.k > 1", discardPort=""), "default", {"k": 1}, {}),
        (only("payload.k", discardPort="no"), "default no", {"k": None}, {"no": 1}),
        (only("payload.k", discardPort="no", strictMode=False), "default no", {}, {}),
        (only("payload.k == a", engine="simple"), "default", {"k": "a"}, {"default": 1}),
        (
            only("payload.k > 1", engine="SIMPLE", language="spel"),
            "default",
            {"k": 2},
            {"default": 1},
        ),
        (only("payload.k", engine={"onError": "ROUTE"}), "default error", {}, {"error": 1}),
        (to(mode="STATIC", recipients=["a", "b", "a"]), "a b", {}, {"a": 2, "b": 1}),
        (to(mode="STATIC", recipients=[]), "default", {}, {}),
        (to(expression="#payload.k"), "a b 3", {"k": ["b", 3, "unwired"]}, {"b": 1, "3": 1}),
        (to(expression="payload.k", parallel=False), "a b", {"k": "a"}, {"a": 1}),
        (to(expression="payload.k"), "a", {"k": None}, {}),
        (to(expression="payload.k"), "a", {"k": []}, {}),
        (to(expression="payload.k", strictMode=False), "a", {"k": ["a", {}]}, {}),
        (
            to(mode="EXTERNAL", sourceField="payload.k", expression="'a'"),
            "a b",
            {"k": "b"},
            {"b": 1},
        ),
    ],
)
async def test_routes_the_unchanged_message(engine, subject, ports, payload, copies):
    expected = {port: [payload] * count for port, count in copies.items()}
    assert await payloads(engine, subject, payload, ports) == expected


@pytest.mark.parametrize(
    ("subject", "ports", "payload", "words"),
    [
        (by_key(), "a b", {"k": "private"}, "No case matches"),
        (by_key(), "a b", {}, "payload.k"),
        (by_conditions(), "a b", {"k": 0, "x": "private"}, "must give a boolean"),
        (only("payload.k"), "default", {"k": "private"}, "must give a boolean"),
        (to(expression="payload"), "a", {"k": "private"}, "the name of a port"),
        (to(expression="payload.k"), "a", {"k": "error"}, "kept for failed messages"),
    ],
)
async def test_strict_errors(engine, subject, ports, payload, words):
    error = await failure(engine, subject, payload, ports)
    assert words in error
    assert "private" not in error


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    ("subject", "ports"),
    [
        (by_key(), "a b"),
        (to(expression="payload.k"), "a"),
        (node("it", "SPLITTER", itemsPath="payload.k"), "default"),
    ],
)
@pytest.mark.parametrize("port", ["bad", "error"])
async def test_the_error_port_gets_the_input_and_the_cause(engine, subject, ports, strict, port):
    subject = subject | {"config": subject["config"] | {"errorPort": port, "strictMode": strict}}
    seen = await messages(engine, subject, {"n": 1}, f"{ports} {port}")
    [message] = seen.pop(port)
    assert not any(seen.values())
    assert message["payload"] == {"n": 1}
    assert message["failureReason"] == f"{subject['type']} evaluation failed"
    assert "payload.k" in message["exceptionDetail"]


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (node("it", "BRANCH"), {"mode": "required", "cases": "required"}),
        (node("it", "BRANCH", mode="SELECT_KEY", cases={"1": "a"}), {"selector": "required"}),
        (
            node("it", "BRANCH", mode="SELECT_KEY", selector="1 +", cases={}, defaultPort="*"),
            {"selector": "too early", "cases": ">= 1", "defaultPort": "name of a port"},
        ),
        (node("it", "BRANCH", mode="EXPRESSION", cases={"true": ""}), {"cases": "name of a port"}),
        (
            node("it", "BRANCH", mode="EXPRESSION", cases={"1 +": "a", ")": "b"}),
            {"cases[1 +]": "position 3", "cases[)]": "position 0"},
        ),
        (node("it", "FILTER", engine="REGO"), {"condition": "required", "engine": "SpEL, SIMPLE"}),
        (only("payload >"), {"condition": "position 9"}),
        (only("payload > 1", language="SIMPLE"), {"condition": "position 8"}),
        (only("true", discardPort="*"), {"discardPort": "name of a port"}),
        (to(), {"expression": "required when mode is DYNAMIC"}),
        (to(mode="STATIC"), {"recipients": "required"}),
        (to(mode="EXTERNAL"), {"sourceField": "required"}),
        (
            to(recipients=["*"], expression="(", errorPort=" "),
            {"recipients": "name of a port", "expression": "too early", "errorPort": "name of a"},
        ),
    ],
)
async def test_refusals(engine, subject, expected):
    await assert_refused(engine, subject, expected)


async def test_case_ports_need_edges_but_the_error_port_does_not(engine):
    found = await problems(engine, around(by_key(defaultPort="c", errorPort="e"), "a"))
    assert [text.rpartition(": ")[2] for text in found] == [
        "port 'b' needs an edge",
        "port 'c' needs an edge",
    ]


async def test_only_named_ports_are_offered(engine):
    for subject in (by_key(), to(mode="STATIC", recipients=["a", "b"])):
        [problem] = await problems(engine, around(subject, "a b default"))
        assert "has no port 'default'" in problem


async def test_no_recipients_is_a_warning(engine):
    assert "recipients" in await refusals(engine, to(mode="STATIC", recipients=[]), warning=True)


async def test_an_edge_without_a_port_takes_every_case(engine):
    assert await results(engine, chain(by_key()), {"k": 3}) == [{"k": 3}]


@pytest.mark.parametrize(
    "subject",
    [
        to(mode="STATIC", recipients=["a", "b"]),
        to(expression="{'a', 'b'}"),
        node(
            "it",
            "BRANCH",
            mode="EXPRESSION",
            cases={"true": "a", "1 == 1": "b"},
            allowMultipleMatches=True,
        ),
    ],
)
async def test_a_join_pairs_the_copies(engine, subject):
    ends = [node("join", "JOIN", output="LIST"), node("out", "RESULT_TERMINAL")]
    flow = workflow(
        [node("in", "API_TRIGGER"), subject, *ends], "in>it it:a>join it:b>join join>out"
    )
    assert await results(engine, flow, 5) == [[5, 5]]


@pytest.mark.parametrize(
    "subject", [to(mode="STATIC", recipients=["a", "a"]), by_conditions(allowMultipleMatches=True)]
)
async def test_a_join_refuses_several_copies_on_one_port(engine, subject):
    nodes = [
        node("in", "API_TRIGGER"),
        subject,
        node("join", "JOIN"),
        node("out", "RESULT_TERMINAL"),
    ]
    [problem] = await problems(engine, workflow(nodes, "in>it in>join it>join join>out"))
    assert "turns one into many" in problem


async def test_from_python(engine):
    flow = yukta.Workflow("flow")
    items = flow.input.then(Splitter(items_path="payload", header_mapping={"n": "payload.size()"}))
    large = items.then(Filter(condition="payload > 1 and metadata.n == 3"))
    odd = large.then(
        Branch(mode="SELECT_KEY", selector="payload % 2", cases={"1": "odd"}, strict_mode=False)
    )
    odd.port("odd").then(RecipientList(expression="'x'")).port("x").output()
    assert await results(engine, flow, [1, 2, 3]) == [3]
