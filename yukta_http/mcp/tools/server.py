"""The server as a whole: its node types, limits, supervisors and health."""

from typing import Annotated, Literal

import msgspec

from yukta.plugin import Json
from yukta_http.access import Role
from yukta_http.call import Call
from yukta_http.mcp.reading import TEXTS
from yukta_http.mcp.tool import Tools, about
from yukta_http.mcp.tools.sessions import list_sessions
from yukta_http.paging import RunFilter
from yukta_http.records.operations import Caps, Limits, PluginDetails
from yukta_http.routes import actuator, catalogue, control, runs

tool = Tools()
Cap = Annotated[int, about("Runs at once; 0 is no limit")]
_RECENT_RUNS = 20


@tool(Role.VIEWER, open_to_all=True)
async def list_plugins(call: Call) -> Json:
    """List the node types that workflows can use."""
    return {"plugins": await catalogue.list_plugins(call)}


@tool(Role.VIEWER, open_to_all=True)
async def get_plugin_details(call: Call, type: str) -> PluginDetails:
    """Describe a node type, with its ports and the keys of its config."""
    return await catalogue.get_plugin(call, type)


@tool(Role.VIEWER, open_to_all=True)
async def get_plugin_creation_guide(
    template_type: Literal["trigger", "processor", "terminal", "all"] = "all",
) -> Json:
    """Explain how to write a new node type in Python, with a template."""
    roles = ("trigger", "processor", "terminal") if template_type == "all" else (template_type,)
    templates = {role: TEXTS[f"plugin-{role}"] for role in roles}
    return {"guide": TEXTS["plugins"], "templates": templates}


@tool(Role.VIEWER)
async def get_scheduler_limits(call: Call) -> Limits:
    """Give the caps on runs at once, and how many are running and queued."""
    return await control.get_limits(call)


@tool(Role.ADMIN)
async def set_scheduler_limits(
    call: Call, max_concurrent: Cap, max_per_workflow: Cap, max_per_session: Cap | None = None
) -> Caps:
    """Change the caps on runs at once. They outlast a restart."""
    return await control.set_limits(call, max_concurrent, max_per_workflow, max_per_session)


@tool(Role.VIEWER)
async def list_supervisors(call: Call) -> Json:
    """List the supervisors, which may steer runs and veto commands, in the order they review."""
    return {"supervisors": await catalogue.list_supervisors(call)}


@tool(Role.VIEWER)
async def get_control_bus_status(
    call: Call, filter_type: Literal["sessions", "plugins", "health", "executions"] | None = None
) -> Json:
    """Give an overview of the server. With filterType, the other parts are null."""
    sessions = plugins = health = recent = None
    if filter_type in (None, "sessions"):
        sessions = (await list_sessions(call))["sessions"]
    if filter_type in (None, "plugins"):
        plugins = await catalogue.list_plugins(call)
    if filter_type in (None, "health"):
        health = msgspec.to_builtins((await actuator.get_health(call)).value)
        health["limits"] = await control.get_limits(call)
    if filter_type in (None, "executions"):
        recent = (await runs.search_runs(call, RunFilter(), limit=_RECENT_RUNS)).items
    return {
        "activeSessions": sessions,
        "pluginRegistry": plugins,
        "systemHealth": health,
        "recentExecutions": recent,
    }
