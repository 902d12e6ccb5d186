import pytest

from tests.helpers import chain, node, session

TWO_ORDERS = """
    import yukta
    def orders(_):
        yield from ["first", "second"]
    flow = yukta.Workflow("w")
    asked = flow.input.then(orders).approval("boss", decisions=["rush"])
    asked.output("yes")
    asked.port("rejected").output("no")
"""
EXPIRING = """
    import yukta
    flow = yukta.Workflow("w")
    hasty = flow.input.approval("hasty", timeout=2)  # it has to be shown first
    hasty.output("early")
    patient = hasty.port("expired").approval("patient")
    patient.output("yes")
    patient.port("rejected").output("no")
"""
# Another run is started on the same engine, as other users of a shared store would.
CROWDED = """
    import gc, yukta
    async def crowd(payload):
        engine = next(each for each in gc.get_objects() if type(each) is yukta.Engine)
        await (await engine.session("flow")).start("stranger")
        return payload
    def chatter(payload, ctx):
        ctx.log("not ours")
        return payload
    ours, stranger = yukta.Workflow("ours"), yukta.Workflow("stranger")
    ours.input.then(crowd).approval("mine").output()
    stranger.input.approval("theirs").output("asked")
    stranger.input.then(chatter).output("logged")
"""


def test_piped_lines_answer_in_order(cli):
    file = cli.write("flow.py", TWO_ORDERS)
    done = cli.run("run", file, "--json", stdin="\ufeffREJECT\r\n\r\nrush")
    assert done.results == {"yes": ["second"], "no": ["first"]}


@pytest.mark.parametrize(
    ("stdin", "reason"), [("", "stdin has ended"), ("rejct\napprove\n", "got 'rejct'")]
)
def test_without_a_usable_answer_the_run_is_stopped(cli, stdin, reason):
    done = cli.run("run", cli.write("flow.py", TWO_ORDERS), "--json", stdin=stdin)
    assert (done.code, done.summary["status"]) == (1, "STOPPED")
    assert done.summary["results"] == {"yes": [], "no": []}
    assert "error: Approval 'boss'" in done.stderr
    assert reason in done.stderr


def test_a_late_piped_line_does_not_answer_the_next_question(cli):
    running = cli.on_pipes("run", cli.write("flow.py", EXPIRING), "--json")
    running.expect("no longer open")
    done = running.finish("approve\nreject\n")
    assert done.results == {"early": [], "yes": [], "no": [{}]}


def test_sub_workflows_are_asked_for_and_logged(cli):
    child = chain(node("ask", "WAIT_FOR_SIGNAL", signal="go"), id="child")
    child["nodes"][-1]["type"] = "CONSOLE_TERMINAL"
    parent = chain(node("call", "SUB_WORKFLOW", workflowId="child"))
    file = cli.write("s.json", session(parent, child))
    done = cli.run("run", file, "--workflow", "flow", "--json", stdin="approve\n")
    assert done.results["out"][0]["status"] == "SUCCESS"
    assert "child/out: Consuming message" in done.stderr


def test_other_runs_of_the_session_are_left_alone(cli):
    done = cli.run("run", cli.write("flow.py", CROWDED), "--workflow", "ours", stdin="approve\n")
    assert (done.code, done.stdout) == (0, "{}\n")
    assert "theirs" not in done.stderr
    assert "not ours" not in done.stderr


def test_a_terminal_shows_the_payload_and_asks_again_after_a_bad_word(cli):
    running = cli.on_terminal("run", cli.write("flow.py", TWO_ORDERS), "--json")
    for shown, typed in [('"first"', "maybe"), ("got 'maybe'", "approve"), ('"second"', "reject")]:
        running.expect(shown)
        running.expect("Answer approve, reject or rush: ")
        running.type(f"{typed}\n")
    assert running.finish().results == {"yes": ["first"], "no": ["second"]}


def test_typing_for_an_expired_approval_is_forgotten(cli):
    running = cli.on_terminal("run", cli.write("flow.py", EXPIRING), "--json")
    running.expect("Answer")
    running.type("approve")
    running.expect("no longer open")
    running.expect("Answer")
    running.type("reject\n")
    assert running.finish().results == {"early": [], "yes": [], "no": [{}]}
