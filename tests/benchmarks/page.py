"""The workloads of the web page: Chromium, on `yukta serve` with its default store."""

import contextlib
import functools
import json
import shutil
import statistics
import time
from pathlib import Path

import trio

from tests.helpers import node, session, workflow
from tests.http.servers import ServeProcess

NODES, BRANCHES, LINES = 500, 12, 100_000
TALKER = f"""
import yukta

async def talk(_, ctx: yukta.Context):
    for number in range({LINES}):
        ctx.log(f"line {{number}} of a long log")

flow = yukta.Workflow("flow")
flow.input.then(talk).output()
"""
# Whatever holds the page up, be it script, layout or paint, makes one frame late.
WATCH_FRAMES = """() => {
    let last = performance.now();
    window.longestFrame = 0;
    const look = () => {
        window.longestFrame = Math.max(window.longestFrame, performance.now() - last);
        last = performance.now();
        requestAnimationFrame(look);
    };
    look();
}"""
TIME_A_KEY = """async (field) => {
    const began = performance.now();
    field.value += "0";
    field.dispatchEvent(new Event("input"));
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - began;
}"""


def large_workflow():
    steps = [node(f"s{number}", "DELAY", delayMs=100) for number in range(NODES - 2)]
    ids = ["in"] * BRANCHES + [each["nodeId"] for each in steps] + ["out"] * BRANCHES
    edges = " ".join(f"{a}>{b}" for a, b in zip(ids, ids[BRANCHES:], strict=False))
    return workflow([node("in", "API_TRIGGER"), *steps, node("out", "RESULT_TERMINAL")], edges)


@contextlib.contextmanager
def opened():
    """The page, and a function that starts a run and gives its address there."""
    from tests.page.browsing import chromium  # which the other workloads must not pay for

    Path("large.json").write_text(json.dumps(session(large_workflow(), id="large")))
    Path("talker.py").write_text(TALKER)
    with (
        ServeProcess(Path.cwd(), "--workflows", "large.json", "talker.py") as server,
        chromium() as browser,
    ):
        page = browser.new_page(base_url=server.url, viewport={"width": 1440, "height": 900})
        page.goto("/")
        page.get_by_text("talker").wait_for()

        def start(session_id, **headers):
            body = {"sessionId": session_id, "workflowId": "flow"}
            reply = page.request.post("/api/workflow/start", data=body, headers=headers)
            return f"/#/runs/{reply.json()['data']['executionId']}"

        yield page, start


def until_shown(page, text):
    page.locator("main").evaluate(
        """async (main, text) => {
            while (!main.textContent.includes(text)) await new Promise(requestAnimationFrame);
            await new Promise(requestAnimationFrame);
        }""",
        text,
    )


def open_large_run(page, start):
    address, began = start("large"), time.perf_counter()
    page.goto(address)
    until_shown(page, f"of {NODES} ended")
    return 1000 * (time.perf_counter() - began)


def watch_large_run(page, start):
    open_large_run(page, start)
    page.evaluate(WATCH_FRAMES)
    until_shown(page, f"{NODES} of {NODES} ended")
    return page.evaluate("longestFrame")


def type_in_large_draft(page, _):
    page.goto("/#/sessions/large/workflows/flow/edit")
    page.locator('[data-node="s5"]').click()
    field = page.get_by_label("delayMs", exact=True)
    field.focus()
    return statistics.median(field.evaluate(TIME_A_KEY) for _ in range(9))


def read_long_log(page, start):
    page.goto(start("talker", Prefer="wait=60"))
    page.get_by_role("tab", name="Log").wait_for()
    page.evaluate(WATCH_FRAMES)
    began = time.perf_counter()
    page.get_by_role("tab", name="Log").click()
    until_shown(page, f"line {LINES - 1} ")
    return 1000 * (time.perf_counter() - began)


def stall_by_long_log(page, start):
    read_long_log(page, start)
    page.get_by_label("Filter lines").fill("line 54321")
    until_shown(page, "line 54321 ")
    return page.evaluate("longestFrame")


async def in_milliseconds(measure):
    def in_browser():
        with opened() as (page, start):
            return measure(page, start)

    return await trio.to_thread.run_sync(in_browser), "ms"


_MEASURES = {
    "page: open a run of 500 nodes": open_large_run,
    "page: longest frame, 500 live": watch_large_run,
    "page: a key, in 500 nodes": type_in_large_draft,
    "page: read 100,000 log lines": read_long_log,
    "page: longest frame, that log": stall_by_long_log,
}
WORKLOADS = {
    name: functools.partial(in_milliseconds, measure)
    for name, measure in _MEASURES.items()
    if shutil.which("chromium")
}
