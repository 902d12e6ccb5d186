"""Keys and roles, the screens about the server, and what shows when something is wrong."""

import json

from playwright.sync_api import expect

from tests.helpers import chain
from tests.http.replies import UNKNOWN_RUN
from tests.http.samples import COPY, WAITING, Reviewer
from tests.page.browsing import answer_dialog, fill, open_tab, press, run_status, sign_in

CONTROLS = {"Start", "Edit", "Delete", "Pause", "Approve", "Plugins"}


def test_each_key_is_offered_only_what_it_may_do(page, serve):
    server = serve(keys=True)
    server.load(WAITING)
    run = server.start()

    def offered():
        return CONTROLS & {text.strip() for text in page.locator("a, button").all_inner_texts()}

    page.goto(f"{server.url}/#/runs/{run}")
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_have_text("The server does not know this key")
    for key, expected in [
        ("VIEWER-clé", {"Plugins"}),
        ("OPERATOR-clé", {"Plugins", "Start", "Pause", "Approve"}),
        ("INSIDER-key", {"Start", "Pause", "Approve", "Delete"}),
        ("ADMIN-key", CONTROLS),
    ]:
        sign_in(page, key)
        expect(run_status(page)).to_have_text("Needs approval")
        found = offered()
        page.locator(".heading").get_by_role("link", name="flow").click()
        expect(page.get_by_text("Recent runs")).to_be_visible()
        assert found | offered() == expected
        page.go_back()
        expect(run_status(page)).to_be_visible()
        press(page, "Sign out")


def test_limits_schedules_plugins_and_the_audit(page, serve):
    async def allow(_):
        return None

    server = serve(plugins=[Reviewer(allow)])
    server.load(chain(COPY))
    page.goto(f"{server.url}/#/system")
    expect(page.get_by_role("row", name="reviewer")).to_be_visible()
    press(page, "Change limits")
    answer_dialog(page, "Save limits", {"Runs at once": "7"})
    assert server.data("GET", "/api/scheduler/limits")["maxConcurrent"] == 7
    page.get_by_role("link", name="Audit").click()
    expect(page.get_by_role("row", name="Limits")).to_contain_text("Applied")

    page.get_by_role("link", name="Schedules").click()
    press(page, "New schedule")
    page.get_by_label("Kind").select_option("every")
    answer_dialog(page, "Save schedule", {"Schedule id": "hourly", "Seconds": "3600"})
    expect(page.get_by_role("row", name="hourly")).to_contain_text("Every 1 h")
    press(page, "Edit hourly")
    answer_dialog(page, "Save schedule", {"Payload": '{"n": 1}'})
    [schedule] = server.data("GET", "/api/sessions/test/schedules")
    assert (schedule["every"], schedule["payload"]) == (3600, {"n": 1})
    press(page, "Delete hourly")
    answer_dialog(page, "Delete")
    expect(page.get_by_text("No schedules")).to_be_visible()

    page.get_by_role("link", name="Plugins").click()
    page.get_by_role("link", name="DELAY").click()
    expect(page.get_by_role("row", name="delayMs")).to_contain_text("Required")


def test_a_workflow_is_found_exported_and_deleted(page, serve, expected_errors):
    expected_errors.append("409")
    server = serve()
    server.load(WAITING)
    server.load(WAITING, WAITING | {"workflowId": "Refunds"}, id="shop")
    server.start("of the test")
    server.start("of the shop", "Refunds", "shop")
    page.goto(f"{server.url}/#/approvals")
    page.get_by_label("Session").select_option("shop")
    expect(page.get_by_label("Payload", exact=True)).to_have_text(['"of the shop"'])

    page.get_by_role("link", name="Workflows").click()
    fill(page, "Find a workflow", "reFund")
    expect(page.locator(".workflow-name")).to_have_text(["Refunds"])
    page.get_by_role("link", name="Refunds").click()
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_role("alert")).to_contain_text("It has unfinished runs")
    page.get_by_label("Cancel its unfinished runs").check()
    answer_dialog(page, "Delete")
    with page.expect_download() as download:
        press(page, "Export")
    assert list(json.loads(download.value.path().read_bytes())["workflows"]) == ["flow"]


def test_an_unknown_address_gives_a_plain_message(page, serve, expected_errors):
    expected_errors.append("404")
    server = serve()
    for address, told in [
        (f"runs/{UNKNOWN_RUN}", "Execution not found"),
        ("sessions/nope/workflows/flow/edit", "Session not found: nope"),
        ("runs/%", "No page has this address"),
        ("runs/..", "cannot be a part of an address"),
    ]:
        page.goto(f"{server.url}/#/{address}")
        expect(page.get_by_role("alert")).to_contain_text(told)


def test_the_page_tells_of_a_lost_server_and_goes_on_when_it_is_back(
    page, serve, database, expected_errors
):
    expected_errors += ["net::ERR_", "503"]
    server = serve(store=database)
    server.load(WAITING)
    page.goto(f"{server.url}/#/runs/{server.start({'n': 1})}")
    results = open_tab(page, "Results")
    expect(run_status(page)).to_have_text("Needs approval")
    server.close()
    expect(page.locator(".trouble")).to_contain_text("The server cannot be reached")
    serve(store=database)
    press(page, "Approve")
    expect(results.locator(".output-row")).to_contain_text(['{"copied":{"n":1}}'])
    expect(page.locator(".trouble")).to_be_empty()
