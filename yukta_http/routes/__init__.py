"""Every route. A handler binds its arguments, makes one engine call, and wraps the answer."""

from yukta_http.routes import (
    actuator,
    catalogue,
    control,
    description,
    drawings,
    live_nodes,
    page,
    runs,
    schedules,
    sessions,
    streams,
    versions,
)
from yukta_http.routes.aliases import with_aliases

_MODULES = (sessions, versions, schedules, runs, control, streams, catalogue, live_nodes, actuator)
_FOR_PEOPLE = (drawings, page, description)
ROUTES = with_aliases([each for module in (*_MODULES, *_FOR_PEOPLE) for each in module.route])
