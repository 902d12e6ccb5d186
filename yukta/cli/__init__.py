"""The `yukta` command, and the parts from which a plugin builds a command of its own."""

from typing import TYPE_CHECKING

from yukta.lazy import lazy_exports

if TYPE_CHECKING:
    from yukta.cli.group import main
    from yukta.cli.inputs import as_usage_error, parse_json, read_json_input, read_payload
    from yukta.cli.interrupts import Interrupts
    from yukta.cli.logs import log_to_stderr
    from yukta.cli.options import (
        SettingsCommand,
        engine_for,
        run_loop,
        store_location,
    )
    from yukta.cli.output import hanging, json_text, one_line, printable, report
    from yukta.cli.sources import PythonSource, Source, open_source, save_sources
else:
    __getattr__ = lazy_exports(
        __name__,
        main="group",
        Interrupts="interrupts",
        log_to_stderr="logs",
        SettingsCommand="options",
        as_usage_error="inputs",
        parse_json="inputs",
        read_json_input="inputs",
        read_payload="inputs",
        json_text="output",
        one_line="output",
        printable="output",
        report="output",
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
    "json_text",
    "log_to_stderr",
    "main",
    "one_line",
    "open_source",
    "parse_json",
    "printable",
    "read_json_input",
    "read_payload",
    "report",
    "run_loop",
    "save_sources",
    "store_location",
]
