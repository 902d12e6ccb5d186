import contextlib
import itertools
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from yukta.expressions import (
    EvaluationError,
    Expression,
    ExpressionSyntaxError,
    Interpolated,
    SimpleCondition,
    Template,
)


def scope_of(message):
    return SimpleNamespace(message=message, reveal=lambda value: value)


@pytest.mark.parametrize(
    ("text", "result"),
    [
        pytest.param("+".join(["1"] * 5000), 5000, id="sum"),
        pytest.param("1>2||" * 1900 + "true", True, id="or"),
        pytest.param("false?1:" * 1200 + "2", 2, id="ternary"),
        pytest.param("'a'" + ".trim()" * 1400, "a", id="methods"),
        pytest.param("!" * 99 + "true", False, id="nested"),
    ],
)
def test_chains_work_up_to_the_limits(text, result, evaluate):
    assert evaluate(text) == result


@pytest.mark.parametrize(
    ("language", "text", "problem"),
    [
        pytest.param(Expression, "1" + " " * 10_000, "longer than 10,000", id="long"),
        pytest.param(Expression, "{" * 4000 + "}" * 4000, "nested", id="lists"),
        pytest.param(Expression, "a.![" * 1000 + "1" + "]" * 1000, "nested", id="loops"),
        pytest.param(Expression, "9" * 9000, "4,096 bits", id="integer"),
        pytest.param(
            Expression,
            " or ".join(rf"a matches '\pL{{{count}}}'" for count in range(300, 400)),
            "too large together",
            id="patterns",
        ),
        pytest.param(Template, "{{#if a}}" * 101 + "{{/if}}" * 101, "nested", id="blocks"),
        pytest.param(Template, "{{#if a}}" * 1000, "nested", id="open blocks"),
        pytest.param(
            Template, "{{" + "(lookup a " * 150 + "b" + ")" * 150 + "}}", "nested", id="calls"
        ),
        pytest.param(Template, "a" * 100_001, "longer", id="long template"),
        pytest.param(Interpolated, json.loads("[" * 300 + "]" * 300), "nested", id="config"),
    ],
)
def test_oversized_text_is_refused(language, text, problem):
    with pytest.raises(ExpressionSyntaxError, match=problem):
        language(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("9 ^ 999999999999", "4,096 bits"),
        ("2 ^ 4000 * 2 ^ 4000", "4,096 bits"),
        ("2 ^ 4000 + 0.5", "too large"),
        ("'ab' * 999999999999", "100,000 characters"),
        ("'a' * 100000 + 'b'", "100,000 characters"),
        ("('a' * 100000).replace('a', 'b' * 100000)", "longer than"),
        ("{'a' * 100000}" + ".![{#this, #this}]" * 15, "256 MiB"),
    ],
)
def test_oversized_results_are_refused(text, cause, evaluate):
    with pytest.raises(EvaluationError, match=cause):
        evaluate(text)


@pytest.mark.parametrize(
    "run",
    [
        lambda message: Expression("payload.?[#payload.?[true].empty]").evaluate(message),
        lambda message: Expression("payload" + ".toString()" * 200).evaluate(message),
        lambda message: Template("{{#each payload}}{{this}}{{/each}}").render(message),
        lambda message: Template("{{payload}}" * 20).render(message),
        lambda message: Template("{{#with payload}}{{.}}{{/with}}" * 20).render(message),
        lambda message: Expression("{" + "id[0], " * 30 + "1}").evaluate(message),
        lambda message: Expression("{" + "id.length, " * 30 + "1}").evaluate(message),
        lambda message: Interpolated("${payload}" * 40).resolve_text(scope_of(message)),
        lambda message: Interpolated("${payload}" * 40).pieces(scope_of(message)),
    ],
)
def test_a_slow_evaluation_is_stopped(run, message_of, monkeypatch):
    monkeypatch.setattr("yukta.expressions.limits.monotonic", itertools.count(0, 0.1).__next__)
    with pytest.raises(EvaluationError, match="longer than 1 s"):
        run(message_of(list(range(50))))


def test_placeholders_cannot_multiply_a_payload_without_end(message_of):
    many = Interpolated({"copies": ["${payload}"] * 1000})
    assert many.resolve(scope_of(message_of("a"))) == {"copies": ["a"] * 1000}
    with pytest.raises(EvaluationError, match="256 MiB"):
        many.resolve(scope_of(message_of("a" * 2**20)))


@pytest.mark.parametrize("written", [["\ud800", "${payload}"], "${payload:string}"], ids=ascii)
def test_a_lone_surrogate_is_named_as_the_cause(written, message_of):
    with pytest.raises(EvaluationError, match="lone surrogate"):
        Interpolated(written).resolve_text(scope_of(message_of(["\ud800"])))


def test_a_deep_payload_is_an_evaluation_error(message_of):
    payload = []
    for _ in range(5000):
        payload = [payload]
    with pytest.raises(EvaluationError, match="nested too deeply"):
        Expression("'' + payload").evaluate(message_of(payload))


def test_importing_loads_no_parser():
    heavy = "{'lark', 're2', 'pydantic_handlebars'}"
    script = f"import sys, yukta.expressions; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


FRAGMENTS = [
    *"()[]{}?:.,'\"!^$#@\\*+-/%<=| a1é\ud800",
    *["{{", "}}", "{{#each ", "{{/each}}", "{{else}}", "../", "${", "payload", " matches ", ".!["],
]
SHAPES = [
    *(f"({{}} {op} {{}})" for op in ["+", "-", "*", "/", "%", "^", "<", "==", "or", "?:"]),
    *["({} matches {})", "({} between {})", "{{{}, {}}}", "{{{}: {}}}", "{}[{}]", "{}.![{}]"],
    *["{}.?[{}]", "{}.indexOf({})", "{}.split({})", "{}.compareTo({})", "{}.plusDays({})"],
]
expressions = st.recursive(
    st.sampled_from(
        ["payload", "payload.a", "timestamp", "#this", "0", "-3", "1e308", "'['", "null", "true"]
    ),
    lambda inner: st.builds(str.format, st.sampled_from(SHAPES), inner, inner),
    max_leaves=5,
)
payloads = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("a(\\😀", max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.fixed_dictionaries({"a": inner}),
    max_leaves=3,
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@seeded
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join))
def test_any_text_is_compiled_or_refused_with_a_position(text):
    for language, source in [
        (Expression, text),
        (Template, text),
        (SimpleCondition, f"payload matches {text}"),
    ]:
        try:
            assert language(source).text == source
        except ExpressionSyntaxError as error:
            assert 0 <= error.position <= len(source)


@seeded
@given(text=expressions, payload=payloads)
def test_any_evaluation_gives_json_or_one_of_the_two_errors(message_of, text, payload):
    with contextlib.suppress(ExpressionSyntaxError, EvaluationError):
        assert json.dumps(Expression(text).evaluate(message_of(payload)))
