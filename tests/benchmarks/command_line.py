"""What the `yukta` command takes beyond a bare start of Python."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.http.servers import ServeProcess

ROUNDS = 7


def added_by(*arguments):
    # As after `pip install`, which compiles the modules.
    variables = {name: v for name, v in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

    def timed(*command):
        began = time.perf_counter()
        subprocess.check_output([sys.executable, *command], env=variables)
        return time.perf_counter() - began

    timed("-m", "yukta", *arguments)  # which may have to compile the modules
    added = (timed("-m", "yukta", *arguments) - timed("-c", "pass") for _ in range(ROUNDS))
    return 1000 * statistics.median(added), "ms"


async def showing_help():
    return added_by("--help")


async def calling_a_server():
    with ServeProcess(Path.cwd(), "--store", ":memory:") as server:
        return added_by("plugin", "list", "--url", server.url)


WORKLOADS = {"cli: --help": showing_help, "cli: a call to a server": calling_a_server}
