import contextlib
import socket


@contextlib.contextmanager
def reserved_port():
    """A port that refuses connections, and that nobody gets who asks for any free one.

    A server that is told its number and sets SO_REUSEADDR can listen on it, again and again.
    """
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        yield holder.getsockname()[1]
