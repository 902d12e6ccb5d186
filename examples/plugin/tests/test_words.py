import pytest
import yukta_words
from yukta_words import WordCount

import yukta
from yukta.testing import check_node_type, run_node
from yukta_plugins.waiting import Delay


@pytest.fixture
def yukta_plugins():
    return [yukta_words]  # so that the tests also pass before it is installed


@pytest.fixture
def yukta_settings():
    return {"yukta.words.budget": 5}


def test_it_keeps_to_the_contract_of_node_types():
    check_node_type(WordCount, {"minLength": 2}, "to be or not", "")


def test_it_counts_words():
    assert run_node(WordCount, "to be\nor not", "").outputs == [{"words": 4}, {"words": 0}]


def test_short_words_can_be_left_out():
    assert run_node(WordCount, "to be or not", config={"minLength": 3}).outputs == [{"words": 1}]


def test_it_refuses_what_is_not_text():
    with pytest.raises(yukta.ExecutionFailed, match="takes text, not int"):
        run_node(WordCount, 7)


@pytest.mark.parametrize(("last", "status"), [("four five", "SUCCESS"), ("4 5 6", "STOPPED")])
def test_a_run_is_stopped_once_it_is_over_budget(yukta_harness, last, status):
    def pages():
        yield from ("one two three", last)

    flow = yukta.Workflow("book")
    flow.input.then(pages).then(WordCount()).then(Delay(delay_ms=60_000)).output()
    assert yukta_harness.finish(yukta_harness.start(flow)) == status
