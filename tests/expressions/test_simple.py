import pytest

from yukta.expressions import ExpressionSyntaxError, SimpleCondition


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("payload.qty == 9", True),
        ('payload.price == "1.5"', True),
        ("payload.qty == 9.0", False),
        ("payload.codes == [3, null, x]", True),
        ("metadata.http.status == '201'", True),
        ("payload.note == null", True),
        ("payload.absent == null", False),
        (" payload exists ", True),
        ("payload.paid exists", True),
        ("payload.note exists", False),
        ("payload.codes.0 exists", False),
        ("payload.buyer.name matches 'A.B'", True),
        ("payload.city matches Z", False),
        ("payload.note matches .*", False),
    ],
)
def test_compares_the_text_form(text, holds, order):
    assert SimpleCondition(text).test(order) is holds


@pytest.mark.parametrize(
    ("text", "position"),
    [
        ("qty == 1", 0),
        ("payload.qty==1", 14),
        ("payload.qty > 1", 12),
        ("payload ==", 10),
        ("payload exists now", 15),
        ("payload matches (?=a)", 16),
    ],
)
def test_anything_but_one_test_is_refused(text, position):
    with pytest.raises(ExpressionSyntaxError) as caught:
        SimpleCondition(text)
    assert caught.value.position == position
