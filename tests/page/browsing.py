"""Chromium, a real server in a thread, and short ways to use the page."""

import contextlib
import shutil
import socket
import threading

import httpx2
import trio
from playwright.sync_api import expect, sync_playwright

import yukta
import yukta_http
from tests.helpers import session
from yukta_http.server import open_server

KEYS = [
    *(
        {"name": role.lower(), "key": f"{role}-clé", "role": role}
        for role in ("VIEWER", "OPERATOR")
    ),
    {"name": "admin", "key": "ADMIN-key", "role": "ADMIN"},
    {"name": "insider", "key": "INSIDER-key", "role": "ADMIN", "sessions": ["test"]},
]
PATIENCE_MS = 30_000
_QUIET = ["background-networking", "component-update", "sync", "quic"]


@contextlib.contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MS)
    options = {"executable_path": shutil.which("chromium")}
    options["args"] = [f"--disable-{each}" for each in _QUIET]
    with (
        sync_playwright() as playwright,
        contextlib.closing(playwright.chromium.launch(**options)) as browser,
    ):
        yield browser


class Server:
    """*flows* are Python workflows, for the session `test`."""

    def __init__(self, port, *flows, keys=False, prefix="", store=":memory:", **options):
        quick = {"yukta.execution-log.fsync": False, "yukta.execution.shutdown-timeout": "0s"}
        options["settings"] = quick | ({"yukta.api-keys": KEYS} if keys else {})
        ready = threading.Event()

        async def serve():
            listening = socket.create_server(("127.0.0.1", port), reuse_port=True)
            listener = trio.SocketListener(trio.socket.from_stdlib_socket(listening))
            async with (
                yukta.open_engine(store, **options) as self.engine,
                open_server([listener]) as server,
            ):
                if flows:
                    await self.engine.define("test", *flows)
                server.serve(yukta_http.create_app(self.engine, prefix=prefix))
                self._token, self._over = trio.lowlevel.current_trio_token(), trio.Event()
                ready.set()
                await self._over.wait()

        self._thread = threading.Thread(target=trio.run, args=[serve], daemon=True)
        self._thread.start()
        assert ready.wait(60)
        self.url = f"http://127.0.0.1:{port}{prefix}"
        self.http = httpx2.Client(
            base_url=self.url,
            headers={"X-API-Key": "ADMIN-key"},
            trust_env=False,
            verify=False,
            timeout=30,
        )

    def call(self, function, *arguments):
        """On the engine's loop."""
        return trio.from_thread.run(function, *arguments, trio_token=self._token)

    def data(self, method, path, body=None, **query):
        reply = self.http.request(method, path, json=body, params=query)
        assert reply.is_success, reply.text
        return reply.json().get("data")

    def load(self, *workflows, id="test", **facts):
        self.call(self.engine.load, session(*workflows, id=id) | facts)

    def saved(self, id="test"):
        async def read():
            return await (await self.engine.session(id)).to_json()

        return self.call(read)

    def start(self, payload=None, workflow="flow", session="test", **query):
        body = {"sessionId": session, "workflowId": workflow, "payload": payload}
        return self.data("POST", "/api/workflow/start", body, **query)["executionId"]

    def close(self):
        if self._thread.is_alive():
            self.http.close()
            self._token.run_sync_soon(self._over.set)
            self._thread.join()


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def fill(scope, label, text):
    scope.get_by_label(label, exact=True).fill(text)


def answer_dialog(page, verb, fields=None):
    dialog = page.get_by_role("dialog")
    for label, text in (fields or {}).items():
        dialog.get_by_label(label).first.fill(text)
    press(dialog, verb)
    expect(dialog).to_have_count(0)


def sign_in(page, key):
    fill(page, "API key", key)
    press(page, "Sign in")


def box(page, node_id):
    return page.locator(".node").filter(has=page.get_by_text(node_id, exact=True))


def run_status(page):
    return page.get_by_role("status", name="Run status")


def draft_status(page):
    return page.get_by_role("status", name="Draft status")


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    return page.get_by_role("tabpanel", name=name)


def add_node(page, type, id):
    """After the selected node."""
    press(page, "Add node")
    page.get_by_label("Find a node type").fill(type)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name=type, exact=True)).to_be_visible()
    page.get_by_label("Node id").fill(id)
    expect(box(page, id)).to_be_visible()


def save(page):
    press(page, "Save")
    expect(draft_status(page)).to_have_text("Saved")
