"""What a start is given, and what its caller gets back."""

import pickle
import threading
import traceback

import pytest

import yukta
from tests.bridge.test_blocking import flow_of
from yukta import blocking


@pytest.fixture
def engine():
    with blocking.open_engine(":memory:") as engine:
        yield engine


def test_a_workflow_that_is_not_the_defined_one_is_refused(engine):
    flow = flow_of(lambda _: "old")
    session = engine.define("shop", flow)
    assert session.run(flow) == "old"
    with pytest.raises(yukta.Invalid, match="another function for 'lambda'"):
        session.run(flow_of(lambda _: "new"))
    flow.input.output("more")
    with pytest.raises(yukta.Invalid, match="another graph"):
        session.start(flow)
    with pytest.raises(yukta.Invalid, match="another graph"):
        session.schedule(flow, every=60)
    assert session.run("flow") == "old"
    assert engine.define("shop", flow_of(abs)).run(flow_of(abs), -1) == 1


def test_none_is_a_payload_and_no_payload_is_an_empty_object(yukta_harness):
    def optional(number: int | None):
        return [number]

    flow = flow_of(optional)
    assert flow.run(None) == yukta_harness.run(flow, None) == [None]
    assert flow_of(repr).run() == yukta_harness.run(flow_of(repr)) == "{}"
    seen = []
    yukta_harness.define(flow_of(seen.append)).schedule("flow", every=60, payload=None)
    yukta_harness.crash_and_restart()
    yukta_harness.skip(61)
    assert seen == [None]


def test_running_once_shows_only_the_callers_frames_and_leaves_no_thread():
    def fail(_):
        raise ValueError("no")

    before = set(threading.enumerate())
    with pytest.raises(yukta.ExecutionFailed) as raised:
        flow_of(fail).run()
    text = "".join(traceback.format_exception(raised.value))
    assert 'raise ValueError("no")' in text and "/trio/" not in text
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize(
    "error",
    [
        yukta.NotFound("no such run", "; did you mean another?"),
        yukta.OverLimit("full", "queue_full"),
        yukta.Unavailable("closed", "shutdown"),
        yukta.Invalid([yukta.Problem("is wrong", node="a"), yukta.Problem("is too")]),
        yukta.RetryAfter("busy", 3),
        yukta.ExecutionFailed("id", "FAILURE", "node", "OSError"),
    ],
)
def test_an_error_can_cross_to_another_process(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


@pytest.mark.parametrize(("detail", "kind"), [(1, ValueError), (threading.Lock(), type(None))])
def test_a_failure_takes_its_cause_along_if_that_can_be_pickled(detail, kind):
    def fail(_):
        raise ValueError(detail)

    with pytest.raises(yukta.ExecutionFailed) as raised:
        flow_of(fail).run()
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy.cause), copy.node, str(copy)) == (kind, "fail", str(raised.value))
