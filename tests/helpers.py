"""Short ways to write JSON workflows in tests."""

from itertools import pairwise

import trio

import yukta


def node(node_id, type, /, **config):
    return {"nodeId": node_id, "type": type, "config": config}


def edge(text):
    """`"a>b"`, or `"a:port>b"`."""
    source, target = text.split(">")
    source, _, port = source.partition(":")
    return {"source": source, "target": target} | ({"sourcePort": port} if port else {})


def workflow(nodes, edges=None, id="flow", **fields):
    """Without *edges*, the nodes form a chain."""
    chain = [f"{a['nodeId']}>{b['nodeId']}" for a, b in pairwise(nodes)]
    links = [edge(text) for text in (chain if edges is None else edges.split())]
    return {"workflowId": id, "nodes": nodes, "edges": links, **fields}


def chain(*nodes, id="flow"):
    """*nodes* between the trigger `in` and the terminal `out`."""
    return workflow([node("in", "API_TRIGGER"), *nodes, node("out", "RESULT_TERMINAL")], id=id)


def session(*workflows, id="test"):
    return {"sessionId": id, "workflows": {each["workflowId"]: each for each in workflows}}


async def start(engine, flow, payload=None):
    """Save and start a `Workflow`, or a workflow in JSON. As over HTTP, None is `{}`."""
    payload = {} if payload is None else payload
    if isinstance(flow, yukta.Workflow):
        return await (await engine.define("test", flow)).start(flow, payload)
    return await (await engine.load(session(flow))).start(flow["workflowId"], payload)


async def start_holding(engine, flow, count, *held):
    """Start with the nodes *held* paused, and wait until *count* messages wait at each."""
    run = await (await engine.define("test", flow)).start(flow, count, paused=True)
    for node_id in held:
        await run.node(node_id).pause()
    await run.resume()
    with trio.fail_after(10):
        while any([(await run.progress()).nodes[id].waiting < count for id in held]):
            await trio.sleep(0.001)
    return run


async def results(engine, flow, payload=None):
    return await (await start(engine, flow, payload)).results()


async def problems(engine, flow):
    """What validation refuses, as text."""
    source = flow if isinstance(flow, yukta.Workflow) else session(flow)
    return [str(problem) for problem in await engine.validate(source) if not problem.warning]


async def statuses(run):
    return {id: str(node.status) for id, node in (await run.progress()).nodes.items()}


async def until(condition):
    with trio.fail_after(60):
        while not (found := condition()):
            await trio.sleep(0.005)
    return found


async def open_approvals(engine, count=1):
    """Wait until the session `test` has *count* open approvals."""
    test_session = await engine.session("test")
    with trio.fail_after(30):
        while len(approvals := await test_session.approvals()) < count:
            await trio.sleep(0.001)
    return approvals
