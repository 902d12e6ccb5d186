import contextvars
import dataclasses
import datetime
import decimal
import enum
import functools
import threading
import time

import attrs
import pytest
import trio

import yukta
from tests.helpers import results, start, statuses, until

pure = yukta.node(pure=True)


def as_async(function):
    async def twin(payload):
        return function(payload)

    return twin


KINDS = {"pure": pure, "thread": lambda function: function, "async": as_async}
each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def through(*functions):
    flow = yukta.Workflow("flow")
    last = flow.input
    for number, function in enumerate(functions):
        last = last.then(function, id=f"f{number}")
    last.output()
    return flow


class Size(enum.Enum):
    SMALL = "s"


@attrs.frozen
class Line:
    sku: str
    price: decimal.Decimal


@dataclasses.dataclass
class Order:
    lines: list[Line]
    size: Size
    due: datetime.date
    tags: frozenset[str] = frozenset()
    note: str | None = None


ORDER = Order([Line("a", decimal.Decimal("1.10"))], Size.SMALL, datetime.date(2030, 1, 2))


async def test_typed_values_are_json_between_nodes_and_typed_inside_them(engine):
    async def check(order: Order) -> Order:
        assert order == ORDER
        return order

    run = await start(engine, through(check), ORDER)
    assert await run.result(type=Order) == ORDER
    assert await run.result() == {
        "lines": [{"sku": "a", "price": "1.10"}],
        "size": "s",
        "due": "2030-01-02",
        "tags": [],
        "note": None,
    }


@pytest.mark.parametrize(
    ("annotation", "payload", "fault"),
    [
        (int, 2.5, "expected an integer, got a number"),
        (bool, "false", "expected a boolean, got text"),
        (list[str], "abc", "expected a list, got text"),
        (dict[str, int], {"n": "7"}, r"got text @ payload\['n'\]"),
        (Line, {"sku": None, "price": "1"}, "got null @ payload.sku"),
        (Line, {"price": "1"}, "required field missing @ payload.sku"),
    ],
)
@pytest.mark.parametrize("is_pure", [True, False])
async def test_a_payload_of_the_wrong_type_is_never_coerced(
    engine, annotation, payload, fault, is_pure
):
    @yukta.node(pure=is_pure)
    def typed(value: annotation):
        return value

    with pytest.raises(yukta.ExecutionFailed, match=fault):
        await results(engine, through(typed), payload)


def cyclic():
    value = []
    value.append(value)
    return value


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), 1)


@each_kind
@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda: {"a": [1, float("nan")]}, r"payload\.a\[1\] is nan"),
        (lambda: {"a": {1: 2}}, r"payload\.a has a key of type int"),
        (lambda: {"a": object()}, r"payload\.a is of type object"),
        (lambda: {"a": b"x"}, r"payload\.a is of type bytes"),
        (lambda: {"a": "\ud800"}, r"payload\.a holds a lone surrogate"),
        (cyclic, "more than 200 levels"),
        (lambda: nested(201), "more than 200 levels"),
        (lambda: nested(50_000), "more than 200 levels"),
    ],
)
async def test_a_value_with_no_json_form_fails_the_node_that_made_it(engine, kind, make, fault):
    run = await start(engine, through(kind(lambda _: make()), lambda value: value))
    with pytest.raises(yukta.ExecutionFailed, match=fault) as failed:
        await run.result()
    assert failed.value.node == "f0"
    assert list((await statuses(run)).values())[:2] == ["SUCCESS", "FAILURE"]


@pytest.mark.parametrize("is_pure", [True, False])
@pytest.mark.parametrize("total", [41, 10**9])
async def test_a_generator_fails_at_its_first_item_with_no_json_form(engine, is_pure, total):
    @yukta.node(pure=is_pure)
    def rows(_):
        for number in range(total):
            yield {"day": ORDER.due, "n": number if number != 40 else float("inf")}

    run = await start(engine, through(rows))
    with pytest.raises(yukta.ExecutionFailed, match=r"payload\.n is inf"):
        await run.results()
    assert await run.results(partial=True) == [{"day": "2030-01-02", "n": n} for n in range(40)]


@each_kind
async def test_unusual_json_comes_back_equal(engine, kind):
    payload = {"big": 10**30, "nul": "a\0b", "deep": nested(199), "float": 1e16, "none": None}
    [result] = await results(engine, through(kind(lambda value: value)), payload)
    assert result == payload
    assert type(result["float"]) is float


async def test_a_bad_start_payload_is_refused_before_anything_runs(engine):
    with pytest.raises(yukta.Invalid, match=r"payload\.x is inf"):
        await start(engine, through(), {"x": float("inf")})
    with pytest.raises(yukta.Invalid, match="64 MiB"):
        await start(engine, through(), "x" * (65 << 20))
    assert await (await engine.session("test")).history() == []


async def test_between_pure_functions_a_value_passes_as_it_is(engine):
    class Opaque:
        pass

    made = Opaque()

    @pure
    def is_same(value: Opaque):
        return value is made

    assert await results(engine, through(pure(lambda _: made), is_same)) == [True]


async def test_a_pure_function_still_gets_the_type_that_it_asks_for(engine):
    @pure
    def sku(line: Line):
        return line.sku

    assert await results(engine, through(pure(lambda _: {"sku": "a", "price": 1}), sku)) == ["a"]


@each_kind
@pytest.mark.parametrize("maker", KINDS.values(), ids=KINDS)
async def test_a_branch_that_changes_its_payload_affects_no_other(engine, maker, kind):
    def tag(name):
        return kind(lambda payload: payload["tags"].append(name) or payload)

    flow = yukta.Workflow("flow")
    fork = flow.input.then(maker(lambda payload: payload), id="fork")
    yukta.join(fork.then(tag("a"), id="a"), fork, fork.then(tag("b"), id="b")).output()
    payload = {"tags": []}
    assert await results(engine, flow, payload) == [
        [{"tags": ["a"]}, {"tags": []}, {"tags": ["b"]}]
    ]
    assert payload == {"tags": []}


async def test_pure_branches_each_get_their_own_typed_value(engine):
    @pure
    def annotate(order: Order):
        order.lines.clear()
        return len(order.lines)

    flow = yukta.Workflow("flow")
    fork = flow.input.then(pure(lambda _: dataclasses.replace(ORDER, lines=list(ORDER.lines))))
    yukta.join(fork.then(annotate), fork.then(pure(lambda order: len(order.lines)))).output()
    assert await results(engine, flow) == [[0, 1]]


@pytest.mark.parametrize("is_pure", [True, False])
async def test_a_retry_gets_the_payload_as_it_was(engine, is_pure):
    @yukta.node(attempts=2, backoff=0, pure=is_pure)
    def spoil(payload, ctx):
        payload.append(ctx.attempt)
        return payload if ctx.attempt == 2 else 1 / 0

    assert await results(engine, through(spoil), [0]) == [[0, 2]]


@pytest.mark.parametrize("is_pure", [True, False])
async def test_changing_a_value_after_yielding_it_changes_nothing(engine, is_pure):
    @yukta.node(pure=is_pure)
    def reuse(_):
        flat, deep = {}, {"seen": []}
        for number in range(3):
            flat["n"] = number
            deep["seen"].append(number)
            yield flat
            yield deep

    found = await results(engine, through(reuse))
    assert found[::2] == [{"n": 0}, {"n": 1}, {"n": 2}]
    assert found[1::2] == [{"seen": [0]}, {"seen": [0, 1]}, {"seen": [0, 1, 2]}]


async def test_changing_a_result_does_not_change_the_record(engine):
    run = await start(engine, through(), {"a": [1]})
    (await run.result())["a"].clear()
    assert await run.result() == {"a": [1]}


@each_kind
async def test_an_exception_reaches_the_caller_with_its_node_and_traceback(engine, kind):
    def divide(number):
        return 1 / number

    with pytest.raises(yukta.ExecutionFailed) as failed:
        await results(engine, through(kind(divide)), 0)
    error = failed.value
    assert (error.node, error.status) == ("f0", "FAILURE")
    assert isinstance(error.cause, ZeroDivisionError)
    assert error.__cause__ is error.cause
    assert "return 1 / number" in error.traceback


@each_kind
@pytest.mark.parametrize("error", [SystemExit(3), StopIteration()])
async def test_odd_exceptions_fail_only_their_node(engine, kind, error):
    def fail(_):
        raise error

    assert await (await start(engine, through(kind(fail)))).wait() == "FAILURE"


async def test_a_blocking_function_delays_no_other_run_and_times_out_on_time(engine, running_clock):
    release, begun, saw_cancelled = threading.Event(), [], []

    @yukta.node(timeout=30)
    def block(blocks, ctx):
        if blocks:
            begun.append(None)
            release.wait(20)
            saw_cancelled.append(ctx.cancelled)
        return blocks

    session = await engine.define("test", through(block))
    stuck = [await session.start("flow", True) for _ in range(60)]
    await until(lambda: len(begun) == 60)
    assert await session.run("flow", False) is False
    running_clock.jump(30)
    for run in stuck:
        with pytest.raises(yukta.ExecutionFailed, match=r"TimeoutError.*30 s"):
            await run.result()
    assert not saw_cancelled  # every run ended while its thread was still blocked
    release.set()
    await until(lambda: len(saw_cancelled) == 60)
    assert all(saw_cancelled)


async def test_a_retry_waits_for_the_thread_that_overran(engine, running_clock):
    events = []

    @yukta.node(timeout=30, attempts=2, backoff=0)
    def overrun(_, ctx):
        events.append(f"begin {ctx.attempt}")
        if ctx.attempt == 1:
            while not ctx.cancelled:
                time.sleep(0.005)
            time.sleep(0.1)
        events.append(f"end {ctx.attempt}")
        return ctx.attempt

    run = await start(engine, through(overrun))
    await until(lambda: events)
    running_clock.jump(30)
    assert await run.results() == [2]
    assert events == ["begin 1", "end 1", "begin 2", "end 2"]


async def test_a_generator_keeps_to_one_thread(engine):
    def threads(_):
        for _ in range(2000):
            yield threading.get_ident()

    [thread] = set(await results(engine, through(threads)))
    assert thread != threading.get_ident()


async def test_callables_of_every_shape_work(engine):
    async def add(value, amount):
        return value + amount

    class Doubler:
        async def __call__(self, value: int) -> int:
            return value * 2

        @yukta.node(pure=True)
        def negate(self, value: int) -> int:
            return -value

    steps = [lambda: 1, functools.partial(add, amount=2), Doubler(), Doubler().negate, abs]
    assert await results(engine, through(*steps, lambda value: add(value, 1))) == [7]


def test_a_decorated_function_is_still_callable():
    assert yukta.node(attempts=3)(lambda a, b=2, *, c=3: a + b + c)(1) == 6


async def test_a_run_sees_the_context_variables_of_its_starter_only(engine):
    variable = contextvars.ContextVar("variable", default=None)

    async def read_then_set(_):
        seen = variable.get()
        variable.set("leaked")
        return seen

    session = await engine.define("test", through(read_then_set))
    assert await session.run("flow") is None
    variable.set("mine")
    assert [await session.run("flow"), await session.run("flow")] == ["mine", "mine"]


async def test_state_lasts_across_messages_but_not_from_a_failed_attempt(engine):
    @yukta.node(attempts=2, backoff=0)
    async def running_total(number, ctx):
        ctx.state["sum"] = ctx.state.get("sum", 0) + number
        return ctx.state["sum"] if ctx.attempt == 2 else 1 / 0

    def each(numbers):
        yield from numbers

    assert await results(engine, through(each, running_total), [1, 2, 3]) == [1, 3, 6]


async def test_idempotency_keys_hold_across_attempts_and_differ_in_a_diamond(engine):
    keys = []

    @yukta.node(attempts=2, backoff=0)
    async def charge(_, ctx):
        keys.append(ctx.idempotency_key)
        return ctx.message_id if ctx.attempt == 2 else 1 / 0

    flow = yukta.Workflow("flow")
    yukta.merge(flow.input, flow.input.then(pure(dict))).then(charge).output()
    first_id, second_id = await results(engine, flow)
    assert first_id == second_id
    assert keys[0] == keys[1] != keys[2] == keys[3]


async def test_limit_and_rate_count_across_runs(engine, autojump_clock):
    starts = {"limited": [], "paced": []}

    @yukta.node(limit=2)
    async def limited(_):
        starts["limited"].append(trio.current_time())
        await trio.sleep(10)

    @yukta.node(rate=2)
    async def paced(_):
        starts["paced"].append(trio.current_time())

    flow = yukta.Workflow("flow")
    yukta.join(flow.input.then(limited), flow.input.then(paced)).output()
    session = await engine.define("test", flow)
    began, runs = trio.current_time(), [await session.start("flow") for _ in range(5)]
    await runs.pop(3).stop("CANCEL")
    for run in runs:
        await run.result()
    assert [time - began for time in starts["limited"]] == pytest.approx([0, 0, 10, 10])
    assert [time - began for time in starts["paced"]] == pytest.approx([0, 0.5, 1, 1.5])


def test_a_script_runs_a_workflow_in_one_call():
    assert through(str.upper).run("hi") == "HI"
    with pytest.raises(yukta.ExecutionFailed, match="TypeError"):
        through(str.upper).run(1)


async def test_a_context_variable_set_by_one_call_is_not_seen_by_the_next(engine):
    variable = contextvars.ContextVar("variable", default=None)

    async def swap(value):
        seen = variable.get()
        variable.set(value)
        return seen

    def each(items):
        yield from items

    assert await results(engine, through(each, swap, swap), ["a", "b"]) == [None, None]


@dataclasses.dataclass
class Gift(Order):
    wrapped: bool = True


@dataclasses.dataclass
class Cart:
    order: Order | None = None
    total: decimal.Decimal = None


async def test_output_is_converted_by_its_real_types(engine):
    gift = Gift([], Size.SMALL, ORDER.due)
    [cart] = await results(engine, through(lambda _: Cart(gift)))
    assert (cart["order"]["wrapped"], cart["total"]) == (True, None)


@pytest.mark.parametrize(
    ("annotation", "payload"), [(dict, [["a", "b"]]), (Cart, "zzz"), (tuple[str, str], "ab")]
)
async def test_a_list_or_text_is_not_mistaken_for_an_object(engine, annotation, payload):
    def typed(value: annotation):
        return value

    with pytest.raises(yukta.ExecutionFailed, match="expected a"):
        await results(engine, through(typed), payload)


class Empty(Exception):
    def __len__(self):
        return 0


def misuse(how, ctx: yukta.Context | None = None):
    if how == "log":
        ctx.log("got %s", {"a": 1})
    raise {
        "falsy": Empty(),
        "base": BaseException(),
        "group": BaseExceptionGroup("", [SystemExit()]),
    }[how]


@pytest.mark.parametrize("how", ["log", "falsy", "base", "group"])
async def test_no_mistake_in_a_function_reaches_past_its_run(engine, how):
    assert await (await start(engine, through(misuse), how)).wait() == "FAILURE"


async def test_a_cached_secret_stays_masked(engine, monkeypatch):
    monkeypatch.setenv("YUKTA_SECRET_TOKEN", "s3cret")
    cache = {}

    def sign(_, ctx):
        return cache.get("token") or cache.setdefault("token", ctx.secret("token"))

    session = await engine.define("test", through(sign))
    assert [await session.run("flow") for _ in range(2)] == ["decrypted:token"] * 2


def test_a_script_is_told_that_nobody_can_answer_its_approval():
    flow = yukta.Workflow("flow")
    flow.input.approval("boss").output()
    with pytest.raises(yukta.Invalid, match="nobody can answer 'boss'"):
        flow.run()
