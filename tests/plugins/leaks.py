"""Looking for a secret in all that an engine shows or keeps."""

import logging
from pathlib import Path

import yukta
from tests.helpers import start

MARKER = "s3cr3t/marker+value"


async def all_that_is_told(database, settings, flow, payload, monkeypatch, caplog):
    """The run's status, and its events, errors, logs, results and store as one text.

    `decrypted:key` is `MARKER`.
    """
    monkeypatch.setenv("YUKTA_SECRET_KEY", MARKER)
    caplog.set_level(logging.DEBUG, "psycopg")  # which quiets its own logger
    caplog.set_level(logging.DEBUG)
    async with yukta.open_engine(database, settings=settings) as engine:
        heard = []
        engine.observe(heard.append, types=[yukta.events.Event])
        run = await start(engine, flow, payload)
        status = await run.wait()
        told = heard, await run.progress(), await run.logs(), await run.results(partial=True)
    return status, repr(told) + caplog.text + Path(database).read_bytes().decode("latin-1")
