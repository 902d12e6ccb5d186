"""What the server offers, and what is attached to it."""

from yukta_http.access import Role
from yukta_http.call import Call
from yukta_http.envelope import FieldError, Refusal
from yukta_http.records.operations import PluginDetails, PluginSummary, Supervisor, Worker
from yukta_http.routing import Routes

route = Routes("Catalogue", "/api")


@route("GET /plugins", Role.VIEWER, "Plugins retrieved successfully")
async def list_plugins(call: Call) -> list[PluginSummary]:
    """Every node type."""
    return [PluginSummary(each.type, each.role) for each in call.engine.catalogue()]


@route("GET /catalogue", Role.VIEWER, "Plugins retrieved successfully")
async def get_catalogue(call: Call) -> list[PluginDetails]:
    """Every node type, with the keys of its config."""
    return [PluginDetails.of(each) for each in call.engine.catalogue()]


@route("GET /plugins/{type}", Role.VIEWER, "Plugin details retrieved")
async def get_plugin(call: Call, type: str) -> PluginDetails:
    """A node type, with the keys of its config."""
    for node_type in call.engine.catalogue():
        if type in (node_type.type, *node_type.aliases):
            return PluginDetails.of(node_type)
    raise Refusal(404, "Plugin not found", [FieldError("type", f"Plugin not found: '{type}'")])


@route("GET /supervisors/status", Role.VIEWER, "Supervisors retrieved")
@route("GET /supervisors", Role.VIEWER, "Supervisors retrieved")
async def list_supervisors(call: Call) -> list[Supervisor]:
    """The supervisors and control planes, in the order in which they review."""
    return [Supervisor.of(each) for each in call.engine.supervisors()]


@route("GET /workers", Role.VIEWER, "Workers retrieved")
async def list_workers(call: Call) -> list[Worker]:
    """The remote workers whose leases hold, by id."""
    return [Worker.of(each) for each in call.engine.workers()]
