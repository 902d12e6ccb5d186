import pytest

import yukta
from tests.helpers import chain, node, results, start, workflow
from tests.plugins.single_node import (
    assert_refused,
    failure,
    messages,
    refusals,
    with_metadata,
)
from yukta_plugins.transform import ContentFilter

USER = {"id": 1, "z": None, "u": {"name": "a", "pin": 2}, "l": [{"pin": 3}]}


def keep(*paths, **config):
    return node("filter", "CONTENT_FILTER", paths=list(paths), **config)


def cut(*paths, **config):
    return keep(*paths, mode="exclude", **config)


@pytest.mark.parametrize(
    ("subject", "payload", "expected"),
    [
        (keep("id", "z", "#payload.u.name"), USER, [{"id": 1, "z": None, "u": {"name": "a"}}]),
        (keep("u", "u.name"), USER, [{"u": USER["u"]}]),
        (keep("payload.a"), {"payload": {"a": 1}, "a": 2}, [{"payload": {"a": 1}}]),
        (keep("id", "gone", "#payload.gone.size()", strictMode=False), USER, [{"id": 1}]),
        (keep("id", "#payload.l.size()"), USER, [{"id": 1, "#payload.l.size()": 1}]),
        (keep("#payload.u.?[key != 'pin']"), USER, [{"name": "a"}]),
        (keep("id"), "text", ["text"]),
        (keep("#payload.substring(0, 2)"), "text", ["te"]),
        (keep("#payload.substring(0, 9)", strictMode=False), "text", [None]),
        (keep("id"), [USER, 5, [USER]], [{"id": 1}, 5, [{"id": 1}]]),
        (keep("id"), [], []),
        (cut("u.pin", "l.pin", "gone.x", "id.x"), USER, [USER | {"u": {"name": "a"}}]),
        (cut("z", "u", "l"), [USER, [USER]], [{"id": 1}, [{"id": 1}]]),
        (
            cut("z", "u.pin", flatten=True),
            USER | {"e": {}},
            [{"id": 1, "u.name": "a", "l": [{"pin": 3}]}],
        ),
        (keep("id") | {"type": "CONTENT-FILTER"}, USER, [{"id": 1}]),
    ],
)
async def test_filtering(engine, subject, payload, expected):
    assert await results(engine, chain(subject), payload) == expected


async def test_the_input_is_left_alone(engine):
    ends = [node("out", "RESULT_TERMINAL"), node("raw", "RESULT_TERMINAL")]
    nodes = [node("in", "API_TRIGGER"), cut("id", "u.pin"), *ends]
    run = await start(engine, workflow(nodes, "in>filter in>raw filter>out"), USER)
    assert await run.result("raw") == USER


async def test_a_missing_path_fails(engine):
    assert "Mandatory path missing: u.gone" in await failure(engine, keep("u.gone"), USER)
    assert "missing: metadata.gone" in await failure(engine, keep("metadata.gone"), USER)


async def test_the_error_port_gets_the_input(engine):
    subject = keep("gone", errorPort="bad", strictMode=False)
    seen = await messages(engine, subject, USER, "default bad")
    assert seen["default"] == []
    assert [(m["payload"], m["exceptionDetail"]) for m in seen["bad"]] == [
        (USER, "Mandatory path missing: gone")
    ]


async def test_flattening_never_overwrites_or_forwards(engine):
    clash = {"a.b": 1, "a": {"b": 2}, "pin": 3}
    assert "Cannot flatten" in await failure(engine, cut("pin", flatten=True), clash)
    assert await results(engine, chain(cut("pin", flatten=True, strictMode=False)), clash) == []


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (keep("id"), {"a": 1, "b.c": {"d": 2, "e": 3}, "replyTo": "q"}),
        (keep("id", "#headers.a"), {"a": 1, "replyTo": "q"}),
        (keep("id", "metadata.b.c.d"), {"b.c": {"d": 2}, "replyTo": "q"}),
        (cut("headers.a", "#metadata.b.c"), {"replyTo": "q"}),
        (cut("metadata.b.c.d"), {"a": 1, "b.c": {"e": 3}, "replyTo": "q"}),
    ],
)
async def test_metadata(engine, subject, expected):
    before = with_metadata(**{"a": "1", "b.c": "{d: 2, e: 3}", "replyTo": "'q'"})
    [seen] = (await messages(engine, subject, {"id": 1}, before=before))["default"]
    seen["metadata"].pop("parentId", None)
    assert (seen["payload"], seen["metadata"]) == ({"id": 1}, expected)


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (node("filter", "CONTENT_FILTER", mode="KEEP"), {"mode": "one of", "paths": "required"}),
        (keep(), {"paths": ">= 1"}),
        (
            keep("a..b", "#payload.x(", "metadata.", errorPort="default"),
            {
                "paths[0]": "empty name",
                "paths[1]": "position",
                "paths[2]": "empty name",
                "errorPort": "unfiltered",
            },
        ),
        (cut("#payload.l[0].pin"), {"paths[0]": "cannot remove an expression"}),
    ],
)
async def test_refusals(engine, subject, expected):
    await assert_refused(engine, subject, expected)


async def test_paths_that_would_remove_nothing_get_a_warning(engine):
    warnings = await refusals(engine, cut("payload.pin", "l[0].pin", "pin"), warning=True)
    assert warnings.keys() == {"paths[0]", "paths[1]"}


async def test_from_python(engine):
    flow = yukta.Workflow("flow")
    flow.input.then(ContentFilter(paths=["id"])).output()
    assert await results(engine, flow, USER) == [{"id": 1}]
