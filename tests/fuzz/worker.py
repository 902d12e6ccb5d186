"""One target under atheris. It notes the first input of each kind of fault, and goes on."""

import hashlib
import importlib
import sys
import time
import traceback
from pathlib import Path

from tests.fuzz.choices import Choices

TARGETS = {
    **dict.fromkeys(("expression", "simple", "regex", "template"), "languages"),
    **dict.fromkeys(("placeholder", "cron"), "languages"),
    "websocket": "sockets",
    **dict.fromkeys(("session_dict", "session_file"), "sessions"),
}
CPU_SECONDS = 5  # for one input. An evaluation may take 1 s, and tracing slows all else


def try_input(name, data):
    """The input as it was sent, and its fault if it has one."""
    target = getattr(importlib.import_module(f"tests.fuzz.{TARGETS[name]}"), name)
    shown = next(steps := target(Choices(data)))
    began = time.process_time()
    try:
        next(steps, None)
        assert time.process_time() - began < CPU_SECONDS, "too slow"
    except Exception as error:
        return shown, error
    return shown, None


def describe(shown, error):
    return f"{shown!a:.3000}\n{''.join(traceback.format_exception(error, limit=-6))[-3000:]}"


def _kind(error):
    place = traceback.extract_tb(error.__traceback__)[-1]
    words = str(error)[:80] if isinstance(error, AssertionError) else ""
    place = "" if isinstance(error, RecursionError) else (place.filename, place.lineno)
    return hashlib.sha256(ascii((type(error), place, words)).encode()).hexdigest()[:8]


def main(name, folder, *options):
    import atheris

    def test(data):
        shown, error = try_input(name, data)
        if error and not (path := Path(folder, f"fault-{_kind(error)}")).exists():
            path.write_bytes(data)
            path.with_suffix(".txt").write_text(describe(shown, error), errors="backslashreplace")

    # Much of Yukta is imported on first use, so the hook stays in place.
    traced = ["yukta", "yukta_http", "yukta_plugins", "cronsim", "pydantic_handlebars"]
    with atheris.instrument_imports(include=traced, enable_loader_override=False):
        try_input(name, b"")
        atheris.Setup([name, *options], test)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
