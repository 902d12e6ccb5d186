"""The durable store, on SQLAlchemy Core."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl

if TYPE_CHECKING:
    from yukta.journal import Store
    from yukta.plugin import SettingGroups


@hookimpl
def yukta_settings() -> Lazy:
    return Lazy(f"{__name__}.locations:SqlSettings", "yukta.execution-log.fsync", "spring.flyway")


@hookimpl(trylast=True)
def yukta_store(location: str, settings: "SettingGroups") -> "Store | None":
    from yukta_plugins.sql_store.locations import store_at

    return store_at(location, settings)
