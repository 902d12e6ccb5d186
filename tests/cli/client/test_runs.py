"""Starting, listing and steering runs."""

import pytest

from tests.cli.client.rig import Rig, Server
from tests.helpers import chain, node
from tests.http.samples import COPY, SPLIT, WAIT, WAITING

FAILING = chain(node("bad", "MAPPER", mode="PROJECTION", mapping={"x": "1 / payload.n"}))


def test_a_start_takes_a_payload_and_a_key(rig, tmp_path):
    rig.save(chain())
    (file := tmp_path / "payload.json").write_text('{"n": "é"}', "utf-8-sig")
    line = f"workflow start S flow --idempotency-key clé --payload-file {file}"
    run = rig.json(line)["executionId"]
    assert rig.text(line) == f"Workflow start accepted: {run}\n"
    assert rig.text(f"{line} --wait") == 'out: {"n":"é"}\n'
    assert run in rig.error(1, "workflow start S flow --idempotency-key clé")
    rig.error(2, f"{line} --payload 1")
    rig.error(2, "workflow start S flow --payload {")
    rig.error(2, "workflow start S flow --idempotency-key ''")
    rig.error(3, "workflow start S nope")


def test_a_start_can_wait_for_the_outcome(rig):
    rig.save(chain(SPLIT), FAILING | {"workflowId": "failing"})
    outcome = rig.json("workflow start S flow --wait --payload-file -", stdin='{"items": [1, 2]}')
    assert (outcome["status"], outcome["results"]) == ("SUCCESS", {"out": [1, 2]})
    done = rig("workflow start S failing --wait -o json --payload", {"n": 0})
    assert (done.code, done.summary["status"]) == (1, "FAILURE")
    assert "ended FAILURE" in done.stderr


def test_runs_are_listed_over_several_pages(rig):
    rig.save(chain(), WAITING | {"workflowId": "waiting"})

    async def start_many(engine):
        session = await engine.session(rig.session)
        return [(await session.start("flow")).id for _ in range(1003)][::-1]

    ids, waiting = rig.server.on_loop(start_many), rig.waiting(workflow="waiting")
    listed = rig.json("session workflow executions S flow --limit 0")
    assert [each["executionId"] for each in listed] == ids
    done = rig("workflow history S --limit 2")
    assert [line.split()[0] for line in done.stdout.splitlines()[1:]] == [waiting, ids[0]]
    assert "more than 2" in done.stderr
    [found] = rig.json("workflow executions search --session S --workflow waiting --status RUNNING")
    assert found["executionId"] == waiting


def test_a_run_is_paused_resumed_restarted_and_stopped(rig):
    rig.save(WAITING)
    run = rig.waiting()
    assert rig.json(f"workflow pause S {run}") == {"executionId": run}
    assert ["Control", "state", "PAUSED"] in rig.rows(f"workflow status S {run}")
    rig.text(f"workflow resume S {run}")
    assert rig.json(f"workflow status S {run}")["controlState"] == "RESUMED"
    rig.text(f"workflow executions stop {run} --mode cancel")
    assert rig.finished(run)["status"] == "STOPPED"
    again = rig.json(f"workflow executions restart {run}")["executionId"]
    rig.approve(again)
    rig.finished(again)
    from_copy = rig.json(f"workflow executions restart {again} copy")["executionId"]
    assert rig.finished(from_copy)["status"] == "SUCCESS"  # with no second approval
    live = rig.waiting()
    assert rig.json("workflow stop S flow --mode KILL") == {"executionIds": [live]}
    commands = [row[1] for row in rig.rows(f"controlbus audit --execution {run} --limit 9")[1:]]
    assert commands[-2:] == ["ResumeWorkflowCommand", "PauseWorkflowCommand"]


@pytest.mark.parametrize(
    "line",
    [
        "workflow pause",
        "workflow status",
        "workflow status-stream",
        "logs",
        "result",
        "result --follow",
    ],
)
def test_an_unknown_run_and_one_of_another_session_are_not_found(rig, line):
    rig.save(WAITING)
    run = rig.waiting()
    assert "nope" in rig.error(3, f"{line} S nope")
    rig.error(3, f"{line} other {run}")
    assert rig.json(f"workflow status S {run}")["controlState"] is None


def test_limits_and_priorities(rig):
    rig.save(WAITING, chain(node("pump", "PUMP"), id="busy"))
    try:
        rig.text("scheduler set --max-concurrent 500 --max-per-workflow 7")
        caps = rig.json("scheduler set --max-per-workflow 1")
        assert caps == {"maxConcurrent": 500, "maxPerWorkflow": 1}
        _, queued = rig.start(workflow="busy"), rig.start(workflow="busy")
        assert ["Queued", "1"] in rig.rows("scheduler limits")
        assert rig.json(f"workflow executions priority {queued} -5") == {"executionId": queued}
    finally:
        rig.text("scheduler set --max-concurrent 0 --max-per-workflow 0")
    rig.error(2, "scheduler set")


def test_an_aborted_run_is_recovered(database):
    with Server(database) as server:
        (rig := Rig(server)).save(WAITING)
        run, session = rig.waiting(1), rig.session
    with Server(database, {"yukta.restart.auto-resume": False}) as server:
        (rig := Rig(server)).session = session
        assert rig.finished(run)["status"] == "ABORTED"
        rig.approve(new := rig.json(f"workflow executions recover {run}")["executionId"])
        assert rig.text(f"result S {new} --follow") == 'out: {"copied":1}\n'


def test_a_node_is_gated(rig):
    rig.save(WAITING)
    run = rig.waiting()
    for line, field, value in [
        ("pause S", "paused", True),
        ("resume S", "paused", None),
        ("skip S", "skipping", True),
        ("skip --skip=false S", "skipping", None),
        ("step enable S", "stepMode", True),
        ("step disable S", "stepMode", None),
        ("breakpoint --field payload.n --equals 'a b'", "breakpoint", ["payload.n", "a b"]),
        ("breakpoint --clear", "breakpoint", None),
    ]:
        rig.text(f"workflow node {line} {run} copy")
        assert rig.task(run, "copy").get("gate", {}).get(field) == value, line
    for wrong in ("", "--field a", "--clear --equals a"):
        rig.error(2, f"workflow node breakpoint {run} copy {wrong}")
    rig.error(3, f"workflow node pause S {run} nope")
    rig.text(f"workflow node step enable S {run} copy")
    rig.text(f"workflow node signal {run} wait --name go --decision approve --data x")
    rig.until(f"workflow status S {run}", lambda now: now["tasks"][2]["gate"]["waiting"])
    rig.text(f"workflow node step next S {run} copy")
    assert rig.finished(run)["status"] == "SUCCESS"


def test_a_failed_node_is_retried(rig):
    rig.save(FAILING)
    rig.finished(run := rig.start({"n": 0}))
    new = rig.json(f"workflow node retry {run} bad")["executionId"]
    assert rig.finished(new)["restartOf"] == run


def test_a_live_node_is_asked_and_stopped(rig):
    rig.save(chain(node("pump", "PUMP"), id="pumping"))
    run = rig.start(workflow="pumping")
    rig.until("controlbus nodes pumping", lambda nodes: nodes == ["pump"])
    assert ["pump"] in rig.rows("controlbus all-nodes")
    assert rig.json("controlbus heartbeat pumping pump")["traceId"] == run
    assert rig.json("controlbus command pumping pump", {"a": 1}) == {"payload": {"heard": {"a": 1}}}
    rig.text(f"workflow node stop S {run} pump --immediate --reason enough")
    rig.finished(run)
    rig.error(3, "controlbus heartbeat pumping pump")


def test_an_approval_is_answered_by_its_id(rig):
    echo = node("echo", "MAPPER", mode="PROJECTION", mapping={"said": "metadata['signal.data']"})
    rig.save(chain(WAIT, echo, COPY))
    first, second = rig.waiting({"text": "x" * 200}), rig.waiting()
    id = rig.approval_of(first)["approvalId"]
    assert [id, rig.session, first] in [row[:3] for row in rig.rows("approvals list")]
    assert "x" * 200 in rig.text(f"approvals get {id}")
    rig.error(1, f"approvals answer {id} aprove")
    rig.text(f"approvals answer {id} approve --data fine")
    assert '"said":"fine"' in rig.text(f"result S {first} --follow")
    assert [each["executionId"] for each in rig.json("approvals list --session S")] == [second]
    rig.error(3, f"approvals answer {id} approve")
