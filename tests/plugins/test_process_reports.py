import json

import pytest

import yukta
from tests.helpers import chain, node, problems, results, session
from yukta_plugins.process import ProcessExecutor, Report

JUNIT = """<?xml version="1.0" encoding="UTF-8"?>
<testsuites><testsuite>
  <testcase classname="Cart" name="adds" file="cart.py" line="7">
    <failure message="1 &lt; 2"/>
  </testcase>
  <testcase name="empties"><error> boom </error></testcase>
  <testcase name="passes"/><testcase name="later"><skipped/></testcase>
</testsuite></testsuites>"""
CHECKSTYLE = """<checkstyle><file name="A.java">
  <error line="3" severity="warning" message="long" source="LineLength"/>
  <error line="4" severity="info" message="hint"/>
</file></checkstyle>"""
PLACE = {"physicalLocation": {"artifactLocation": {"uri": "a.js"}, "region": {"startLine": 9}}}
FINDINGS = [
    {"ruleId": "no-var", "message": {"text": "use let"}, "locations": [PLACE]},
    {"level": "note"},
    {"kind": "pass"},
    {"level": "error", "suppressions": [{"kind": "inSource"}]},
]
SARIF = json.dumps({"version": "2.1.0", "runs": [{"results": FINDINGS}, {}]})


@pytest.fixture
def settings():
    return {"yukta.process.allowed-commands": "true,false"}


async def read(engine, folder, format, glob, failure_mode="CONTINUE"):
    flow = yukta.Workflow("check")
    reports = [Report(format=format, glob=glob)]
    program = ["false" if failure_mode == "CONTINUE" else "true"]
    flow.input.then(
        ProcessExecutor(
            command=program, working_dir=folder, reports=reports, failure_mode=failure_mode
        )
    ).output()
    [result] = await results(engine, flow)
    return result


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    ("format", "text", "found"),
    [
        ("junit", JUNIT, [("Cart.adds", "1 < 2", "cart.py", 7), ("empties", "boom", None, None)]),
        ("checkstyle", CHECKSTYLE, [("LineLength", "long", "A.java", 3)]),
        ("sarif", SARIF, [("no-var", "use let", "a.js", 9)]),
    ],
    ids=["junit", "checkstyle", "sarif"],
)
async def test_each_format_gives_its_failures(engine, tmp_path, format, text, found, encoding):
    (tmp_path / "out/deep").mkdir(parents=True)
    (tmp_path / "out/deep/report").write_text(text, encoding=encoding)
    result = await read(engine, tmp_path, format, "out/**")
    source, keys = {"format": format, "report": "out/deep/report"}, "name message file line"
    assert result["failures"] == [source | dict(zip(keys.split(), f, strict=True)) for f in found]
    assert result["totalFailures"] == len(found)


async def test_all_failures_are_counted_and_fifty_listed(engine, tmp_path):
    assert (await read(engine, tmp_path, "junit", "**/*.xml"))["totalFailures"] == 0
    for number in range(30):
        (tmp_path / f"{number}.xml").write_text(JUNIT)
    result = await read(engine, tmp_path, "junit", "**/*.xml")
    assert (len(result["failures"]), result["totalFailures"]) == (50, 60)


@pytest.mark.parametrize(
    ("format", "text", "reason"),
    [
        ("junit", '<!DOCTYPE a [<!ENTITY e "x">]><testsuite>&e;</testsuite>', "XML entity"),
        ("junit", '<!DOCTYPE a [<!ENTITY e SYSTEM "b">]><testsuite>&e;</testsuite>', "XML entity"),
        ("junit", "<testsuite>", "not XML"),
        ("junit", "<checkstyle/>", "root element"),
        ("sarif", "{}", "not SARIF"),
    ],
)
async def test_an_unfit_report_is_never_taken_for_a_clean_one(
    engine, tmp_path, format, text, reason
):
    (tmp_path / "report").write_text(text)
    [error] = (await read(engine, tmp_path, format, "*"))["reportErrors"]
    assert error.startswith("report: ") and reason in error
    with pytest.raises(yukta.ExecutionFailed, match=reason):
        await read(engine, tmp_path, format, "*", "ERROR")


async def test_no_link_leads_out_of_the_working_directory(engine, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "private.xml").write_text(JUNIT)
    (tmp_path / "work/up").symlink_to(tmp_path)
    result = await read(engine, tmp_path / "work", "junit", "up/*.xml")
    assert result["failures"] == []
    assert "leads out of the working directory" in result["reportErrors"][0]


def reporting(glob, **config):
    reports = [{"format": "junit", "glob": glob}]
    return chain(node("run", "PROCESS_EXECUTOR", command=["true"], reports=reports, **config))


@pytest.mark.parametrize("glob", ["../*.xml", "/tmp/*.xml", "a/../../b", "", "**.xml", "*.{a,b}"])
async def test_a_bad_glob_is_refused(engine, glob):
    [problem] = await problems(engine, reporting(glob))
    assert "reports[0].glob" in problem


async def test_reports_that_have_nowhere_to_go_are_a_warning(engine):
    [problem] = await engine.validate(session(reporting("*.xml", outputFormat="RAW")))
    assert (problem.warning, problem.field) == (True, "reports")
