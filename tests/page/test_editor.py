"""Editing workflows, and their versions."""

import copy
import json

from playwright.sync_api import expect

import yukta
from tests.helpers import chain, node, workflow
from tests.http.samples import COPY
from tests.page.browsing import (
    add_node,
    answer_dialog,
    box,
    draft_status,
    fill,
    press,
    save,
    sign_in,
)

EDITOR = "/#/sessions/test/workflows/flow/edit"
CHECK = node("check", "FILTER", condition="payload.n > 1")


def saved_nodes(server):
    return {each["nodeId"]: each for each in server.saved()["workflows"]["flow"]["nodes"]}


def test_saving_changes_nothing_but_what_was_edited(page, serve):
    awkward = {"id": 2**63 + 1, "ratio": 1.0, "404": "b", "200": "a\r\n", "__proto__": {"x": None}}
    call = node("call", "HTTP_REQUEST", url="https://shop.test/", headers={"Authorization": "s3"})
    call["config"]["engine"] = {"retry": {"backoffMs": 5}, "deadlineMs": 900_000}
    source = node("in", "CONSTANT_SOURCE", variables=awkward)
    nodes = [source, call | {"group": "web", "color": "teal"}, node("out", "RESULT_TERMINAL")]
    server = serve()
    flow = workflow(nodes, timeoutSeconds=30, groupColors={"web": "#0a7"})
    server.load(flow, chain(COPY, id="other"), tags={"team": "web"}, name="Shop")
    expected = copy.deepcopy(server.saved())
    page.goto(server.url + EDITOR)
    box(page, "in").click()
    typed = page.get_by_label("variables", exact=True).input_value()
    fill(page, "variables", typed + ",")
    box(page, "call").click()  # which would lose what was typed
    expect(page.get_by_label("variables", exact=True)).to_be_focused()
    page.keyboard.press("Backspace")
    box(page, "call").click()
    page.get_by_text("Failures and limits").click()
    fill(page, "Attempts", "4")
    press(page, "Add to headers")
    page.keyboard.type("7")
    fill(page, "Value of headers 2", "seven")
    save(page)
    config = expected["workflows"]["flow"]["nodes"][1]["config"]
    config["engine"]["retry"]["maxAttempts"], config["headers"]["7"] = 4, "seven"
    assert json.dumps(server.saved()) == json.dumps(expected)


def test_problems_show_in_place_and_keep_a_draft_from_being_saved(page, serve):
    server = serve()
    server.load(chain(CHECK))
    page.goto(server.url + EDITOR)
    box(page, "check").click()
    fill(page, "condition", "payload.n >")
    expect(page.get_by_label("condition", exact=True)).to_have_attribute("aria-invalid", "true")
    expect(box(page, "check")).to_have_accessible_name("check, FILTER, 1 problem")
    expect(page.locator(".code-line.bad")).to_contain_text('"condition": "payload.n >"')
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Not saved: the draft has 1 problem")
    press(page, "Undo")
    expect(draft_status(page)).to_have_text("Saved")

    problems = page.get_by_role("list", name="Problems")
    for text, told in [
        ('{"nodes": [', "JSON"),
        ("null", "A workflow is a JSON object"),
        ('{"workflowId": "flow", "nodes": [3]}', "nodes[0]"),
        (json.dumps(workflow([CHECK, COPY], "check>copy copy>check")), "has a cycle"),
    ]:
        fill(page, "Workflow JSON", text)
        expect(problems).to_contain_text(told)
    expect(page.locator(".node")).to_have_count(2)
    page.get_by_role("link", name="Runs").click()
    press(page.get_by_role("dialog"), "Cancel")
    assert page.url.endswith(EDITOR) and saved_nodes(server)["check"] == CHECK


def test_nodes_are_connected_by_dragging_and_by_the_form(page, serve):
    server = serve()
    server.load(chain(COPY, CHECK | {"config": CHECK["config"] | {"discardPort": "small"}}))
    page.goto(server.url + EDITOR)
    add_node(page, "CONSOLE_TERMINAL", "shown")
    box(page, "check").get_by_text("small").drag_to(box(page, "shown"))
    expect(page.locator(".line")).to_have_count(4)
    box(page, "copy").press("Enter")
    page.keyboard.press("Delete")
    expect(box(page, "copy")).to_have_count(0)
    box(page, "in").click()
    page.get_by_label("To the node").select_option("shown")
    press(page, "Connect")
    save(page)
    expected = workflow([], "check>out check:small>shown in>check in>shown")["edges"]
    assert server.saved()["workflows"]["flow"]["edges"] == expected


def test_another_save_is_shown_and_can_be_rolled_back_to(page, serve, expected_errors):
    expected_errors.append("409")
    server, theirs = serve(), node("check", "FILTER", condition="payload.theirs")
    server.load(chain(CHECK))
    page.goto(server.url + EDITOR)
    box(page, "check").click()
    fill(page, "condition", "payload.mine")
    server.load(chain(theirs, COPY))
    press(page, "Save")
    expect(page.get_by_role("dialog", name="Someone else")).to_contain_text("payload.theirs")
    assert saved_nodes(server)["check"] == theirs
    answer_dialog(page, "Save mine anyway")
    assert saved_nodes(server)["check"]["config"] == {"condition": "payload.mine"}

    page.get_by_role("link", name="flow", exact=True).click()
    page.get_by_role("link", name="Versions").click()
    expect(page.locator(".changes").filter(has_text="Removed")).to_contain_text("copy")
    expect(page.locator(".change.good").first).to_contain_text('config.condition: "payload.mine"')
    page.get_by_label("Versions").get_by_role("button").nth(1).click()
    press(page, "Roll back to this")
    answer_dialog(page, "Roll back")
    assert saved_nodes(server)["check"] == theirs


def test_a_python_workflow_keeps_its_functions_when_it_is_edited(page, serve):
    flow = yukta.Workflow("flow")
    flow.input.then(lambda payload: payload["n"] * 2, id="double").output()
    server = serve(flow)
    page.goto(server.url + EDITOR)
    expect(page.get_by_text("comes from a Python program")).to_be_visible()
    box(page, "double").click()
    expect(page.get_by_label("Node id")).not_to_be_editable()
    add_node(page, "DELAY", "rest")
    fill(page, "delayMs", "1")
    save(page)
    press(page, "Start")
    answer_dialog(page, "Start run", {"Payload": f'{{"n": {2**60 + 1}}}'})
    page.get_by_role("tab", name="Results").click()
    expect(page.get_by_role("tabpanel")).to_contain_text(str(2**61 + 2))
    expect(box(page, "rest")).to_be_visible()


def test_a_draft_outlasts_a_key_that_is_refused(page, serve, expected_errors):
    expected_errors.append("401")
    server = serve(keys=True)
    server.load(chain(CHECK))
    page.goto(server.url + EDITOR)
    sign_in(page, "ADMIN-key")
    fill(page, "Description", "Kept")
    page.evaluate("sessionStorage.clear()")
    page.locator("button.save").dispatch_event("click")  # a poll may have opened the dialog first
    answer_dialog(page, "Sign in", {"API key": "ADMIN-key"})
    save(page)
    assert server.saved()["workflows"]["flow"]["description"] == "Kept"
