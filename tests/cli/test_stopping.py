import os
import signal

import pytest

from tests.helpers import chain, node, session


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_and_its_child_process(cli, number):
    script = "echo $$ > pid; echo started; exec sleep 60"
    sleeper = node("sleeper", "PROCESS_EXECUTOR", command=["sh", "-c", script])
    file = cli.write("s.json", session(chain(sleeper)))
    running = cli.on_pipes("run", file, "--json", "--yukta.process.allowed-commands=sh")
    running.expect("sleeper: started")
    running.process.send_signal(number)
    done = running.finish()
    assert (done.code, done.summary["status"]) == (128 + number, "STOPPED")
    assert "Traceback" not in done.stderr
    with pytest.raises(ProcessLookupError):
        os.kill(int((cli.folder / "pid").read_text()), 0)


def test_a_second_ctrl_c_ends_a_function_that_blocks_the_loop(cli):
    file = cli.write(
        "flow.py",
        """
        import time, yukta
        @yukta.node(pure=True)
        def spin(_):
            while True:
                print("spinning")
                time.sleep(0.05)
        flow = yukta.Workflow("w")
        flow.input.then(spin).output()
        """,
    )
    running = cli.on_pipes("run", file)
    running.expect("spinning")
    # Signals of one kind may merge, so two kinds stand for the two presses.
    running.process.send_signal(signal.SIGINT)
    running.process.send_signal(signal.SIGTERM)
    done = running.finish()
    assert done.code == 130
    assert "Traceback" not in done.stderr
