import difflib
import json

import pytest

import yukta
from tests.helpers import chain, node, problems, results, session, workflow

IN, OUT = node("in", "API_TRIGGER"), node("out", "RESULT_TERMINAL")


def delay(id="wait", **config):
    return node(id, "DELAY", **{"delayMs": 1, **config})


@pytest.mark.parametrize(
    ("flow", "expected"),
    [
        (
            chain(node("x", "DELYA")),
            "node 'x', field 'type': Plugin not found for type: DELYA; did",
        ),
        (workflow([IN, OUT, OUT], "in>out"), "node 'out', field 'nodeId': another node"),
        (workflow([IN, OUT], "in>out in>otu"), "no node 'otu'; did you mean 'out'"),
        (workflow([IN, OUT], "in>out in:default>out"), "repeats the edge in -> out:default"),
        (workflow([IN, OUT], "in:left>out"), "has no port 'left'; it offers default"),
        (workflow([IN, delay(), OUT], "in>wait wait:error>out"), "set engine.onError to ROUTE"),
        (workflow([IN], ""), "Workflow must contain at least one TERMINAL node"),
        (workflow([OUT], ""), "Workflow must contain at least one TRIGGER node"),
        (workflow([IN, delay(), OUT], "in>out wait>out"), "node 'wait': has no incoming edge"),
        (workflow([IN, delay(), OUT], "in>out in>wait"), "node 'wait': leads nowhere"),
        (workflow([IN, OUT, delay()], "in>out out>wait"), "a terminal cannot have an outgoing"),
        (workflow([IN, delay(), OUT], "in>wait wait>in in>out"), "a trigger cannot have"),
        (workflow([IN, delay("a"), delay("b"), OUT], "in>a a>b b>a b>out"), "has a cycle"),
        (chain(*(delay(str(n)) for n in range(499))), "has 501 nodes; the limit is 500"),
        (chain(id="a/b"), "field 'workflowId': must not contain"),
        (chain(delay(delayMS=5)), "field 'delayMS': unknown key; did you mean 'delayMs'"),
        (chain(delay(delayMs=0)), "field 'delayMs': must be > 0"),
        (chain(delay(delayMs=True)), "field 'delayMs': expected a number"),
        (chain(delay(timeoutSeconds="soon")), "field 'timeoutSeconds': expected a number"),
        (chain({"nodeId": "x", "type": "DELAY", "config": [1]}), "field 'config': expected"),
        (chain(node("f", "PYTHON", function="os.system")), "no Python function is bound"),
        (
            workflow([IN, node("out", "RESULT_TERMINAL", engine={"retry": {}})]),
            "only to processors",
        ),
    ],
)
async def test_a_fault_is_named_with_its_place(engine, flow, expected):
    assert any(expected in problem for problem in await problems(engine, flow))


@pytest.mark.parametrize(
    ("policy", "field"),
    [
        ({"retries": 3}, "engine.retries"),
        ({"retry": {"maxAttempts": 11}}, "engine.retry.maxAttempts"),
        ({"retry": {"maxAttempts": 1.5}}, "engine.retry.maxAttempts"),
        ({"retry": {"backoffMs": 20_000}}, "engine.retry.backoffMs"),
        ({"retry": {"maxBackoffMs": 30_000}}, "engine.retry.maxBackoffMs"),
        ({"retry": {"retryOn": ["A"], "noRetryOn": ["A"]}}, "engine.retry.retryOn"),
        ({"retry": {"retryOn": ["A", 1]}}, "engine.retry.retryOn[1]"),
        ({"onError": "IGNORE"}, "engine.onError"),
        ({"elementTimeoutMs": 30_000}, "engine.elementTimeoutMs"),
        ({"elementTimeoutMs": 500, "deadlineMs": 500}, "engine.elementTimeoutMs"),
        ({"failureBudget": {"maxFailures": 1, "windowMs": 1}}, "engine.failureBudget"),
        ({"edgeBuffer": {"size": 100_001}}, "engine.edgeBuffer.size"),
        ("fast", "engine"),
    ],
)
async def test_a_bad_engine_option_is_named(engine, policy, field):
    [problem] = await engine.validate(session(chain(delay(engine=policy))))
    assert (problem.workflow, problem.node, problem.field) == ("flow", "wait", field)


async def test_every_problem_is_reported_and_nothing_is_saved(engine):
    first = chain(delay("a", delayMs=-1, extra=1), node("b", "FILTER", condition="1 +* 2"))
    broken = session(first, chain(node("c", "NOPE"), id="second")) | {"tags": {"env": 1}}
    with pytest.raises(yukta.Invalid, match="position") as refused:
        await engine.load(broken)
    assert {(p.workflow, p.node, p.field) for p in refused.value.problems} == {
        (None, None, "tags[env]"),
        ("flow", "a", "delayMs"),
        ("flow", "a", "extra"),
        ("flow", "b", "condition"),
        ("second", "c", "type"),
    }
    assert await engine.sessions() == []


async def test_a_port_that_no_edge_takes_is_only_a_warning(engine):
    flow = chain(delay(engine={"onError": "ROUTE"}))
    [warning] = await engine.validate(session(flow))
    assert warning.warning
    assert "port 'error'" in warning.message
    assert await results(engine, flow) == [{}]


async def test_a_session_comes_back_as_it_was_loaded(engine, tmp_path):
    flow = workflow([{"nodeId": "in", "type": "api-trigger", "color": "sky", "group": "g"}, OUT])
    flow["nodes"][1] = {"nodeId": "out", "type": "RESULT_TERMINAL"}
    written = session(flow | {"groupColors": {"g": "red"}}) | {"name": "Café", "tags": {"a": "b"}}
    path = tmp_path / "my session.json"
    text = json.dumps(written, indent=1, ensure_ascii=False)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert await (await engine.load(path)).to_json() == written


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('{\n "sessionId": }', "line 2, column 15"),
        ("[" * 100_000, "more than 200 levels"),
        ('{"a": 1, "a": 2}', "'a' appears twice"),
        ("[]", "a session is a JSON object"),
        ('{"sessionId": "s"}', "at least one workflow"),
        (json.dumps({"sessionId": "s", "workflows": {"x": chain()}}), "must equal its key"),
    ],
    ids=range(6),
)
async def test_a_bad_file_is_refused_clearly(engine, tmp_path, text, fault):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(yukta.Invalid, match=fault):
        await engine.load(tmp_path / "s.json")


async def test_hints_at_many_misspelt_ids_take_few_comparisons(engine, monkeypatch):
    compared, ratio = [], difflib.SequenceMatcher.ratio
    monkeypatch.setattr(difflib.SequenceMatcher, "ratio", lambda m: compared.append(1) or ratio(m))
    flow = chain(*(delay(f"wait-{number}") for number in range(100)))
    flow["edges"] += [{"source": "in", "target": f"wiat-{number}"} for number in range(42, 142)]
    found = await problems(engine, flow)
    assert found[0].endswith("there is no node 'wiat-42'; did you mean 'wait-42'?")
    assert len(found) == 100 and len(compared) < 1000
