"""Sessions, versions and schedules, and what the server says of itself."""

import json
from importlib.metadata import version

import pytest

from tests.helpers import chain, node, session
from tests.http.samples import COPY, WAITING
from tests.http.servers import described

BROKEN = chain(node("a", "MAPPR"), node("b", "FILTER")) | {"description": "Two faults"}


def test_a_session_is_saved_listed_and_shown(rig):
    assert rig.json("session apply", described(WAITING, id=rig.session)) is None
    assert rig.session in rig.json("session list")
    assert [rig.session] in rig.rows("session list")
    assert [rig.session, "Test", "1", "-", "A", "session"] in rig.rows("session summaries")
    assert rig.json("session get S")["workflowIds"] == ["flow"]
    assert ["Workflow", "ids", "flow"] in rig.rows("session get S")
    assert ["flow", "4", "3", "-", "A", "workflow"] in rig.rows("session workflow list S")
    assert ["wait", "WAIT_FOR_SIGNAL", '{"signal":"go"}'] in rig.rows("session workflow get S flow")
    graph = rig.json("session workflow graph S flow")
    assert graph["topologicalOrder"] == ["in", "wait", "copy", "out"]
    assert ["in", "default", "wait"] in rig.rows("session workflow graph S flow")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_config_prints_can_be_applied(rig, tmp_path, encoding):
    rig.save(chain(COPY) | {"description": "Café \x1b[2J"})
    before, file = rig.json("session config S"), tmp_path / "my session.json"
    file.write_text(rig.text("session config S"), encoding, newline="\r\n")
    rig.save(WAITING)
    assert rig.text("session apply", str(file)) == "Configuration applied successfully\n"
    assert rig.json("session config S") == before
    rig.text("session apply -", stdin=file.read_bytes())


def test_a_file_needs_no_more_than_run_asks_of_it(rig):
    plain = session(WAITING, id=rig.session)
    assert rig.text("session validate", plain) == rig.text("session validate", WAITING) == "valid\n"
    rig.text("session apply", plain)
    before = rig.json("session config S")
    rig.text("session apply", before)
    assert rig.json("session config S") == before


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"sessionId": "a/b"}, "must not contain"),
        ({"nmae": "Shop"}, "did you mean 'name'"),
        ({"workflows": {"other": WAITING}}, "must equal its key"),
    ],
)
def test_validate_refuses_what_apply_would(rig, change, complaint):
    for command in ("validate", "apply"):
        assert complaint in rig.error(1, f"session {command}", session(WAITING) | change)


def test_a_draft_is_validated_and_not_saved(rig):
    sound = WAITING | {"description": "Sound"}
    assert rig.text("session validate", sound) == "valid\n"
    assert rig.json("session validate", described(sound, id=rig.session))["valid"]
    for command, draft in [
        ("validate", BROKEN),
        ("validate", described(BROKEN)),
        ("apply", described(BROKEN, id=rig.session)),
    ]:
        complaint = rig.error(1, f"session {command}", draft)
        assert complaint.count("did you mean 'MAPPER'") == 1
        assert "node 'b', field 'condition'" in complaint
    done = rig("session validate -o json", BROKEN)
    assert (done.code, done.summary["valid"]) == (1, False)
    assert rig.session not in rig.json("session list")


@pytest.mark.parametrize(
    ("draft", "complaint"),
    [
        ('{"sessionId": ', "line 1, column 15"),
        ("[]", "expected a JSON object"),
        ('{"a": NaN}', "no NaN"),
        ('{"a": "\\ud800"}', "error: "),
        ('{"sessionId": "x"}', "at least one workflow"),
        ("flows.py", "yukta serve --workflows"),
        ("no-such-file.json", "cannot read no-such-file.json"),
    ],
)
def test_a_bad_draft_gets_a_plain_message(rig, draft, complaint):
    assert complaint in rig.error(1, "session apply", draft)


def test_deleting_asks_first_and_spares_live_runs(rig):
    rig.save(WAITING, chain(id="other"))
    for answer in ("", "n\n"):
        assert "nothing was deleted" in rig.error(1, "session delete S", stdin=answer)
    assert "Deleted workflow other" in rig.text("session workflow delete S other", stdin="y\n")
    assert rig.json("session get S")["workflowIds"] == ["flow"]
    rig.waiting()
    rig.error(1, "session delete S -y --force=false")
    rig.text("session delete S -y --force")
    rig.error(3, "session get S")


@pytest.mark.parametrize("id", ["..", ".", "", "../..", "flow/..", "flow?x", "flow#", "\udcff"])
def test_no_id_leads_to_another_route(rig, id):
    rig.save(WAITING)
    assert rig("session workflow delete -y S", id).code in (1, 2, 3)
    assert rig.json("session get S")["workflowIds"] == ["flow"]


def test_versions_are_compared_noted_and_rolled_back(rig):
    rig.save(WAITING)
    rig.save(chain(COPY))
    new, old = (each["id"] for each in rig.json("session workflow versions S flow"))
    assert rig.json(f"session workflow diff S flow --from {old}")["removedNodes"] == ["wait"]
    backwards = rig.rows(f"session workflow diff S flow --from {new} --to {old}")
    assert ["Added", "nodes", "wait"] in backwards
    rig.text(f"session workflow note S flow {old} --text 'a&b=é'")
    assert rig.rows("session workflow versions S flow")[2][::2] == [old, "a&b=é"]
    assert old in rig.text(f"session workflow rollback S flow {old}")
    assert len(rig.json("session workflow get S flow")["nodes"]) == 4
    rig.error(3, "session workflow rollback S flow nope")


def test_schedules(rig):
    rig.save(WAITING)
    saved = rig.json("schedule set S flow --every 1h30m --overlap queue --payload", {"n": 1})
    assert (saved["id"], saved["every"], saved["overlap"]) == ("flow", 5400, "queue")
    assert rig.json("schedule get S flow")["payload"] == {"n": 1}
    rig.text("schedule set S flow --id noon --cron '0 12 * * *' --zone Asia/Tokyo")
    rig.text("schedule delete S flow")
    assert [row[0] for row in rig.rows("schedule list S")] == ["ID", "noon"]
    rig.error(2, "schedule set S flow")
    rig.error(1, "schedule set S flow --cron often")
    rig.error(3, "schedule get S flow")


def test_what_the_server_offers(rig):
    own = version("yukta")
    assert rig.json("version --server") == {"version": own, "serverVersion": own}
    before = len(rig.server.requests)
    assert (rig.rows("version"), len(rig.server.requests)) == ([["Version", own]], before)
    assert ["PUMP", "PROCESSOR"] in rig.rows("plugin list")
    assert "condition" in [row[0] for row in rig.rows("plugin get FILTER") if row]
    assert "NOPE" in rig.error(3, "plugin get NOPE")
    assert rig.rows("supervisors")[1][:2] == ["reviewer", "SUPERVISOR"]
    done = rig("workers")
    assert (done.code, done.stdout, done.stderr) == (0, "", "There are none.\n")
    assert json.loads(rig.text("workers -o json")) == []
