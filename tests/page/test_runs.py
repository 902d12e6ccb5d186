"""Watching and steering runs."""

import re

from playwright.sync_api import expect

import yukta
from tests.helpers import chain, node
from tests.http.samples import COPY, SPLIT, WAIT, WAITING
from tests.page.browsing import answer_dialog, box, fill, open_tab, press, run_status

MARKUP = "<img src=x onerror=alert(1)><b>bold"


def test_markup_in_ids_payloads_logs_and_errors_shows_as_text(page, serve):
    def speak(payload, ctx: yukta.Context):
        ctx.log(MARKUP)
        yield payload
        raise ValueError(MARKUP)

    flow = yukta.Workflow(MARKUP)
    flow.input.then(speak, id=MARKUP).output()
    server = serve(flow)
    page.goto(f"{server.url}/#/runs/{server.start({MARKUP: MARKUP}, MARKUP)}")
    expect(box(page, MARKUP)).to_contain_text(f"ValueError: {MARKUP}")
    for tab in ("Timeline", "Log", "Results"):
        expect(open_tab(page, tab)).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)
    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("heading", name=MARKUP)).to_be_visible()


def test_a_run_is_stepped_paused_stopped_and_restarted(page, serve):
    server = serve()
    server.load(chain(SPLIT, COPY, WAIT))
    first = server.start({"items": ["ant", "bee", "cat"]}, paused=True)
    page.goto(f"{server.url}/#/runs/{first}")
    box(page, "copy").click()
    press(page, "Step mode")
    expect(box(page, "copy")).to_contain_text("Stepping")
    press(page, "Resume")
    held = page.get_by_label("Held message", exact=True)
    expect(held).to_have_text('"ant"')
    press(page, "Step")
    expect(held).to_have_text('"bee"')
    expect(box(page, "wait")).to_contain_text("Needs approval")
    press(page, "Pause")
    expect(page.get_by_role("button", name="Resume", exact=True)).to_be_visible()

    press(page, "Stop")
    page.get_by_role("combobox").select_option("CANCEL")
    answer_dialog(page, "Stop", {"Reason": "Wrong animals"})
    expect(run_status(page)).to_have_text("Stopped")
    expect(open_tab(page, "Audit").get_by_text("Applied")).to_have_count(5)
    press(page, "Restart")
    answer_dialog(page, "Restart")
    expect(run_status(page)).to_have_text("Needs approval")
    expect(page.get_by_label("Details").get_by_title(first)).to_be_visible()


def test_a_node_is_skipped_stopped_and_restarted_from(page, serve):
    server = serve()
    server.load(chain(COPY, WAIT))
    page.goto(f"{server.url}/#/runs/{server.start({'n': 1}, paused=True)}")
    box(page, "copy").click()
    press(page, "Skip")
    expect(box(page, "copy")).to_contain_text("Skipping")
    press(page, "Resume")
    box(page, "wait").click()
    waiting = page.get_by_role("article").get_by_label("Payload", exact=True)
    expect(waiting).to_have_text('{ "n": 1 }')
    press(page, "Stop node")
    page.get_by_label("Cancel its current work").check()
    answer_dialog(page, "Stop")
    expect(run_status(page)).to_have_text("Success")
    box(page, "copy").click()
    press(page, "Restart from here")
    answer_dialog(page, "Restart")
    expect(waiting).to_contain_text("copied")


def test_a_double_click_answers_one_approval(page, serve):
    flow = yukta.Workflow("flow")
    flow.input.then(lambda _: (yield from range(3)), id="count").approval("boss").output()
    server = serve(flow)
    page.goto(f"{server.url}/#/runs/{server.start()}")
    approve = page.get_by_role("button", name="Approve")
    expect(approve).to_have_count(3)
    approve.first.click()
    expect(approve).to_have_count(2)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(approve.first).not_to_have_attribute("aria-busy", "true")
    assert server.data("GET", "/api/approvals/count") == 2


def test_the_history_is_filtered_and_paged(page, serve):
    server = serve()
    server.load(chain(COPY), WAITING | {"workflowId": "waiting"})
    oldest = server.start(workflow="waiting")
    ids = [server.start() for _ in range(26)]
    page.goto(f"{server.url}/#/runs")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(25)
    press(page, "Next")
    expect(rows).to_contain_text([ids[0][-8:], oldest[-8:]])
    page.get_by_label("Status").select_option("RUNNING")
    expect(rows).to_have_text([re.compile(oldest[-8:])])
    page.reload()
    expect(rows).to_have_text([re.compile(oldest[-8:])])
    fill(page, "To", "2001-01-01T00:00")
    expect(page.get_by_text("No run matches")).to_be_visible()


def test_a_long_log_keeps_only_its_visible_lines_in_the_document(page, serve):
    async def talk(_, ctx: yukta.Context):
        for number in range(100_000):
            ctx.log(f"line {number}.")

    flow = yukta.Workflow("flow")
    flow.input.then(talk).output()
    server = serve(flow)
    page.goto(f"{server.url}/#/runs/{server.start()}")
    log = open_tab(page, "Log")
    expect(log).to_contain_text("line 99999.")
    expect(log).to_contain_text("100,000 lines")
    assert log.locator(".output-row").count() < 100
    log.get_by_role("group").press("Home")
    expect(log).to_contain_text("line 0.")
    fill(page, "Filter lines", "line 54321")
    expect(log.locator(".output-row")).to_contain_text(["line 54321."])
    expect(log).to_contain_text("1 of 100,000 lines")


def test_a_node_is_found_among_500_and_left_by_keyboard(page, serve):
    server = serve()
    steps = [node(f"step-{number}", "FILTER", condition="true") for number in range(498)]
    server.load(chain(*steps))
    page.goto(f"{server.url}/#/runs/{server.start()}")
    expect(page.locator('[data-node="step-3"]')).to_be_in_viewport()
    assert page.locator(".node").count() < 100
    assert page.locator(".timeline-row").count() < 100
    fill(page, "Find a node", "step-400")
    page.keyboard.press("Enter")
    expect(page.locator('[data-node="step-400"]')).to_be_in_viewport()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("ArrowDown")
    expect(page.locator('[data-node="step-401"]')).to_be_focused()
    expect(page.get_by_role("heading", name="step-401")).to_be_visible()
    page.keyboard.press("0")
    expect(page.locator(".node")).to_have_count(500)
