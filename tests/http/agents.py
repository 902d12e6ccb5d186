"""The official MCP client, with short ways to call tools."""

import contextlib
import json

import mcp
from mcp.client.streamable_http import streamable_http_client

from tests.http.servers import Api


class Agent:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, /, **arguments):
        """The reply of a call that must succeed."""
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    async def error(self, tool, /, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result.structured_content
        return result.content[0].text

    async def start(self, workflow="flow", session="test", **arguments):
        """The arguments that name a new run, once it has ended or asks for an approval."""
        started = await self("start_workflow", sessionId=session, workflowId=workflow, **arguments)
        run = {"sessionId": session, "executionId": started["executionId"]}
        await self("get_workflow_status", **run, waitSeconds=15)
        return run


@contextlib.asynccontextmanager
async def agent_of(url, key=None, mode="auto"):
    async with Api(url, headers={"Authorization": f"Bearer {key}"} if key else {}) as http:
        transport = streamable_http_client(f"{url}/mcp", http_client=http)
        # Checking a result lists all tools first, and ours declare no output schema.
        async with mcp.Client(transport, mode=mode, validate_tool_results=False) as client:
            yield Agent(client)


def tool_call(name, **arguments):
    params = {"name": name, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
