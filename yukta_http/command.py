"""`yukta serve`."""

import contextlib
import logging
import re
import resource
from pathlib import Path

import click
import trio

from yukta import Settings, cli
from yukta.journal import SharingSettings
from yukta_http import RequestIds, create_app, require_extra
from yukta_http.settings import HttpSettings

_OPEN_FILES = 65_536
_LINE = "%(asctime)s %(levelname)s [%(request_id)s %(correlation_id)s] %(name)s: %(message)s"
_log = logging.getLogger("yukta.http")


@click.command(cls=cli.SettingsCommand)
@click.option(
    "--workflows",
    metavar="FILE...",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Sessions in JSON, and .py files that define workflows, to load at the start.",
)
@click.argument("more_workflows", nargs=-1, metavar="", type=click.Path(path_type=Path))
@click.option(
    "--store",
    metavar="STORE",
    help="A SQLite file, a PostgreSQL URL or :memory:.  [default: ~/.yukta/yukta.db]",
)
def serve(
    workflows: tuple[Path, ...],
    more_workflows: tuple[Path, ...],
    store: str | None,
    settings: Settings,
) -> None:
    """Serve the HTTP API, on 127.0.0.1:8080 unless the settings say otherwise."""
    if more_workflows and not workflows:
        raise click.UsageError(
            f"unexpected argument '{more_workflows[0]}'; files follow --workflows"
        )
    require_extra()
    from yukta_http.access import check_exposure

    with cli.as_usage_error():
        http = settings.group(HttpSettings)
        check_exposure(http)
    location = store or cli.store_location(settings)
    _log_to_stderr()
    _allow_many_connections()
    with contextlib.ExitStack() as stack:
        files = (*workflows, *more_workflows)
        sources = {path: stack.enter_context(cli.open_source(path)) for path in files}
        cli.run_loop(lambda: _serve(location, settings, http, sources))


async def _serve(
    location: str, settings: Settings, http: HttpSettings, sources: dict[Path, cli.Source]
) -> None:
    from yukta_http.server import open_server

    # First, so that a port in use is found before any stored run goes on.
    try:
        listeners = await trio.open_tcp_listeners(http.port, host=http.address or None)
    except OSError as error:
        address = f"{http.address}:{http.port}"
        raise click.ClickException(f"cannot listen on {address}: {error.strerror}") from None
    with cli.Interrupts() as interrupts, contextlib.ExitStack() as listening:
        for listener in listeners:
            listening.callback(listener.socket.close)
        # The server outlasts the engine, so that clients can watch their runs wind down.
        async with open_server(listeners) as server, cli.engine_for(location, settings) as engine:
            await cli.save_sources(engine, sources)
            server.serve(create_app(engine))
            host, port = listeners[0].socket.getsockname()[:2]
            host = f"[{host}]" if ":" in host else host
            if engine.settings.of(SharingSettings).mode and engine.role is None:
                raise click.UsageError("yukta.ha.mode=postgres needs a PostgreSQL store")
            store = re.sub(r"(://)(.*@)?([^?]*).*", r"\1\3", location)  # a URL may hold a password
            _log.info("Serving on http://%s:%d, with the store %s", host, port, store)
            await interrupts.wait()
            _log.info("Shutting down; another signal ends the work in flight at once")


def _log_to_stderr() -> None:
    cli.log_to_stderr(_LINE).addFilter(RequestIds())
    logging.getLogger("yukta").setLevel(logging.INFO)


def _allow_many_connections() -> None:
    """The usual soft limit, 1,024 open files, is far below that on streams."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
