import os
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from yukta.errors import NodeError
from yukta.expressions import EvaluationError, ExpressionSyntaxError, Interpolated, Variables


def secret(name):
    if name != "db.pass":
        raise NodeError(f"Secret not found for key {name}")
    return "s3 cret"


@pytest.fixture
def scope(order):
    environ = {"YUKTA_VAR_PORT": " 80", "YUKTA_VAR_NONE": "", "REGION": "eu", "SHELL": "sh"}
    return SimpleNamespace(
        message=order,
        start_payload={"user": {"id": 4}, "yukta.depth": 1, "yukta": {"depth": 1}},
        execution_id="run-1",
        session_id="shop",
        workflow_id="checkout",
        node_id="ship",
        variables=Variables(["REGION", "api_token"], {"yukta.var.debug": "TRUE"}, environ),
        secret=secret,
        reveal=lambda value: secret("db.pass") if value == "decrypted:db.pass" else value,
    )


@pytest.mark.parametrize(
    ("written", "resolved"),
    [
        ("${payload.qty}", 9),
        ("${payload.codes}", [3, None, "x"]),
        ("${payload.note}", None),
        ("${payload.paid}/${payload.price}${payload.lines.0}", "false/1.5"),
        ("b=${payload.buyer}", 'b={"name":"A&B","size":"XL"}'),
        ("${metadata.http.status:string}", "201"),
        ("${start.user.id}<${start.yukta.depth}>", "4<>"),
        ("${message.id} ${message.timestamp}", "m-1 2024-03-30T23:30:05.250Z"),
        ("${context.sessionId}/${context.executionId}", "shop/run-1"),
        ("${env.REGION}${sys.file.separator}${env.HOME}", "eu" + os.sep),
        ("${env.YUKTA_VAR_PORT:int}", 80),
        ("${env.YUKTA_VAR_NONE:long}", None),
        ("${payload.qty:float}", 9.0),
        ("${sys.yukta.var.debug:bool}", True),
        (
            "${HOME} ${start} ${n:int} ${A:-${payload.qty}} ${",
            "${HOME} ${start} ${n:int} ${A:-9} ${",
        ),
        ("decrypted:db.pass", "s3 cret"),
        ("Bearer ${decrypted:db.pass}", "Bearer s3 cret"),
        (
            {"a": ["${payload.qty}", "${payload.x}"], "b": "${payload.x}", "c": None},
            {"a": [9, None], "c": None},
        ),
    ],
)
def test_resolves(written, resolved, scope):
    assert repr(Interpolated(written).resolve(scope)) == repr(resolved)


def test_text_escapes_only_what_is_inserted(scope):
    url = Interpolated("/a b?n=${payload.buyer.name}&p=${decrypted:db.pass}")
    assert url.resolve_text(scope, quote) == "/a b?n=A%26B&p=s3%20cret"
    assert Interpolated("${payload.buyer.name}").resolve_text(scope, quote) == "A%26B"
    assert Interpolated("a b").resolve_text(scope, quote) == "a b"


def test_text_of_other_values(scope):
    texts = [
        Interpolated(v).resolve_text(scope) for v in (5, "", "${payload.x}", ["${payload.qty}"])
    ]
    assert texts == ["5", "", None, "[9]"]


def test_inserted_text_is_not_scanned_again(scope, message_of):
    scope.message = message_of("${decrypted:db.pass}")
    assert Interpolated("<${payload}>").resolve(scope) == "<${decrypted:db.pass}>"


def test_values_of_the_message_are_revealed(scope, message_of):
    scope.message = message_of({"a": "decrypted:db.pass"}, {"b": "decrypted:db.pass"})
    written = ["${payload.a}", "${metadata.b}", "${message.payload.a}"]
    assert Interpolated(written).resolve(scope) == ["s3 cret"] * 3


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("${env.SHELL}", "yukta.variables.allowed"),
        ("${sys.other}", "yukta.variables.allowed"),
        ("${env.api_token}", "contains TOKEN"),
        ("${env.YUKTA_SECRET_DB_PASS}", "contains SECRET"),
        ("${payload.city:int}", "not a whole number"),
        ("${payload.price:int}", "fraction"),
        ("${payload.city:double}", "not a finite number"),
        ("${payload.city:bool}", "neither true nor false"),
        ("${message.colour}", "no field 'colour'"),
    ],
)
def test_a_failure_names_the_placeholder_but_no_value(written, cause, scope):
    with pytest.raises(EvaluationError, match=cause) as caught:
        Interpolated(f"x{written}").resolve(scope)
    assert written in str(caught.value)
    assert "rich" not in str(caught.value)


def test_an_unset_secret_raises_the_scopes_own_error(scope):
    with pytest.raises(NodeError, match=r"^Secret not found"):
        Interpolated("x${decrypted:other}").resolve(scope)


@pytest.mark.parametrize(
    "written",
    [
        "decrypted:",
        "decrypted:s_b__x",
        "${decrypted:s.b..x}",
        "decrypted:${payload}",
        "${context.x}",
    ],
)
def test_a_name_that_can_never_be_read_is_refused(written):
    with pytest.raises(ExpressionSyntaxError):
        Interpolated({"a": [written]})


@pytest.mark.parametrize(
    ("written", "traits"),
    [
        ({"a": [1, "${HOME}"]}, {"is_constant"}),
        ("${env.HOME}", {"is_lone"}),
        ("decrypted:a", {"is_lone", "uses_secret"}),
        ("a${start.b}", {"uses_message"}),
        ([{"a": "${payload}"}, "decrypted:b"], {"uses_message", "uses_secret"}),
    ],
)
def test_tells_what_it_reads(written, traits):
    value = Interpolated(Interpolated(written))
    names = ("is_constant", "is_lone", "uses_message", "uses_secret")
    assert {name for name in names if getattr(value, name)} == traits
    assert value.value == written
