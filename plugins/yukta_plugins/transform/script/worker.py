"""The program of a worker process. It imports nothing of Yukta, so that it starts quickly."""

import json
import os
import signal
import struct
import sys
from pathlib import Path
from typing import Any

REQUEST = struct.Struct("QdQ")  # its length, the seconds and the bytes that the script may use
REPLY = struct.Struct("Q")  # its length


def _serve(library: str) -> None:
    sys.path.append(library)
    import quickjs

    sandbox = quickjs.Context().compile(Path(__file__).with_name("sandbox.js").read_text("utf-8"))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    while True:
        context = quickjs.Context()  # made while the engine is busy with the last reply
        begin: Any = context.eval_bytecode(sandbox)
        if len(head := requests.read(REQUEST.size)) < REQUEST.size:
            os._exit(0)
        length, seconds, memory = REQUEST.unpack(head)
        request = requests.read(length).decode()
        context.set_memory_limit(memory)
        # The kernel ends this process wherever the script is, even if the engine has been killed.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            finish = begin(request)
            while context.execute_pending_job():
                pass
            reply = str(finish())
        except quickjs.JSException as error:
            reply = _uncaught(str(error))
        # Freed first, so that no fault in freeing them can hit the next script.
        context = begin = finish = None
        signal.setitimer(signal.ITIMER_PROF, 0)
        data = reply.encode()
        replies.write(REPLY.pack(len(data)) + data)
        replies.flush()


def _uncaught(error: str) -> str:
    what, _, stack = error.partition("\n")
    if what == "null":
        return json.dumps({"threw_null": True})
    if what == "InternalError: out of memory":
        return json.dumps({"out_of_memory": True})
    return json.dumps({"error": what, "stack": stack})


if __name__ == "__main__":
    _serve(sys.argv[1])
