"""The `yukta` command, and the parts from which a plugin builds a command of its own."""

from typing import TYPE_CHECKING

from yukta.lazy import lazy_exports

if TYPE_CHECKING:
    from yukta.cli.group import main
    from yukta.cli.interrupts import Interrupts
    from yukta.cli.logs import log_to_stderr
    from yukta.cli.options import (
        SettingsCommand,
        as_usage_error,
        engine_for,
        run_loop,
        store_location,
    )
    from yukta.cli.output import hanging
    from yukta.cli.sources import PythonSource, Source, open_source, save_sources
else:
    __getattr__ = lazy_exports(
        __name__,
        main="group",
        Interrupts="interrupts",
        log_to_stderr="logs",
        SettingsCommand="options",
        as_usage_error="options",
        engine_for="options",
        run_loop="options",
        store_location="options",
        hanging="output",
        PythonSource="sources",
        Source="sources",
        open_source="sources",
        save_sources="sources",
    )

__all__ = [
    "Interrupts",
    "PythonSource",
    "SettingsCommand",
    "Source",
    "as_usage_error",
    "engine_for",
    "hanging",
    "log_to_stderr",
    "main",
    "open_source",
    "run_loop",
    "save_sources",
    "store_location",
]
