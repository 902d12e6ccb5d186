"""The `yukta.workers.*` settings."""

from datetime import timedelta
from importlib.util import find_spec

import attrs
from attrs.validators import ge, le

from yukta import Invalid
from yukta.plugin import setting

BUNDLES = "spring.ssl.bundle.pem"


def _long_enough(_: object, __: object, lease: timedelta) -> None:
    if lease < timedelta(milliseconds=300):
        raise ValueError("must be at least 300ms")


@attrs.frozen(kw_only=True)
class WorkerSettings:
    addresses: tuple[str, ...] = attrs.field(
        default=(),
        repr=False,
        metadata=setting(
            "yukta.workers.control-plane",
            "The `host:port` of each server of one NATS cluster, for engines and workers",
        ),
    )
    token: str | None = attrs.field(
        default=None, repr=False, metadata=setting("yukta.workers.token", "The token of NATS")
    )
    ssl_bundle: str | None = attrs.field(
        default=None,
        metadata=setting("yukta.workers.ssl-bundle", "The bundle for TLS to NATS, by its name"),
    )
    bundles: dict[str, str] = attrs.field(
        factory=dict,
        repr=False,
        metadata=setting(
            f"{BUNDLES}.*",
            "PEM files: `<name>.truststore.certificate`, `<name>.keystore.certificate` and"
            " `<name>.keystore.private-key`, with its `private-key-password`",
        ),
    )
    replicas: int = attrs.field(
        default=1,
        validator=[ge(1), le(5)],
        metadata=setting("yukta.workers.replicas", "NATS servers that hold the queues"),
    )
    id: str | None = attrs.field(
        default=None, metadata=setting("yukta.workers.id", "A worker's name, which it must have")
    )
    pools: tuple[str, ...] = attrs.field(
        default=("default",), metadata=setting("yukta.workers.pools", "The pools of a worker")
    )
    plugin_types: tuple[str, ...] = attrs.field(
        default=(),
        metadata=setting("yukta.workers.plugin-types", "The types that a worker may run"),
    )
    capacity: int = attrs.field(
        default=4,
        validator=[ge(1), le(1000)],
        metadata=setting("yukta.workers.capacity", "A worker's attempts at once"),
    )
    lease: timedelta = attrs.field(
        default=timedelta(seconds=15),
        validator=_long_enough,
        metadata=setting("yukta.workers.lease", "How long a worker may be silent"),
    )
    drain_timeout: timedelta = attrs.field(
        default=timedelta(seconds=30),
        metadata=setting("yukta.workers.drain-timeout", "A stopping worker's wait for attempts"),
    )

    def require_client(self) -> None:
        if find_spec("nats") is None:
            raise Invalid("remote workers need nats-py: pip install 'yukta[workers]'")
