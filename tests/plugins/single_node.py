"""Running one configured node, and seeing whole messages on each of its ports."""

import yukta
from tests.helpers import node, session, start, workflow


def around(subject, ports="default", before=()):
    """*subject* after the nodes *before*; each of *ports* leads to a terminal of its name."""
    nodes = [node("in", "API_TRIGGER"), *before, subject]
    ids = [each["nodeId"] for each in nodes]
    edges = [f"{ids[index]}>{target}" for index, target in enumerate(ids[1:])]
    for port in ports.split():
        nodes.append(node(f"see-{port}", "MAPPER", mode="PROJECTION", mapping={"seen": "#root"}))
        nodes.append(node(port, "RESULT_TERMINAL"))
        edges += [f"{ids[-1]}:{port}>see-{port}", f"see-{port}>{port}"]
    return workflow(nodes, " ".join(edges))


async def messages(engine, subject, payload, ports="default", before=()):
    run = await start(engine, around(subject, ports, before), payload)
    return {port: [each["seen"] for each in await run.results(port)] for port in ports.split()}


async def payloads(engine, subject, payload, ports="default", before=()):
    """The payloads on each port that got any."""
    seen = await messages(engine, subject, payload, ports, before)
    return {port: [each["payload"] for each in some] for port, some in seen.items() if some}


async def failure(engine, subject, payload, ports="default"):
    try:
        await messages(engine, subject, payload, ports)
    except yukta.ExecutionFailed as error:
        assert error.node == subject["nodeId"]
        return error.error
    raise AssertionError("the run succeeded")


async def refusals(engine, flow, warning=False):
    """The problems of a workflow, or of a node between a trigger and a terminal, by field."""
    if "nodeId" in flow:
        ends = [] if flow["type"].endswith(("SOURCE", "TRIGGER")) else [node("in", "API_TRIGGER")]
        flow = workflow([*ends, flow, node("out", "RESULT_TERMINAL")])
    found = await engine.validate(session(flow))
    return {problem.field: problem.message for problem in found if problem.warning == warning}


def with_metadata(**expressions):
    """Nodes that give the message metadata. Its payload must not be a list."""
    return [node("label", "SPLITTER", itemsPath="payload", headerMapping=expressions)]


async def assert_refused(engine, flow, expected):
    """Exactly the fields of *expected* are refused, each with those words."""
    found = await refusals(engine, flow)
    assert found.keys() == expected.keys(), found
    for field, words in expected.items():
        assert words in found[field]
