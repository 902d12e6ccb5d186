"""The same few requests through each door of a server, and in Python for comparison."""

import http.client
import itertools
import sys
from contextlib import closing
from urllib.parse import urlencode

import msgspec
import trio

from tests.http import websockets
from tests.http.agents import tool_call

decode, encode = msgspec.json.decode, msgspec.json.encode


def payloads(events):
    return [event["payload"] for event in events if event["kind"] == "RESULT"]


class Python:
    def __init__(self, engine):
        self.engine = engine

    async def save(self, session):
        await self.engine.load(session)

    async def start(self, session, workflow, payload):
        return (await (await self.engine.session(session)).start(workflow, payload)).id

    async def run(self, session, workflow, payload):
        """The id of a new run, and all its results."""
        run = await self.engine.execution(await self.start(session, workflow, payload))
        return run.id, await run.results()

    async def statuses(self, session, id):
        return [(await (await self.engine.execution(id)).progress()).status]

    async def workflow(self, session, workflow):
        return (await self.engine.session(session)).workflow(workflow).to_json()

    async def log(self, session, id):
        return [str(line) for line in await (await self.engine.execution(id)).logs()]

    async def approvals(self, session):
        return await (await self.engine.session(session)).approvals()

    async def answer(self, approval):
        await approval.answer("approve")

    async def history(self, session, status=None):
        return await (await self.engine.session(session)).history(status=status)


class Rest:
    """On the standard library's client, which leaves most of the machine to the server."""

    def __init__(self, port):
        self.port, self._idle = port, []

    def _exchange(self, method, path, body, headers):
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = http.client.HTTPConnection("127.0.0.1", self.port)
        headers = {"Content-Type": "application/json"} | headers
        connection.request(method, path, None if body is None else encode(body), headers)
        content = (reply := connection.getresponse()).read()
        self._idle.append(connection)
        if reply.status >= 300:
            raise RuntimeError(f"{path}: {reply.status} {content[:500]}")
        return decode(content), reply.headers["X-Next-Cursor"]

    async def call(self, method, path, body=None, headers=None, **query):
        path += "?" + urlencode({name: value for name, value in query.items() if value})
        return await trio.to_thread.run_sync(self._exchange, method, path, body, headers or {})

    async def data(self, method, path, body=None, headers=None, **query):
        return (await self.call(method, f"/api/{path}", body, headers, **query))[0].get("data")

    async def save(self, session):
        await self.data("POST", "sessions", session)

    async def start(self, session, workflow, payload, headers=None):
        body = {"sessionId": session, "workflowId": workflow, "payload": payload}
        return (await self.data("POST", "workflow/start", body, headers))["executionId"]

    async def run(self, session, workflow, payload):
        body = {"sessionId": session, "workflowId": workflow, "payload": payload}
        outcome = await self.data("POST", "workflow/start", body, {"Prefer": "wait=300"})
        if not outcome["truncated"]:
            return outcome["executionId"], outcome["results"]["out"]
        path = f"/api/sessions/{session}/executions/{outcome['executionId']}/results"
        page, results = {"nextCursor": 0, "complete": False}, []
        while not page["complete"]:
            page, _ = await self.call("GET", path, afterCursor=page["nextCursor"])
            results += payloads(page["events"])
        return outcome["executionId"], results

    async def statuses(self, session, id):
        return [(await self.data("GET", f"executions/{id}"))["status"]]

    async def workflow(self, session, workflow):
        return await self.data("GET", f"sessions/{session}/workflows/{workflow}")

    async def approvals(self, session):
        found, cursor = [], None
        while cursor or not found:
            page, cursor = await self.call(
                "GET", f"/api/sessions/{session}/approvals", cursor=cursor
            )
            found += page["data"]
        return found

    async def answer(self, approval):
        path = "executions/{executionId}/nodes/{nodeId}/signal".format_map(approval)
        await self.data(
            "POST", path, name="go", decision="approve", approvalId=approval["approvalId"]
        )

    async def history(self, session, status=None):
        return await self.data("GET", f"workflow/{session}/history", status=status, limit=100)


class Sse(Rest):
    def _events(self, path):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", f"/api/{path}", headers={"Accept": "text/event-stream"})
            lines = connection.getresponse().read().split(b"\n")
        return [line[6:] for line in lines if line.startswith(b"data: ")]

    async def events(self, path):
        return await trio.to_thread.run_sync(self._events, path)

    async def run(self, session, workflow, payload):
        id = await self.start(session, workflow, payload)
        events = await self.events(f"sessions/{session}/executions/{id}/results")
        return id, payloads(map(decode, events))

    async def statuses(self, session, id):
        events = await self.events(f"executions/{id}/status/stream")
        return [decode(event)["status"] for event in events]

    async def log(self, session, id):
        events = await self.events(f"sessions/{session}/executions/{id}/logs")
        return [event.decode() for event in events]


class WebSocket(Rest):
    def _connect(self):
        return websockets.connect(self, max_message_size=64 << 20, receive_buffer_size=1 << 18)

    async def run(self, session, workflow, payload):
        async with self._connect() as socket:
            await socket.subscribe(["flow"], event_types=["attribute_set", "flow_deactivated"])
            id = await self.start(session, workflow, payload)
            *outputs, _ = (frame["data"] for frame in await socket.until("flow_deactivated"))
        return id, [each["value"] for each in outputs if each["step_id"] == "out"]

    async def statuses(self, session, id):
        async with self._connect() as socket:
            [state] = await socket.subscribe(["flow", id], include_state=True)
        return [state["data"]["yukta_status"]]


class Cli(Rest):
    """A process for each command. Nobody starts thousands of runs so, and `start` is REST's."""

    async def command(self, *words, stdin=b""):
        client = sys.executable, "-m", "yukta", "--url", f"http://127.0.0.1:{self.port}"
        done = await trio.run_process(
            [*client, *words], stdin=stdin, capture_stdout=True, capture_stderr=True, check=False
        )
        if done.returncode:
            raise RuntimeError(done.stderr.decode())
        return done

    async def json(self, *words, stdin=b""):
        return decode((await self.command(*words, "-o", "json", stdin=stdin)).stdout)

    async def save(self, session):
        await self.command("session", "apply", "-", stdin=encode(session))

    async def run(self, session, workflow, payload):
        words = "workflow", "start", session, workflow, "--wait", "--payload-file", "-"
        done = await self.command(*words, stdin=encode(payload))
        results = [decode(line.removeprefix(b"out: ")) for line in done.stdout.splitlines()]
        return done.stderr.decode().split()[-1], results

    async def statuses(self, session, id):
        lines = (await self.command("workflow", "status-stream", session, id)).stdout.splitlines()
        return [line.split()[1].decode() for line in lines if line.startswith(b"run ")]

    async def workflow(self, session, workflow):
        return await self.json("session", "workflow", "get", session, workflow)

    async def log(self, session, id):
        return (await self.command("logs", session, id)).stdout.decode().splitlines()

    async def approvals(self, session):
        _, *rows = (await self.command("approvals", "list")).stdout.decode().splitlines()
        return [row.split()[0] for row in rows]

    async def answer(self, approval):
        await self.command("approvals", "answer", approval, "approve")

    async def history(self, session, status=None):
        return await self.json("workflow", "history", session, *["--status", status] * bool(status))


class Mcp(Rest):
    async def tool(self, name, **arguments):
        accept = {"Accept": "application/json, text/event-stream"}
        reply, _ = await self.call("POST", "/mcp", tool_call(name, **arguments), accept)
        if (result := reply["result"]).get("isError"):
            raise RuntimeError(result["content"][0]["text"])
        return result["structuredContent"]

    async def save(self, session):
        await self.tool("create_session", config=session)

    async def start(self, session, workflow, payload):
        arguments = {"sessionId": session, "workflowId": workflow, "payload": payload}
        return (await self.tool("start_workflow", **arguments))["executionId"]

    async def run(self, session, workflow, payload):
        run = {"sessionId": session, "executionId": await self.start(session, workflow, payload)}
        await self.tool("get_workflow_status", **run, waitSeconds=300)
        page, results = {"nextCursor": 0, "complete": False}, []
        while not page["complete"]:
            page = await self.tool("get_execution_result", **run, afterCursor=page["nextCursor"])
            results += payloads(page["events"])
        return run["executionId"], results

    async def statuses(self, session, id):
        return [
            (await self.tool("get_workflow_status", sessionId=session, executionId=id))["status"]
        ]

    async def workflow(self, session, workflow):
        return await self.tool("get_workflow_details", sessionId=session, workflowId=workflow)

    async def log(self, session, id):
        run, pages = {"sessionId": session, "executionId": id}, []
        while not pages or pages[-1]["nextCursor"] < pages[-1]["totalLines"]:
            cursor = pages[-1]["nextCursor"] if pages else 0
            pages.append(await self.tool("get_execution_logs", **run, afterCursor=cursor))
        return list(itertools.chain.from_iterable(page["lines"] for page in pages))

    async def approvals(self, session):
        found, cursor = [], None
        while cursor or not found:
            page = await self.tool("list_pending_approvals", sessionId=session, cursor=cursor)
            found, cursor = found + page["approvals"], page["nextCursor"]
        return found

    async def answer(self, approval):
        ids = {key: approval[key] for key in ("sessionId", "executionId", "nodeId", "approvalId")}
        await self.tool("signal_node", **ids, signalName="go", decision="approve")

    async def history(self, session, status=None):
        page = await self.tool("get_workflow_history", sessionId=session, status=status, limit=100)
        return page["executions"]


DOORS = {"rest": Rest, "sse": Sse, "socket": WebSocket, "cli": Cli, "mcp": Mcp}
