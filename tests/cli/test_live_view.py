import re
import signal

from tests.helpers import chain, node, session


def plain(shown):
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", shown)


def test_progress_and_log_show_while_the_run_works_and_their_text_stays_text(cli):
    file = cli.write(
        "flow.py",
        """
        import trio, yukta
        def count(_):
            yield from range(1200)
        async def linger(numbers, ctx):
            print("printed \\x1b]0;title\\x07")
            ctx.log("[bold]logged[/oops] \\x1b[2J")
            await trio.sleep_forever()
        flow = yukta.Workflow("w")
        flow.input.then(count).collect().then(linger, id="[red]slow\\x1b[2J").output()
        """,
    )
    running = cli.on_terminal("run", file)
    running.expect(r"[bold]logged[/oops] \u001b[2J")
    running.expect("1,200 in")
    running.process.send_signal(signal.SIGINT)
    done = running.finish()
    assert (done.code, done.stdout) == (130, "")
    assert re.search(r"\[red]slow\\u001b\[2J +RUNNING +1 in", plain(done.stderr))
    assert r"printed \u001b]0;title\u0007" in done.stderr
    assert "\x1b[2J" not in done.stderr
    assert "w  STOPPED" in plain(done.stderr)


def test_500_nodes_fit_the_screen_with_the_failed_one_in_view(cli):
    steps = [node(f"step{n}", "FILTER", condition="true") for n in range(498)]
    steps[300] = node("broken", "FILTER", condition="1 / 0 == 1")
    done = cli.on_terminal("run", cli.write("s.json", session(chain(*steps)))).finish()
    view = plain(done.stderr).rpartition("flow  FAILURE")[2].partition("error:")[0]
    assert re.search(r"broken +FAILURE", view)
    assert "of 500 nodes: 301 SUCCESS" in view
    assert view.count("\n") < 24
