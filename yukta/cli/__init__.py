"""The `yukta` command, and the parts from which a plugin builds a command of its own."""

from yukta.cli.group import main
from yukta.cli.interrupts import Interrupts
from yukta.cli.logs import log_to_stderr
from yukta.cli.options import SettingsCommand, as_usage_error, engine_for, run_loop, store_location
from yukta.cli.output import hanging
from yukta.cli.sources import PythonSource, Source, open_source, save_sources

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
