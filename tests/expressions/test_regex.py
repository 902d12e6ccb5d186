import pytest

from yukta.expressions import Expression, ExpressionSyntaxError


@pytest.mark.parametrize(
    ("pattern", "matching", "other"),
    [
        (r"\d+", "12", "12a"),
        (r"a.b", "a-b", "a\rb"),
        (r"(?s:a.)b.", "a\nbc", "a\nb\n"),
        (r"(?i)ok(?-i)x", "OKx", "OKX"),
        (r"(?<year>\d{4})", "2024", "24"),
        (r"\p{Alpha}\P{Digit}", "a-", "é-"),
        (r"\p{IsAlphabetic}\p{javaUpperCase}\p{IsGreek}", "éÉλ", "ééλ"),
        (r"[a-z&&[^aeiou]]+", "xyz", "xaz"),
        (r"[a[0-9]-]+", "a1-", "a["),
        (r"\u00e9\uD83D\uDE00\0101\cA", "é😀A\x01", "e"),
        (r"\Q(?=.\E+", "(?=..", "(?=x"),
        (r"\s\h\R", "\x0b\xa0\r\n", "\x0b\n\n"),
        ("(?x) a b # both\n c", "abc", "a b c"),
        (r"\++", "++", ""),
        (r"(a+)+b", "aab", "a" * 200),
    ],
)
def test_javas_syntax_keeps_its_meaning(pattern, matching, other):
    expression = Expression(f"text matches '{pattern}'")
    assert expression.test({"text": matching})
    assert not expression.test({"text": other})


@pytest.mark.parametrize("use", ["a matches '{}'", "a.matches('{}')", "a.split('{}')"])
@pytest.mark.parametrize(
    ("pattern", "problem"),
    [
        ("a(?!b)", "look-around"),
        ("(?<=a)b", "look-around"),
        (r"(a)\1", "back-reference"),
        ("a*+", "possessive"),
        ("[a", "missing ]"),
        ("a{2000}", "repetition"),
    ],
)
def test_an_unusable_literal_pattern_is_refused_at_once(use, pattern, problem):
    with pytest.raises(ExpressionSyntaxError, match=problem):
        Expression(use.format(pattern))


@pytest.mark.parametrize(
    ("call", "parts"),
    [
        ("';a;;'.split(';')", ["", "a"]),
        ("';a;;'.split(';', -1)", ["", "a", "", ""]),
        (r"'a é  c'.split('\s+', 2)", ["a", "é  c"]),
        (r"'a.b'.split('\.')", ["a", "b"]),
        ("'a.b'.split('.')", []),
        ("'aé'.split('')", ["a", "é"]),
        (r"'ab cd'.split('\b')", ["ab", " ", "cd"]),
        ("''.split(',')", [""]),
    ],
)
def test_split_follows_java(call, parts, evaluate):
    assert evaluate(call) == parts
