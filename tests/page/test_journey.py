"""From an empty server to a finished run, by the page alone."""

import pytest
from playwright.sync_api import expect

import yukta
from tests.page import browsing
from tests.page.browsing import add_node, answer_dialog, box, fill, press, run_status


class Carrier:
    """A plugin whose node type fails the first time."""

    @yukta.hookimpl
    def yukta_node_types(self):
        calls = []

        @yukta.node(type="SHIP")
        async def ship(order):
            calls.append(order)
            if len(calls) == 1:
                raise ConnectionError("the carrier is down")
            return {"shipped": order["id"]}

        return [ship]


@pytest.mark.parametrize("keys", [False, True], ids=["open", "with a key, under a prefix"])
def test_a_workflow_is_built_started_debugged_approved_and_retried(page, serve, keys):
    server, requested = serve(keys=keys, prefix="/tools/yukta" * keys, plugins=[Carrier()]), []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(server.url)
    if keys:
        browsing.sign_in(page, "ADMIN-key")
    expect(page.get_by_text("No workflows yet")).to_be_visible()

    press(page, "New workflow")
    answer_dialog(page, "Create", {"Workflow id": "orders", "Session": "shop"})
    add_node(page, "SPLITTER", "each")
    expect(browsing.draft_status(page)).to_have_text("1 problem")
    fill(page, "itemsPath", "payload.orders")
    add_node(page, "FILTER", "large")
    fill(page, "condition", "payload.id > 1")
    add_node(page, "WAIT_FOR_SIGNAL", "manager")
    fill(page, "signal", "sign-off")
    add_node(page, "SHIP", "ship")
    browsing.save(page)

    press(page, "Start")
    page.get_by_label("Start paused").check()
    answer_dialog(page, "Start run", {"Payload": '{"orders": [{"id": 1}, {"id": 2}]}'})
    expect(run_status(page)).to_have_text("Paused")
    box(page, "large").click()
    press(page, "Breakpoint")
    answer_dialog(page, "Set breakpoint", {"Field": "payload.id", "Equals": "2"})
    press(page, "Resume")
    expect(page.get_by_label("Held message", exact=True)).to_contain_text('"id": 2')
    expect(box(page, "large")).to_have_accessible_name("large, FILTER, Paused, 2 received")
    press(page, "Continue")
    expect(run_status(page)).to_have_text("Needs approval")

    page.get_by_role("link", name="Approvals").click()
    card = page.get_by_role("article", name="Approval sign-off")
    expect(page.get_by_role("heading", name="Approvals")).to_be_visible()
    expect(card).to_contain_text('"id": 2')
    press(card, "Approve")
    expect(card).to_contain_text("Approved")
    card.get_by_role("link").last.click()
    expect(run_status(page)).to_have_text("Failure")
    expect(page.get_by_label("Details")).to_contain_text("the carrier is down")

    press(page, "Retry")
    expect(run_status(page)).to_have_text("Success")
    expect(browsing.open_tab(page, "Results")).to_contain_text('{"shipped":2}')
    assert [url for url in requested if "ADMIN" in url or not url.startswith(server.url)] == []
