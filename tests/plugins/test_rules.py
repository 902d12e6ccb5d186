import contextlib
import json

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import yukta
from tests.helpers import chain, node, start, workflow
from yukta import events
from yukta.plugin import Supervisor
from yukta_plugins import rules as plugin

SUPERVISOR, PLANE = "yukta.supervisor.rules.file", "yukta.control-plane.rules.file"
WAITING = chain(node("ask", "WAIT_FOR_SIGNAL", signal="ok"))
PAUSE = {"command": "PauseWorkflow"}
FAILED_NODE = {"event": "NodeStatusChanged", "status": "FAILURE"}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "rules.json"


@pytest.fixture
def ruled(file):
    @contextlib.asynccontextmanager
    async def opened(*rules, setting=SUPERVISOR, **options):
        file.write_text(json.dumps({"rules": rules}))
        settings = {setting: file, "yukta.execution.shutdown-timeout": 0}
        async with yukta.open_engine(":memory:", settings=settings, **options) as engine:
            yield engine

    return opened


either = pytest.mark.parametrize("setting", [SUPERVISOR, PLANE])


def reaction(when, then=PAUSE, id="r"):
    return {"id": id, "when": when, "then": then}


def veto(command, id="v", **fields):
    return {"id": id, "deny": {"command": command, **fields}}


def talker(*lines):
    """Its node `talk` logs *lines* and then stays busy."""

    async def talk(_, ctx: yukta.Context):
        for line in lines:
            ctx.log(line)
        await trio.sleep_forever()

    flow = yukta.Workflow("talker")
    flow.input.then(talk).output()
    return flow


def failing(calls):
    async def fetch(_):
        calls.append("fetch")
        return 1

    async def check(_):
        calls.append("check")
        raise RuntimeError("no good")

    flow = yukta.Workflow("failing")
    flow.input.then(fetch).then(check).output()
    return flow


async def sent(engine):
    """The audit of the rules' own commands, oldest first, once all is quiet."""
    await wait_all_tasks_blocked()
    audit = reversed(await engine.audit())
    return [each for each in audit if each.actor in ("rules", "rule-control-plane")]


async def test_both_are_off_by_default_and_can_be_on_together(engine, file):
    assert engine.supervisors() == []
    file.write_text('{"rules": []}', encoding="utf-8-sig")
    async with yukta.open_engine(":memory:", settings={SUPERVISOR: file, PLANE: file}) as both:
        assert [(each.id, each.kind, each.type) for each in both.supervisors()] == [
            ("rule-control-plane", "CONTROL_PLANE", "RuleControlPlane"),
            ("rules", "SUPERVISOR", "RuleSupervisor"),
        ]


@pytest.mark.parametrize(
    ("when", "times"),
    [
        ({"event": "LogLine"}, 3),
        ({"event": "LogLine", "nodeId": "talk", "workflowId": "talker"}, 3),
        ({"event": "LogLine", "nodeId": "Talk"}, 0),
        ({"workflowId": "other"}, 0),
        ({"event": "WorkflowStatusChanged", "status": "RUNNING"}, 1),
        ({"status": "RUNNING", "nodeId": "talk"}, 1),
        ({"status": "FAILURE"}, 0),
        ({"if": "line == 'a'"}, 2),
        ({"if": "line == 'b' and level == 'INFO' and executionId != null and attempt == 0"}, 1),
        ({"if": "line == 'b' and timestamp != null"}, 1),
        ({"if": "status == 'RUNNING' and nodeId == 'talk' and metadata['x'] == null"}, 1),
        ({"if": "status == 'RUNNING' and nodeId == 'talk' and metadata.x == null"}, 0),
        ({"event": "LogLine", "count": 2}, 1),
        ({"event": "LogLine", "count": 4}, 0),
    ],
)
async def test_when(ruled, when, times):
    async with ruled(reaction(when)) as engine:
        run = await start(engine, talker("a", "b", "a"))
        assert len(await sent(engine)) == times
        assert (await run.progress()).paused == bool(times)


async def test_module_is_the_nodes_type(ruled):
    when = {"module": "WAIT_FOR_SIGNAL", "status": "RUNNING"}
    async with ruled(reaction(when, {"command": "PauseNode"})) as engine:
        await start(engine, WAITING)
        assert [each.node_id for each in await sent(engine)] == ["ask"]


@pytest.mark.parametrize(("window", "scale"), [({}, 6), ({"withinSeconds": 10}, 1)])
async def test_the_window_slides_and_each_run_has_its_own_count(ruled, window, scale):
    now = 1000.0
    when = {"if": "command == 'ResumeWorkflowCommand' and actor == 'ops' and applied", "count": 3}
    async with ruled(reaction(when | window), clock=lambda: now) as engine:
        run, other = await start(engine, WAITING), await start(engine, WAITING)
        await other.resume(by="ops")
        await other.resume(by="ops")
        fired = []
        for gap in (0, 8, 4, 4, 1):
            now += gap * scale
            await run.resume(by="ops")
            fired.append(len(await sent(engine)))
        assert fired == [0, 0, 0, 1, 1]


async def test_counts_are_forgotten_when_the_run_is_over(ruled):
    async with ruled(reaction({"if": "actor == 'ops'", "count": 2})) as engine:
        run = await start(engine, WAITING)
        await run.resume(by="ops")
        await run.stop("CANCEL")
        await run.stop(by="ops")
        assert await sent(engine) == []
        await run.stop(by="ops")
        assert len(await sent(engine)) == 1


class Recorder(Supervisor):
    id = "recorder"

    def __init__(self):
        self.commands = []

    @yukta.hookimpl
    def yukta_supervisors(self):
        return [self]

    async def review(self, command):
        self.commands.append(command)


@either
@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ({"command": "pauseworkflow"}, ("PauseWorkflow", None, None, False, None)),
        ({"command": "RESUMEWORKFLOW"}, ("ResumeWorkflow", None, None, False, None)),
        ({"command": "PauseNode"}, ("PauseNode", "talk", None, False, None)),
        ({"command": "ResumeNode"}, ("ResumeNode", "talk", None, False, None)),
        ({"command": "StopNode"}, ("StopNode", "talk", None, False, "Stopped by rule")),
        (
            {"command": "StopNode", "immediate": True, "reason": "enough"},
            ("StopNode", "talk", None, True, "enough"),
        ),
        ({"command": "StopWorkflow"}, ("StopWorkflow", None, None, False, "Stopped by rule")),
        (
            {"command": "StopWorkflow", "mode": "cancel", "reason": "no space"},
            ("StopWorkflow", None, "CANCEL", False, "no space"),
        ),
    ],
)
async def test_then(ruled, setting, then, expected):
    recorder, rule = Recorder(), reaction({"if": "line == 'go'"}, then)
    async with ruled(rule, setting=setting, plugins=[recorder]) as engine:
        run = await start(engine, talker("go"))
        [entry], [got] = await sent(engine), recorder.commands
        assert (entry.execution_id, entry.applied) == (run.id, True)
        assert (got.action, got.node_id, got.mode, got.immediate, got.reason) == expected


async def test_all_reactions_that_fire_send_in_file_order(ruled):
    names = ["ResumeNode", "PauseWorkflow", "PauseNode"]
    rules = [reaction({"event": "LogLine"}, {"command": name}, name) for name in names]
    async with ruled(*rules) as engine:
        await start(engine, talker("go"))
        assert [each.command for each in await sent(engine)] == [f"{n}Command" for n in names]


@either
@pytest.mark.parametrize(
    ("then", "redone"),
    [
        ({"command": "Restart"}, ["fetch", "check"]),
        ({"command": "RestartFromNode"}, ["check"]),
        ({"command": "RestartFromNode", "from": "fetch"}, ["fetch", "check"]),
        ({"command": "RestartFromNode", "from": "START"}, ["fetch", "check"]),
    ],
)
async def test_attempt_limits_restarts(ruled, setting, then, redone):
    calls, rule = [], reaction(FAILED_NODE | {"if": "attempt < 2"}, then)
    async with ruled(rule, setting=setting) as engine:
        await start(engine, failing(calls))
        assert [each.applied for each in await sent(engine)] == [True, True]
        assert calls == ["fetch", "check", *redone, *redone]


@either
async def test_a_failure_that_is_several_events_restarts_its_run_once(ruled, setting):
    rule = reaction({"status": "FAILURE", "if": "attempt < 2"}, {"command": "Restart"})
    async with ruled(rule, setting=setting) as engine:
        await start(engine, failing([]))
        await sent(engine)
        assert len(await engine.executions()) == 3


@pytest.mark.parametrize(("origin", "nodes"), [("pass", ["pass", "pass"]), (None, [])])
async def test_from_reads_the_events_metadata(ruled, caplog, origin, nodes):
    end = node("end", "OUTCOME_TERMINAL", outcome="RETRY", restartFrom=origin)
    flow = workflow([node("in", "API_TRIGGER"), node("pass", "FILTER", condition="true"), end])
    when = {"if": "metadata['outcome'] == 'RETRY' and attempt < 2"}
    then = {"command": "RestartFromNode", "from": "metadata.restartFrom"}
    async with ruled(reaction(when, then)) as engine:
        await start(engine, flow, {})
        assert [each.node_id for each in await sent(engine) if each.applied] == nodes
        assert ("names no node" in caplog.text) == (not nodes)


async def test_attempt_outlasts_the_run(ruled):
    again = reaction(FAILED_NODE | {"if": "attempt == 0"}, {"command": "Restart"})
    async with ruled(again, veto("Restart", **{"if": "attempt > 0"})) as engine:
        first = await start(engine, failing([]))
        await sent(engine)
        [second] = {each.execution_id for each in await engine.executions()} - {first.id}
        with pytest.raises(yukta.Vetoed):
            await (await engine.execution(second)).restart()


@either
@pytest.mark.parametrize("name", ["SkipNode", "skipnode", "SKIPNODECOMMAND"])
async def test_the_first_veto_that_applies_wins(ruled, setting, name):
    rules = (
        veto(name, "a", reason="not that one", **{"if": "nodeId == 'other'"}),
        veto(name, "b", reason="it must run", **{"if": "nodeId == 'ask' and actor == 'ops'"}),
        veto(name, "c"),
    )
    async with ruled(*rules, setting=setting) as engine:
        run = await start(engine, WAITING)
        with pytest.raises(yukta.Vetoed, match=r"^it must run$"):
            await run.node("ask").skip(by="ops")
        with pytest.raises(yukta.Vetoed, match=r"^denied by rule c$"):
            await run.node("ask").skip()
        await run.pause()
        assert [each.applied for each in await engine.audit()] == [True, False, False]


async def test_a_veto_reads_the_commands_fields(ruled):
    stops = veto("StopWorkflow", "a", **{"if": "mode == 'KILL' or reason == null"})
    abrupt = veto("StopNode", "b", **{"if": "immediate and executionId != null"})
    async with ruled(stops, abrupt) as engine:
        run = await start(engine, WAITING)
        for refused in (
            run.stop,
            lambda: run.stop("KILL", reason="stuck"),
            lambda: run.node("ask").stop(immediate=True),
        ):
            with pytest.raises(yukta.Vetoed):
                await refused()
        await run.node("ask").stop()
        await run.stop("CANCEL", reason="stuck")


async def test_a_veto_sees_the_default_mode_of_a_rules_own_stop(ruled):
    halt = reaction({"event": "LogLine"}, {"command": "StopWorkflow"})
    async with ruled(halt, veto("StopWorkflow", **{"if": "mode == 'DRAIN'"})) as engine:
        await start(engine, talker("go"))
        assert [each.reason for each in await sent(engine)] == ["denied by rule v"]
        assert engine.supervisors()[0].rejected == 1


async def test_a_veto_whose_condition_fails_denies_and_warns_once(ruled, caplog):
    async with ruled(veto("StopWorkflow", **{"if": "executionId.x == 1"})) as engine:
        run = await start(engine, WAITING)
        for _ in range(2):
            with pytest.raises(yukta.Vetoed, match="denied by rule v"):
                await run.stop()
    assert caplog.text.count("Rule 'v' denies where its condition fails") == 1


@pytest.mark.parametrize(
    ("rule", "types"),
    [
        (veto("SetLimits"), set()),
        (reaction({"event": "LogLine"}), {events.LogLine}),
        (reaction({"event": "LogLine", "count": 2}), {events.LogLine, events.RunOver}),
        (reaction({"status": "ERROR"}), {events.NodeStatusChanged, events.WorkflowStatusChanged}),
        (reaction({}, {"command": "PauseNode"}), {events.NodeStatusChanged, events.LogLine}),
    ],
)
def test_only_the_events_that_rules_need_are_asked_for(file, rule, types):
    file.write_text(json.dumps({"rules": [rule]}))
    groups = yukta.Settings({SUPERVISOR: file}).read([plugin.yukta_settings().load()])
    [supervisor] = plugin.yukta_supervisors(groups)
    assert set(supervisor.event_types) == types


async def refusal(opening):
    with pytest.raises(yukta.Invalid) as caught:
        async with opening:
            pass
    return caught.value


@pytest.mark.parametrize(
    ("rule", "field", "text"),
    [
        ({"id": "r"}, "", "either 'when' with 'then', or 'deny'"),
        (reaction({}) | veto("Restart", "r"), "", "either 'when' with 'then', or 'deny'"),
        ({"id": "r", "when": {}}, ".then", "is required with 'when'"),
        ({"id": "r", "then": PAUSE}, ".when", "is required with 'then'"),
        (reaction({}) | {"note": ""}, ".note", "unknown key"),
        (reaction({"node": "a"}), ".when.node", "did you mean 'nodeId'"),
        (reaction({"event": "LogLines"}), ".when.event", "did you mean 'LogLine'"),
        (reaction({"status": "failure"}), ".when.status", "did you mean 'FAILURE'"),
        (reaction({"event": "LogLine", "status": "ERROR"}), ".when.status", "LogLine has none"),
        (reaction({"if": "line =="}), ".when.if", "position"),
        (reaction({"count": 0}), ".when.count", "must be >= 1"),
        (reaction({"withinSeconds": 0}), ".when.withinSeconds", "must be > 0"),
        (reaction({}, {}), ".then.command", "is required"),
        (reaction({}, {"command": "PauseWorkflo"}), ".then.command", "mean 'PauseWorkflow'"),
        (reaction({}, {"command": "SkipNode"}), ".then.command", "expected one of"),
        (reaction({}, {"command": "StopWorkflow", "mode": "NOW"}), ".then.mode", "DRAIN, CANCEL"),
        (reaction({}, PAUSE | {"mode": "KILL"}), ".then.mode", "belongs to StopWorkflow"),
        (reaction({}, PAUSE | {"immediate": True}), ".then.immediate", "belongs to StopNode"),
        (reaction({}, PAUSE | {"from": "a"}), ".then.from", "belongs to RestartFromNode"),
        (
            reaction({"event": "WorkflowStatusChanged"}, {"command": "PauseNode"}),
            ".then.command",
            "needs the event's nodeId",
        ),
        (
            reaction({"event": "LogLine"}, {"command": "RestartFromNode", "from": "metadata.a"}),
            ".then.from",
            "needs the event's metadata",
        ),
        ({"id": "r", "deny": {}}, ".deny.command", "is required"),
        (veto("SkipNod", "r"), ".deny.command", "did you mean 'SkipNode'"),
        (veto("SkipNode", "r", **{"if": "actor = 'x'"}), ".deny.if", "position"),
        (veto("SkipNode", "r", **{"if": "!(actr == 'x')"}), ".deny.if", "'actor'"),
        (reaction(FAILED_NODE | {"if": "line == 'x'"}), ".when.if", "no field 'line'"),
        (reaction({"if": "metadata.all.?[x > 1].isEmpty()"}), ".when.if", "isEmpty()"),
    ],
)
async def test_a_bad_rule_is_refused_with_its_file_id_and_field(ruled, file, rule, field, text):
    [problem] = (await refusal(ruled(rule))).problems
    assert problem.field == f"rules[0]{field}"
    assert text in problem.message
    assert f"rule 'r' in {file}" in problem.message


@either
async def test_every_problem_is_reported(ruled, setting):
    twice = reaction({"event": "Log", "count": "many"}, {"command": "Halt"}, "v")
    error = await refusal(ruled(veto("Restart"), twice, veto("Restart", " "), 7, setting=setting))
    assert [each.field for each in error.problems] == [
        "rules[1].id",
        "rules[1].when.event",
        "rules[1].when.count",
        "rules[1].then.command",
        "rules[2].id",
        "rules[3]",
    ]


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (None, "cannot read"),
        ('{"rules": [}', "line 1, column 12"),
        ("[]", "expected"),
        ("{}", "is required"),
        ('{"rules": {}}', "expected"),
        ('{"rules": [], "version": 1}', "unknown key"),
    ],
)
async def test_a_bad_file_is_refused_by_name(file, content, text):
    if content is not None:
        file.write_text(content)
    error = await refusal(yukta.open_engine(":memory:", settings={SUPERVISOR: file, PLANE: file}))
    [problem] = error.problems
    assert text in problem.message
    assert str(file) in problem.message
