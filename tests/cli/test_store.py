from tests.helpers import chain, node, session


def test_a_run_without_an_answer_stays_in_the_store_and_its_key_returns_to_it(cli, database):
    file = cli.write("s.json", session(chain(node("ask", "WAIT_FOR_SIGNAL", signal="ok"))))
    arguments = "run", file, f"--store={database}", "--key=k", "--payload=7", "--json"
    first = cli.run(*arguments)
    assert (first.code, first.summary["status"]) == (1, "RUNNING")
    assert "stays in the store" in first.stderr
    second = cli.run(*arguments, stdin="approve\n")
    assert (second.summary["executionId"], second.results) == (
        first.summary["executionId"],
        {"out": [7]},
    )
