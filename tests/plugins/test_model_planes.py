"""The control planes that ask a model."""

import json
import logging

import pytest
import trio

import yukta
from tests.helpers import start
from tests.plugins.model_server import Says, answers, hangs, http, start_model_server

MODEL, RULES_FIRST = "yukta.control-plane.model.", "yukta.control-plane.rules-first.model."
RULES_FILE = "yukta.control-plane.rules-first.rules-file"


@pytest.fixture
async def server(nursery):
    return await start_model_server(nursery)


@pytest.fixture
def plane(server):
    def opened(keys=(), prefix=MODEL, **settings):
        keys = {"name": "m", "base-url": server.url, "events": "LogLine"} | dict(keys)
        settings |= {prefix + key: value for key, value in keys.items() if value is not None}
        settings["yukta.execution.shutdown-timeout"] = 0
        return yukta.open_engine(":memory:", settings=settings)

    return opened


def chooses(choice, probability=0.9):
    return answers(action={"choice": choice, "probabilities": {choice: probability}})


def talker(*lines):
    async def talk(_, ctx: yukta.Context):
        for line in lines:
            ctx.log(line)
        await trio.sleep_forever()

    flow = yukta.Workflow("talker")
    flow.input.then(talk).output()
    return flow


async def audit_of(engine, count=1):
    with trio.fail_after(20):
        while len(entries := await engine.audit()) < count:
            await trio.sleep(0.002)
    return [(each.command, each.actor, each.applied) for each in reversed(entries)]


async def test_by_default_the_model_hears_of_statuses_and_can_pause(server, plane):
    async def busy(_):
        await trio.sleep_forever()

    flow = yukta.Workflow("job")
    flow.input.then(busy).output()
    server.replies = [*[chooses("continue")] * 2, chooses("pause"), chooses("continue")]
    async with plane({"events": None}) as engine:
        run = await start(engine, flow, "private payload")
        assert await audit_of(engine) == [("PauseWorkflowCommand", "model-control-plane", True)]
        assert (await run.progress()).paused
        [status] = engine.supervisors()
    assert (status.kind, status.type) == ("CONTROL_PLANE", "ModelControlPlane")
    states = [each.body["state"] for each in server.seen]
    assert "The run of the workflow job is now RUNNING." in states
    assert any(each.startswith("The node input of type API_TRIGGER is now") for each in states)
    assert "private" not in repr(server.seen)
    assert list(server.seen[0].body["questions"]["action"]["criteria"]) == ["continue", "pause"]


async def test_a_weak_or_failed_answer_sends_nothing_and_tells_no_key(server, plane, caplog):
    caplog.set_level(logging.DEBUG)
    server.replies = [
        http(401, b"the key s3cr3t-marker is wrong", x_echo="s3cr3t-marker"),
        hangs,
        http(200, b"nonsense"),
        chooses("explode"),
        answers(action={"choice": "pause"}),
        chooses("pause", 0.59),
        chooses("pause", 0.6),
    ]
    async with plane({"timeout": "300ms", "api-key": "s3cr3t-marker"}) as engine:
        await start(engine, talker(*"abcdef", "g" * 9000))
        assert len(await audit_of(engine)) == 1
        assert len(server.seen) == 7
    assert len(server.seen[-1].body["state"]) == 8000
    assert caplog.text.count("model 'm' fails") == 1
    assert "answered 401" in caplog.text and "s3cr3t" not in caplog.text


async def test_a_chat_model_with_options_of_ones_own(server, plane):
    server.replies = [Says('{"action": {"choice": "halt", "probability": 0.8}}')]
    keys = {
        "backend": "llm",
        "provider": "ollama",
        "timeout": "30s",
        "instructions": "Is the disk full?",
        "options.go.description": "All is well",
        "options.halt.description": "No room is left",
        "options.halt.command": "stop",
    }
    async with plane(keys) as engine:
        await start(engine, talker("disk full"))
        assert await audit_of(engine) == [("StopWorkflowCommand", "model-control-plane", True)]
    system, user = (each["content"] for each in server.seen[0].body["messages"])
    assert "Is the disk full?" in system and "No room is left" in system
    assert "The node talk of type PYTHON logged: disk full" in user


async def test_rules_come_first_and_veto_the_model(server, plane, tmp_path):
    when = {"event": "LogLine", "if": "line == 'known'", "count": 2}
    rules = [
        {"id": "r", "when": when, "then": {"command": "PauseNode"}},
        {"id": "v", "deny": {"command": "PauseWorkflow"}},
    ]
    (file := tmp_path / "rules.json").write_text(json.dumps({"rules": rules}))
    server.replies = [chooses("continue"), chooses("pause")]
    async with plane(prefix=RULES_FIRST, **{RULES_FILE: file}) as engine:
        await start(engine, talker("known", "known", "strange"))
        assert await audit_of(engine, 2) == [
            ("PauseNodeCommand", "rules-first-control-plane", True),
            ("PauseWorkflowCommand", "rules-first-control-plane", False),
        ]
    assert [each.body["state"].split()[-1] for each in server.seen] == ["known", "strange"]


BAD_KEYS = [
    ({"backend": "LLM"}, "provider"),
    ({"provider": "openai"}, "provider"),
    ({"base-url": "nowhere"}, "base-url"),
    ({"api-key": "a\nb"}, "api-key"),
    ({"events": "Weather"}, "events[0]"),
    ({"options.a.description": "A"}, "options"),
    ({"options.a": "A"}, "options.a"),
    ({"options.a.description": "A", "options.b.command": "STOP"}, "options.b.description"),
]


async def test_bad_settings_stop_the_start(plane):
    for keys, field in BAD_KEYS:
        with pytest.raises(yukta.Invalid) as refused:
            async with plane(keys):
                pass
        assert [each.field for each in refused.value.problems] == [MODEL + field]


async def test_rules_first_needs_both_its_halves(plane):
    for keys, settings, field in [
        ({}, {}, RULES_FILE),
        ({"name": None}, {RULES_FILE: "rules.json"}, RULES_FIRST + "name"),
    ]:
        with pytest.raises(yukta.Invalid) as refused:
            async with plane(keys, RULES_FIRST, **settings):
                pass
        assert [each.field for each in refused.value.problems] == [field]
