"""Logs, results, statuses and events, also over connections that break."""

import select

import pytest

from tests.cli.client.rig import answering, cut, once_open
from tests.helpers import chain, node, workflow
from tests.http.samples import SPLIT, WAIT, WAITING

LOGGING = workflow([node("in", "API_TRIGGER"), SPLIT, node("out", "CONSOLE_TERMINAL")])
TALKING = workflow([node("in", "API_TRIGGER"), WAIT, node("out", "CONSOLE_TERMINAL")])
HOSTILE = "a\x1b]0:title\x07\x9b2J\r\u202e\nerror: forged"


def approving(rig, run):
    async def approve():
        session = await rig.server.engine.session(rig.session)
        await (await session.approvals(run))[0].answer("approve")

    return once_open(approve)


def test_logs_and_results_of_a_finished_run(rig):
    rig.save(LOGGING)
    rig.finished(run := rig.start({"items": ["a", {"b": 1}]}))
    assert "Consuming message: a\n" in rig.text(f"logs S {run}")
    entries = rig.json_lines(f"logs S {run} --entries --node out")
    assert [each["message"][:9] for each in entries] == ["Consuming"] * 2
    assert rig.rows(f"logs S {run} --entries --node out")[0][1:3] == ["INFO", "out"]
    assert rig.text(f"result S {run}") == 'out: "a"\nout: {"b":1}\n'
    assert rig.text(f"result S {run} --node out") == '"a"\n{"b":1}\n'
    results = rig.json(f"result S {run}")
    assert (results["complete"], results["status"]) == (True, "SUCCESS")
    assert results["events"] == rig.json_lines(f"result S {run} --follow")


def test_results_larger_than_a_page_or_an_event_buffer_come_whole(rig):
    async def start_large(engine):
        session = await engine.session(rig.session)
        return (await session.start("flow", {"items": ["x" * 3_000_000] * 4})).id

    rig.save(chain(SPLIT))
    rig.finished(run := rig.server.on_loop(start_large))
    for line in ("result", "result --follow"):
        assert list(map(len, rig.text(f"{line} S {run} --node out").split())) == [3_000_002] * 4


def test_results_so_far_say_that_more_may_come(rig):
    rig.save(WAITING)
    done = rig(f"result S {rig.waiting()}")
    assert (done.code, done.stdout, done.stderr) == (0, "", "warning: the run has not ended\n")


@pytest.mark.parametrize("orderly", [True, False])
@pytest.mark.parametrize(
    ("line", "part"),
    [
        ("logs", "/logs"),
        ("result --follow", "/results"),
        ("workflow status-stream --include-history", "/stream"),
    ],
)
def test_a_broken_stream_goes_on_with_no_gap_and_no_repeat(rig, line, part, orderly):
    rig.save(LOGGING)
    rig.finished(run := rig.start({"items": list(range(6))}))
    line += f" S {run} --retry-wait 1ms -o json"
    whole = rig.text(line)
    faults = [cut(1, orderly), answering(503), answering(502), cut(1, orderly)]
    rig.server.faults += [(part, fault) for fault in faults]
    done = rig(line)
    assert (done.code, done.stdout, rig.server.faults) == (0, whole, [])
    assert done.stderr.count("reconnecting") == 1


def test_a_stream_gives_up_on_a_server_that_stays_away(rig):
    rig.save(LOGGING)
    rig.finished(run := rig.start({"items": [1, 2]}))
    rig.server.faults += [("/logs", cut(1, True))] + [("/logs", answering(503))] * 16
    done = rig(f"logs S {run} --retry-wait 0")
    assert (done.code, len(done.stdout.splitlines())) == (4, 1)


def test_a_result_reaches_a_pipe_while_its_run_goes_on(rig, cli):
    nodes = [*WAITING["nodes"], node("early", "RESULT_TERMINAL")]
    rig.save(workflow(nodes, "in>early in>wait wait>copy copy>out"))
    cli.environment |= rig.environment | {"PYTHONUNBUFFERED": ""}
    stdout = cli.on_pipes("result", rig.session, rig.waiting(7), "--follow").process.stdout
    assert select.select([stdout], [], [], 30)[0]
    assert stdout.readline() == b"early: 7\n"


def test_a_live_run_is_followed_to_its_end(rig):
    rig.save(WAITING)
    rig.server.faults.append(("/stream", approving(rig, run := rig.waiting())))
    lines = rig.text(f"workflow status-stream S {run}").splitlines()
    assert "  wait SUCCESS" in lines
    assert lines[-1] == "run SUCCESS"


@pytest.mark.parametrize(
    ("options", "types"),
    [
        ("", {"NodeStatusChanged", "WorkflowStatusChanged", "ControlOutcome", "LogLine"}),
        ("--no-logs", {"NodeStatusChanged", "WorkflowStatusChanged", "ControlOutcome"}),
        ("--quiet", {"WorkflowStatusChanged"}),
        ("--type LogLine", {"LogLine"}),
    ],
)
def test_events_are_watched_until_the_run_is_done(rig, options, types):
    rig.save(TALKING)
    rig.server.faults.append(("/events", approving(rig, run := rig.waiting())))
    events = rig.json_lines(f"controlbus watch --execution {run} --until-done {options}")
    assert {each["type"] for each in events} == types


def test_watching_ends_with_a_run_that_was_over_before(rig):
    rig.save(WAITING)
    rig.text(f"workflow executions stop {(run := rig.waiting())}")
    rig.finished(run)
    assert "ended STOPPED" in rig.error(1, f"controlbus watch --execution {run} --until-done")
    rig.error(3, "controlbus watch --execution nope")
    rig.error(2, "controlbus watch --until-done")


def test_watching_ends_with_a_run_that_ends_just_before_the_feed_opens(rig):
    async def stop_first(app, scope, receive, send):
        await (execution := await rig.server.engine.execution(run)).stop()
        await execution.wait()
        await app(scope, receive, send)

    rig.save(WAITING)
    run = rig.waiting()
    rig.server.faults.append(("/events", stop_first))
    assert "ended STOPPED" in rig(f"controlbus watch --execution {run} --until-done").stderr


def test_a_broken_feed_says_that_events_are_missed(rig):
    rig.save(TALKING)
    ended = answering(200, b"", [(b"content-type", b"text/event-stream")])
    rig.server.faults += [("/events", ended), ("/events", approving(rig, run := rig.waiting()))]
    done = rig(f"controlbus watch --execution {run} --until-done --retry-wait 0")
    assert (done.code, done.stdout.split()[-1]) == (0, "SUCCESS")
    assert "events are missed" in done.stderr


@pytest.mark.parametrize("output", ["table", "json"])
def test_text_from_runs_cannot_steer_the_terminal(rig, output):
    rig.save(TALKING | {"description": HOSTILE})
    run = rig.waiting(HOSTILE)
    rig.server.faults.append(("/events", approving(rig, run)))
    for line in (
        "session config S",
        "session workflow get S flow",
        "session workflow list S",
        "approvals list --session S",
        f"controlbus watch --execution {run} --until-done",
        f"logs S {run}",
        f"logs S {run} --entries",
        f"result S {run}",
        f"session get '{HOSTILE}'",
    ):
        done = rig(f"{line} -o {output}")
        printed = done.stdout + done.stderr
        assert "\\u001b]0:title" in printed, line
        assert printed.replace("\n", "").isprintable(), line
        assert "\nerror: forged" not in printed, line
