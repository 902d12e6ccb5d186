"""The log of a command that runs until it is stopped."""

import logging
import sys
import time

from yukta.cli.output import hanging


class _SafeLines(logging.Formatter):
    converter = staticmethod(time.gmtime)
    default_time_format, default_msec_format = "%Y-%m-%dT%H:%M:%S", "%s.%03dZ"

    def format(self, record: logging.LogRecord) -> str:
        return hanging(super().format(record))


def log_to_stderr(line: str) -> logging.Handler:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_SafeLines(line))
    logging.root.addHandler(handler)
    return handler
