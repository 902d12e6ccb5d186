import copy

import pytest

from yukta.expressions import EvaluationError, Expression, ExpressionSyntaxError, text_form

RESULTS = {
    "{0x1F, 12L, 1e2, 2.5f, TRUE, Null}": [31, 12, 100.0, 2.5, True, None],
    '"say ""hi"""': 'say "hi"',
    "{{}, {:}, {qty: 1, 2: 'b', (payload.city): 3}}": [[], {}, {"qty": 1, "2": "b", "Zürich": 3}],
    "{payload.qty + 1, payload.qty - 0.5, payload.price * 2}": [10, 8.5, 3.0],
    "2 + 3 * 4 - 10 DIV 3": 11,
    "{9 / -2, -9 / -2, 9 % -4, -9 mod 4, -5.5 % 2}": [-4, 4, 1, -1, -1.5],
    "{2 ^ 70, 2 ^ -1, -3 ^ 2, 4 ^ 0.5}": [2**70, 0, 9, 2.0],
    "2147483647 + 1": 2**31,
    "{-1.0 / 0, 0.0 / 0, 1.0 % 0, 10.0 ^ 999}.toString()": "[-Infinity, NaN, NaN, Infinity]",
    "'-' * 3 + payload.codes + payload.paid": "---3,null,xfalse",
    "{payload.paid == 0, {true} == {1}, {a: 1} == {a: 1.0}}": [False, False, True],
    "{payload.qty != null, payload.qty == true, payload.city ne 'x'}": [True, False, True],
    "{null < -5, null >= null, false < true, '😀' < '\ufffd'}": [True] * 4,
    "{payload.qty between {9, 10}, 'd' between {'a', 'c'}}": [True, False],
    "{'YES' and !'off', true or payload.absent}": [True, True],
    "payload.note ?: '' ?: payload.paid ?: 'unused'": False,
    "payload.paid ? 1 : payload.note ?: 2": 2,
    "{payload['absent'], payload[qty], payload.buyer['name']}": [None, 9, "A&B"],
    "{payload.note?.a, payload.note?.[0], payload.note?.trim(), payload.note?.![a]}": [None] * 4,
    "{payload.city[1], payload.codes[payload.qty - 7]}": ["ü", "x"],
    "{payload.buyer.size, payload.buyer.size(), payload.codes.size}": ["XL", 2, 3],
    "{payload.city.length, payload.buyer.empty, payload.buyer['empty']}": [6, False, None],
    "{and: 1, order: 2}.and + {not_: 1}.not_": 2,
    "{id, failureReason, #root.id, #this['id'], #unset}": ["m-1", None, "m-1", "m-1", None],
    "{#payload.qty, #headers['http.status'], #metadata.lane}": [9, 201, "fast"],
    "payload.lines.?[n > 0].![sku.toUpperCase()]": ["PEN", "PAD"],
    "{payload.lines.^[n > 0].sku, payload.lines.$[n < 3].sku}": ["pen", "ink"],
    "payload.lines.![n * #payload.qty + #root.payload.qty]": [27, 9, 45],
    "{{payload: {qty: 1}}}.![payload.qty + 1]": [2],
    "{1, 2}.![{10, 20}.![#this + 1]]": [[11, 21], [11, 21]],
    "{'a', 'bc'}.?[length() > 1]": ["bc"],
    "metadata.?[value == 201]": {"http.status": 201},
    "{metadata.$[true], metadata.^[false]}": [{"lane": "fast"}, None],
    "{payload.buyer.keySet(), payload.buyer.values()}": [["name", "size"], ["A&B", "XL"]],
    "{metadata.get('x'), metadata.getOrDefault('x', 1), metadata.containsKey('x')}": [
        None,
        1,
        False,
    ],
    "{{1, true}.indexOf(true), {1}.contains(1.0), {2, 2}.lastIndexOf(2)}": [1, False, 1],
    "{'a😀b'.length(), 'a😀b'.indexOf('b'), 'a😀b'.substring(1, 3)}": [4, 3, "😀"],
    "{'abab'.lastIndexOf('ab', 1), 'abab'.indexOf(98, 2), 'ab'.startsWith('b', 1)}": [0, 3, True],
    "{' \ta '.trim(), '\u2003'.isBlank(), '\xa0'.isBlank()}": ["a", True, False],
    "{'a.b.c'.replace('.', '$'), 'Ab'.equalsIgnoreCase('aB')}": ["a$b$c", True],
    "{'a'.compareTo('d'), 5.compareTo(2), (-2.9).intValue(), 2.doubleValue()}": [-3, 1, -2, 2.0],
    "{'hello'.hashCode(), {1, true}.hashCode(), 1.5.hashCode()}": [99162322, 2223, 1073217536],
    "{at: timestamp}": {"at": "2024-03-30T23:30:05.250Z"},
    "{timestamp.toEpochMilli(), timestamp.epochSecond}": [1711841405250, 1711841405],
    "timestamp.plusSeconds(60).truncatedTo('MINUTES')": "2024-03-30T23:31:00Z",
    "timestamp.until('2024-03-30T20:00:00Z', 'HOURS')": -3,
    "timestamp.atZone('Europe/Paris').plusHours(2)": "2024-03-31T03:30:05.250+02:00",
    "timestamp.atOffset('+05:30').dayOfWeek": "SUNDAY",
}


@pytest.mark.parametrize("text", RESULTS)
def test_gives_the_value_and_type_and_leaves_the_message_alone(text, evaluate, order):
    before = copy.deepcopy(order)
    assert repr(evaluate(text)) == repr(RESULTS[text])
    assert order == before


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("payload.absent + 1", "the key 'absent' is missing"),
        ("payload.buyer?.absent ?: 1", "the key 'absent' is missing"),
        ("absent", "no field 'absent'"),
        ("payload.note['a']", "cannot index null"),
        ("payload.city.__class__", "cannot read '__class__' of a string"),
        ("payload.codes[payload.city]", "whole number"),
        ("payload.codes[3]", "outside the list"),
        ("#root[payload.city]", "no field"),
        ("payload.paid + 1", "a boolean and a number"),
        ("payload.city > 1", "a string and a number"),
        ("-payload.city", "a string"),
        ("payload.qty % 0", "division by zero"),
        ("'' + payload.lines", "list of maps"),
        ("payload.city or true", "expected a boolean"),
        ("payload.lines.?['true']", "selection needs a boolean"),
        ("payload.city.![1]", "project from a string"),
        ("payload.city.size()", "cannot call size"),
        ("payload.qty.abs()", "cannot call abs"),
        ("payload.note matches 'a'", "null"),
        ("'a' matches '(' + payload.city", "missing \\)"),
        ("timestamp.atZone(payload.city)", "zone is not known"),
        ("timestamp.isAfter(payload.city)", "ISO text"),
    ],
)
def test_an_error_names_the_cause_and_expression_but_no_value(text, cause, evaluate):
    with pytest.raises(EvaluationError, match=cause) as caught:
        evaluate(text)
    assert text in str(caught.value)
    assert "rich" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "position", "problem"),
    [
        (" ", 1, "empty"),
        ("1 +", 3, "ends too early"),
        ("a == b == c", 7, "unexpected '=='"),
        ("2 ^ 3 ^ 4", 6, "unexpected"),
        (".5", 0, "unexpected"),
        ("a + 'open", 4, "not closed"),
        ("a = 1", 2, "assignment"),
        ("@clock", 0, "bean"),
        ("1 + new Date()", 4, "'new'"),
        ("T(System)", 0, "type references"),
        ("a.getClass()", 2, "'getClass' is not allowed"),
        ("a.trim(1)", 2, "does not take 1"),
        (None, 0, "expected text"),
    ],
)
def test_bad_text_is_refused_with_its_position(text, position, problem):
    with pytest.raises(ExpressionSyntaxError, match=f"position {position}: .*{problem}") as caught:
        Expression(text)
    assert caught.value.position == position


def test_variables_are_read_inside_loops_too(evaluate):
    assert evaluate("{1, 2}.![#this + #iterationCount]", iterationCount=5) == [6, 7]


def test_the_root_as_a_result_is_json(evaluate, order):
    assert evaluate("{#root}") == [order.to_json()]


def test_a_plain_dict_can_be_the_root():
    rule = Expression("status == 'FAILURE' and metadata['code'] != 0 and payload.n > 1")
    assert rule.test({"status": "FAILURE", "metadata": {}, "payload": {"n": 2}})


def test_a_condition_takes_null_as_false_and_refuses_other_values(order):
    assert Expression("payload.note").test(order) is False
    with pytest.raises(EvaluationError, match="must give a boolean, not a string"):
        Expression("'true'").test(order)


def test_each_result_of_a_literal_is_its_own(order):
    expression = Expression("{a: {1}}")
    expression.evaluate(order)["a"].append(2)
    assert expression.evaluate(order) == {"a": [1]}


def test_expressions_are_equal_by_text():
    one = Expression("a + 1")
    assert {one, Expression(one), copy.deepcopy(one)} == {Expression("a + 1")}
    assert one != Expression("a+1")
    assert repr(one) == "Expression('a + 1')"


def test_text_form_is_javas():
    value = {"a": [None, True, -0.0, 0.001, 0.00025, 9999999.0, 1e7, -1.5e300], "b": {}}
    expected = "{a=[null, true, -0.0, 0.001, 2.5E-4, 9999999.0, 1.0E7, -1.5E300], b={}}"
    assert text_form(value) == expected
