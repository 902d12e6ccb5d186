"""What the adapter adds to every engine: its settings, and its commands."""

from yukta import Lazy, hookimpl

_KEYS = (
    "server",
    "spring",
    "management",
    "yukta.server",
    "yukta.limits",
    "yukta.api-key",
    "yukta.allowed",
    "yukta.mcp",
)


@hookimpl
def yukta_settings() -> Lazy:
    return Lazy("yukta_http.settings:HttpSettings", *_KEYS)


@hookimpl
def yukta_commands() -> list[Lazy]:
    return [
        Lazy("yukta_http.command:serve", "serve", help="Serve the HTTP API."),
        Lazy("yukta_http.client.server:version", "version", help="Show the version."),
        Lazy("yukta_http.client.server:workers", "workers", help="List a server's remote workers."),
        Lazy(
            "yukta_http.client.server:supervisors",
            "supervisors",
            help="List a server's supervisors.",
        ),
        Lazy("yukta_http.client.server:plugin", "plugin", help="Look up a server's node types."),
        Lazy(
            "yukta_http.client.server:scheduler",
            "scheduler",
            help="Read and change the caps on runs at once.",
        ),
        Lazy(
            "yukta_http.client.sessions:sessions",
            "session",
            help="Save, inspect and delete sessions.",
        ),
        Lazy("yukta_http.client.runs:runs", "workflow", help="Start, follow and steer runs."),
        Lazy("yukta_http.client.following:logs", "logs", help="Follow a run's log."),
        Lazy("yukta_http.client.following:result", "result", help="Print a run's results."),
        Lazy(
            "yukta_http.client.approvals:approvals", "approvals", help="List and answer approvals."
        ),
        Lazy("yukta_http.client.schedules:schedules", "schedule", help="Start runs by the clock."),
        Lazy(
            "yukta_http.client.control_bus:controlbus",
            "controlbus",
            help="Watch events, and read the audit.",
        ),
    ]
