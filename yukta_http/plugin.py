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
    return [Lazy("yukta_http.command:serve", "serve", help="Serve the HTTP API.")]
