"""Every tool. Each calls the handler of a route, and puts the answer in the tool's shape."""

from typing import Any

from yukta_http.access import Caller, Role
from yukta_http.mcp.tools import control, runs, server, sessions

TOOLS = sessions.tool | runs.tool | control.tool | server.tool


def authorise(caller: Caller, name: str, arguments: dict[str, Any]) -> None:
    if name in TOOLS:
        TOOLS[name].authorise(caller, arguments)
    else:
        caller.require(Role.ADMIN)
