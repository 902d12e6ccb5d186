"""The deprecated paths that the Java Yukta's clients call. A session in one must own the run."""

import attrs

from yukta_http.routing import Route

_RUN, _OLD_RUN = "/api/executions/{executionId}", "/api/workflow/{sessionId}/{executionId}"
_OLD_STATUS = "/api/workflow/{sessionId}/status/{executionId}"
_OF_A_NODE = ("pause", "resume", "stop", "skip", "step", "step/enable", "step/disable")
_ALIASES = {
    _RUN: _OLD_STATUS,
    f"{_RUN}/status/stream": f"{_OLD_STATUS}/stream",
    **{
        f"{_RUN}/{end}": f"/api/workflow/executions/{{executionId}}/{end}"
        for end in ("stop", "restart", "restart/{nodeId}")
    },
    **{f"{_RUN}/{end}": f"{_OLD_RUN}/{end}" for end in ("pause", "resume", "recover")},
    **{f"{_RUN}/nodes/{{nodeId}}/{e}": f"{_OLD_RUN}/node/{{nodeId}}/{e}" for e in _OF_A_NODE},
}


def with_aliases(routes: list[Route]) -> list[Route]:
    by_path = {route.path: route for route in routes}
    return routes + [
        attrs.evolve(by_path[path], path=alias, alias_of=path) for path, alias in _ALIASES.items()
    ]
