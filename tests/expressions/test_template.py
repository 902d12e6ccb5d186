import pytest

from yukta.expressions import EvaluationError, ExpressionSyntaxError, Template


@pytest.mark.parametrize(
    ("text", "rendered"),
    [
        ("{{payload.qty}} {{payload.paid}} {{payload.codes}}", "9 false [3, null, x]"),
        ("{{payload.buyer.name}} {{{payload.buyer}}}", "A&amp;B {name=A&B, size=XL}"),
        ("{{payload.lines.[1].sku}} {{metadata.[http.status]}}", "ink 201"),
        ("<{{payload.note}}{{payload.a.b}}{{payload.codes.[-1]}}{{../id}}>", "<>"),
        ("<{{payload.city.upper}}{{payload.__class__}}{{to_json}}{{log}}>", "<>"),
        ("{{id}} {{timestamp}}", "m-1 2024-03-30T23:30:05.250Z"),
        ("{{#if payload.paid}}a{{else if payload.qty}}b{{else}}c{{/if}}", "b"),
        ("{{#unless payload.note}}none{{/unless}}", "none"),
        ("{{#each payload.codes}}{{@index}}={{this}};{{/each}}", "0=3;1=;2=x;"),
        ("{{#each metadata}}{{@key}}{{#unless @last}},{{/unless}}{{/each}}", "http.status,lane"),
        ("{{#each payload.lines}}{{#if @first}}{{../id}}{{/if}}{{/each}}", "m-1"),
        ("{{#each payload.lines}}{{#if n}}{{sku}}{{payload.qty}} {{/if}}{{/each}}", "pen9 pad9 "),
        ("{{#each payload.lines as |line i|}}{{i}}{{line.sku}}{{/each}}", "0pen1ink2pad"),
        ("{{#each payload.note}}a{{else}}empty{{/each}}", "empty"),
        ("{{#with payload.buyer}}{{size}}{{this.id}} {{@root.id}}{{/with}}", "XL m-1"),
        ("{{#payload.lines}}{{n}}{{/payload.lines}}{{^payload.paid}}!{{/payload.paid}}", "204!"),
        ("{{lookup metadata 'lane'}}", "fast"),
        ("a {{~#each payload.lines~}} {{n}} {{~/each~}} b{{! unseen }}", "a204b"),
        ("{{#if payload.paid}}a{{~else if id~}} b {{~/if}}", "b"),
    ],
)
def test_renders(text, rendered, order):
    assert Template(text).render(order) == rendered


def test_inserted_text_is_not_rendered_again(message_of):
    assert Template("{{payload}}").render(message_of("{{id}}")) == "{{id}}"


@pytest.mark.parametrize(
    ("text", "position", "problem"),
    [
        ("a\n{{> other}}", 2, "Partials"),
        ("{{#if a}}", 9, "Unclosed"),
        ("ab{{upper payload}}", 4, "'upper'"),
        ("{{#times 3}}{{/times}}", 3, "'times'"),
        ("{{#if (eq a b)}}{{/if}}", 7, "'eq'"),
        ("{{#each}}{{/each}}", 3, "one value"),
    ],
)
def test_mistakes_and_helpers_are_refused(text, position, problem):
    with pytest.raises(ExpressionSyntaxError, match=problem) as caught:
        Template(text)
    assert caught.value.position == position


def test_oversized_output_is_refused(message_of):
    with pytest.raises(EvaluationError, match="longer than"):
        Template("{{#each payload}}{{{this}}}{{/each}}").render(message_of(["a" * 2**20] * 65))
